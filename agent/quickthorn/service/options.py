"""What the command line asks of one run."""

import os
from dataclasses import dataclass
from pathlib import Path

from quickthorn.config.schema import Config
from quickthorn.errors import InputError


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

    def __post_init__(self) -> None:
        if self.follow and self.log is None:
            raise InputError("--follow needs the --log to follow")
        if self.capture is not None and (self.interfaces or self.ipfix or self.follow):
            raise InputError("-r replays a file, so it cannot be combined with -i, --ipfix or --follow")
        if not self.live and (self.interfaces or self.ipfix):
            raise InputError("beside -i or --ipfix, --log needs --follow")
        for output in filter(None, (self.summary, self.record)):
            self._check_output(output)

    def _check_output(self, path: Path) -> None:
        """Now, and not after the hours that a run may take."""
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: name a file in a folder that exists and may be written")
        inputs = map(Path, filter(None, (self.capture, self.log, self.config, *self.models)))
        if path.is_file() and any(other.exists() and path.samefile(other) for other in inputs):
            raise InputError(f"{path} is an input of this run, and would be overwritten: name another file")

    def captured_interfaces(self, config: Config) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.interfaces or config.interfaces)) if self.live else ()

    @property
    def live(self) -> bool:
        """False for a replay: a run that reads files to their end."""
        return self.capture is None and (self.log is None or self.follow)
