"""What the run loop asks of a source and of a plug-in. `registry` lists them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from quickthorn.alert import Alert
from quickthorn.batch import Batch, Input
from quickthorn.meter.records import Packets

Telemetry = dict[str, Any]


class Source:
    """Something to watch. Its constructor raises InputError if it cannot be opened."""

    name: str
    """For messages: a path, an interface or an address."""
    supplies: tuple[Input, ...]
    """The model inputs that it can feed."""
    exported = False
    """Whether its packets are made from flow records."""
    lag_s = 0.0
    """Live: how far behind the wall clock its items may be. The engine's timer stays that far back."""
    blind = False
    """Live: true while it cannot see."""

    def read(self) -> Iterator[Packets | Batch]:
        """A replay yields everything. Live, yield a bounded share of what is ready and never block.

        A live source is read when `fileno` is readable, and at every tick. An item is valid until the next.
        """
        raise NotImplementedError

    def finish(self) -> Iterator[Packets | Batch]:
        """Live: what it has held back, after the last `read`."""
        return iter(())

    def keep_state(self, folder: Path) -> None:
        """Called before the first `read`, if the run has a state folder."""

    def fileno(self) -> int | None:
        """What to wait on, asked anew before each wait."""
        return None

    @property
    def backlog(self) -> bool:
        """Live: whether `read` left something that `fileno` will not announce. It is then read again at once."""
        return False

    @property
    def progress(self) -> float | None:
        """The share of a file that has been read."""
        return None

    @property
    def remedy(self) -> str:
        """What to do when no model reads it."""
        return f"give --model a bundle whose input is {' or '.join(self.supplies)}"

    def counts(self) -> Mapping[str, int]:
        """Running totals for telemetry and the summary. Those of the same name are added up over the sources."""
        return {}

    def close(self) -> None:
        pass


class Plugin:
    """Lives in the run loop, on its thread, so no method may block. An error in one is logged, and detection goes on.

    The constructor takes the `Agent`, and runs before the first packet and before the broker is connected.
    """

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        pass

    def on_connect(self) -> None:
        """The broker has accepted a connection: the first, or a later one."""

    def tick(self) -> None:
        """Called once a second in a live run."""

    def reload(self) -> None:
        """The agent's `config` has been read again."""

    def telemetry(self) -> Telemetry:
        """Fields to add to telemetry and the summary."""
        return {}

    def close(self) -> None:
        """Called after the last alerts, while the broker is still connected."""
