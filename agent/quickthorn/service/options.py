"""What the command line asks of one run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    config: Path | None = None
    interfaces: tuple[str, ...] = ()
    capture: str | None = None
    log: Path | None = None
    follow: bool = False
    ipfix: str | None = None
    models: tuple[str, ...] = ()
    mqtt: str | None = None
    state_dir: Path | None = None
    summary: Path | None = None
    record: Path | None = None
    duration_s: float | None = None

    @property
    def live(self) -> bool:
        """False for a replay: a run that reads files to their end."""
        return self.capture is None and (self.log is None or self.follow)
