"""The core of the agent: packets and rows in, alerts out. It does no I/O, and its time is the packets' time."""

import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from time import thread_time

from msgspec import Struct

from quickthorn.alert import Alert
from quickthorn.batch import Batch, Input
from quickthorn.errors import InputError
from quickthorn.features import meter_names, missing_features
from quickthorn.incidents.flagging import Detector, Flag, detectors_of, knows_normal
from quickthorn.incidents.tracker import Tracker
from quickthorn.meter.pipeline import Pipeline
from quickthorn.meter.records import Packets
from quickthorn.model import Model
from quickthorn.site import Site
from quickthorn.text import some_of

PACKET_INPUTS: tuple[Input, ...] = ("host", "flow", "packet")
FLOW_RECORDS = "flow_records"
"""True in the training summary of a model that was taught on flow exports."""


class EngineStats(Struct, frozen=True):
    flows: int
    incidents: int
    open_incidents: int
    flow_table_fill: float
    host_table_fill: float
    flows_evicted: int
    """Flows that a full table let go before their time. The host windows had counted them."""
    windows_evicted: int
    duplicate_packets: int
    stray_probes: int
    """Flows from outside to our hosts that came to nothing."""
    ignored_rows: int
    incidents_held_back: int
    """Those that a storm kept from being told at once. With no room to follow them, each flagged row counts."""
    rows_scored: int
    inference_seconds: float


class Engine:
    """`supplies` names the inputs that the caller's sources can feed; models of other inputs lie idle.

    With `beside_exports`, flow exports come as well as captured packets. Each then has its own meter and models.
    """

    def __init__(
        self,
        models: Sequence[Model],
        site: Site | None = None,
        *,
        live: bool = False,
        interfaces: int = 1,
        supplies: Collection[Input] = PACKET_INPUTS,
        beside_exports: bool = False,
    ) -> None:
        self.observers: list[Callable[[Batch], None]] = []
        self._supplies = supplies
        self._flags: list[Flag] = []
        self._every_window = False
        self._rows_scored = 0
        self._inference_s = 0.0
        key = int.from_bytes(os.urandom(8)) if live else 0
        self.pipeline = Pipeline(self._flag, key=key, interfaces=interfaces)
        self._exports = Pipeline(partial(self._flag, exported=True), key=key) if beside_exports else None
        self._pipelines = [self.pipeline, self._exports] if self._exports else [self.pipeline]
        # A log may be from another day than the packets beside it, so requests keep a time of their own.
        salt = os.urandom(8).hex() if live else ""
        self._packets, self._requests = Tracker(Site(), salt), Tracker(Site(), salt)
        self.reconfigure(models, site or Site())

    def reconfigure(self, models: Sequence[Model], site: Site) -> None:
        """Swap the models and the site. Flows, windows and incidents carry on."""
        wanted: dict[Input, tuple[str, ...]] = {}
        for model in models:
            if missing := missing_features(model.spec):
                raise InputError(_cannot_compute(model, missing))
            if model.spec.input in self._supplies:
                names = wanted.get(model.spec.input, ()) + meter_names(model.spec)
                wanted[model.spec.input] = tuple(dict.fromkeys(names))
        self.pipeline.configure(wanted, site)
        self._detectors = detectors_of(models)
        self._export_detectors: list[Detector] = []
        if self._exports:
            self._exports.configure({"host": ()}, site)
            self._detectors, self._export_detectors = _apart(self._detectors)
        self.every_window = self._every_window
        self._packets.site = self._requests.site = site

    @property
    def every_window(self) -> bool:
        """Whether observers also get each source's routine windows, as a model of a site's normal does."""
        return self._every_window

    @every_window.setter
    def every_window(self, wanted: bool) -> None:
        self._every_window = wanted
        self.pipeline.windows.every_window = wanted or any(knows_normal(each.model) for each in self._detectors)

    def feed(self, packets: Packets, *, exported: bool = False) -> list[Alert]:
        pipeline = self._exports if exported and self._exports else self.pipeline
        pipeline.feed(packets)
        return self._decide(self._packets) + self._packets.advance(pipeline.meter.time_s)

    def score(self, batch: Batch) -> list[Alert]:
        """Judge rows that were made elsewhere."""
        self._flag(batch)
        tracker = self._requests if batch.input == "request" else self._packets
        return self._decide(tracker) + (tracker.advance(float(batch.times_s[-1])) if len(batch.times_s) else [])

    def advance(self, time_s: float) -> list[Alert]:
        """Let time pass. Call it only when no earlier packet is still queued."""
        for pipeline in self._pipelines:
            pipeline.advance(time_s)
        return self._decide(self._packets) + self._packets.advance(time_s) + self._requests.advance(time_s)

    def finish(self) -> list[Alert]:
        """Decide the last second, and close every incident."""
        for pipeline in self._pipelines:
            pipeline.finish()
        return self._decide(self._packets) + self._packets.finish() + self._requests.finish()

    def step_clock(self, delta_s: float) -> None:
        """The wall clock was set, and no time has passed."""
        for pipeline in self._pipelines:
            pipeline.step_clock(delta_s)
        self._flags = [flag._replace(time_s=flag.time_s + delta_s) for flag in self._flags]
        self._packets.step_clock(delta_s)
        self._requests.step_clock(delta_s)

    def stats(self) -> EngineStats:
        meter, windows, trackers = self.pipeline.meter, self.pipeline.windows.table, (self._packets, self._requests)
        return EngineStats(
            flows=sum(each.meter.flows for each in self._pipelines),
            incidents=sum(tracker.opened for tracker in trackers),
            open_incidents=sum(tracker.open_count for tracker in trackers),
            flow_table_fill=round(meter.table.used / meter.table.capacity, 4),
            host_table_fill=round(windows.fill, 4),
            flows_evicted=sum(each.meter.flows_evicted for each in self._pipelines),
            windows_evicted=sum(each.windows.table.evicted for each in self._pipelines),
            duplicate_packets=self.pipeline.merger.copies,
            stray_probes=sum(each.meter.stray_probes for each in self._pipelines),
            ignored_rows=sum(tracker.ignored for tracker in trackers),
            incidents_held_back=sum(tracker.held_back for tracker in trackers),
            rows_scored=self._rows_scored,
            inference_seconds=round(self._inference_s, 6),
        )

    def _flag(self, batch: Batch, exported: bool = False) -> None:
        for observer in self.observers:
            observer(batch)
        began_s = thread_time()
        for detector in self._export_detectors if exported else self._detectors:
            if detector.model.spec.input == batch.input:
                self._flags += detector.flags(batch)
                self._rows_scored += len(batch.times_s)
        self._inference_s += thread_time() - began_s

    def _decide(self, tracker: Tracker) -> list[Alert]:
        flags, self._flags = self._flags, []
        if len(self._detectors) > 1 or self._exports:
            flags.sort(key=lambda flag: flag.time_s)
        return tracker.observe(flags) if flags else []


def _apart(detectors: list[Detector]) -> tuple[list[Detector], list[Detector]]:
    """Those for captured packets, and those for flow exports. A side that has none of its own borrows the other's."""
    exported = [each for each in detectors if each.model.spec.training.get(FLOW_RECORDS)]
    captured = [each for each in detectors if each not in exported]
    if not any(each.model.spec.input in PACKET_INPUTS for each in captured):
        captured = detectors
    return captured, exported or detectors


def _cannot_compute(model: Model, missing: list[str]) -> str:
    shown = some_of(missing, 8)
    return f"model {model.label} needs features that this agent cannot compute: {shown}. Train it without them"
