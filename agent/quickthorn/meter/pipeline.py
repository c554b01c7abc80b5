"""Assembles the packet path for the inputs that are asked for. The agent and the trainer both use it."""

from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name

from quickthorn.batch import Batch, Input
from quickthorn.meter.host_batch import HostBatch
from quickthorn.meter.merge import HOLD_NS, Merger
from quickthorn.meter.meter import Meter
from quickthorn.meter.records import Packets
from quickthorn.meter.tap import Tap
from quickthorn.meter.windows import HostWindows
from quickthorn.site import Site

WINDOWS_PER_SCOPE = 1024
TAPS: dict[Input, str] = {
    "flow": "quickthorn.meter.flow_stat_tap:FlowStatistics",
    "packet": "quickthorn.meter.packet_batch:packet_tap",
}
"""Input: the maker of its tap, which is called with (features, meter, on_batch)."""


class Pipeline:
    """Packets go in, and `on_batch` gets rows. `key` seeds the hashes: a replay leaves it fixed."""

    def __init__(self, on_batch: Callable[[Batch], None], *, key: int = 0, interfaces: int = 1) -> None:
        self.meter = Meter(key)
        self.merger = Merger(active=interfaces > 1)
        self.windows = HostWindows(WINDOWS_PER_SCOPE, key, lambda rows: on_batch(HostBatch(rows, self.meter.stations)))
        self._on_batch = on_batch
        self._taps: dict[tuple[Input, tuple[str, ...]], Tap] = {}

    def configure(self, wanted: Mapping[Input, tuple[str, ...]], site: Site, taps: Sequence[Tap] = ()) -> None:
        """Compute these features of these inputs from now on. What was computed already keeps its state."""
        self._taps = {
            (name, features): self._taps.get((name, features))
            or resolve_name(TAPS[name])(features, self.meter, self._on_batch)
            for name, features in wanted.items()
            if name in TAPS
        }
        self.meter.connect(self.windows if "host" in wanted else None, [*self._taps.values(), *taps])
        self.meter.describe_site(site.home_networks, site.own_connections)

    def feed(self, packets: Packets) -> None:
        self.meter.feed(self.merger.push(packets))

    def advance(self, time_s: float) -> None:
        if self.merger.active:
            time_s -= HOLD_NS / 1e9
            self.meter.feed(self.merger.release(round(time_s * 1e9)))
        self.meter.advance(time_s)

    def step_clock(self, delta_s: float) -> None:
        self.meter.feed(self.merger.release())
        self.meter.step_clock(delta_s)

    def finish(self) -> None:
        self.meter.feed(self.merger.release())
        self.meter.finish()
