"""An access log as a source of the run loop."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from quickthorn.config.schema import Config
from quickthorn.errors import InputError
from quickthorn.service.options import Options
from quickthorn.service.parts import Source
from quickthorn.text import printable
from quickthorn.weblog.batch import RequestBatch
from quickthorn.weblog.files import open_log, read_blocks
from quickthorn.weblog.follow import Follower
from quickthorn.weblog.formats import requests_in
from quickthorn.weblog.reader import LogReader, not_a_log

log = logging.getLogger(__name__)

BLIND_AFTER_S = 5
"""Rotation leaves the name without a file for a moment."""
BLIND_AFTER_LINES = 20
LAST_READ_S = 2


def open_access_log(options: Options, config: Config) -> Source:
    if options.follow and config.blocking and config.access_log.trusted_proxies is None:
        log.warning(
            "No client in the log will be blocked, since any may be a proxy: set access_log.trusted_proxies, "
            "to [] if there is none"
        )
    return (FollowedLog if options.follow else WholeLog)(options.log or Path(), config)


class _Log(Source):
    supplies = ("request",)

    def __init__(self, path: Path, config: Config) -> None:
        self.name = "standard input" if str(path) == "-" else printable(str(path))
        self._reader = LogReader(config.access_log.trusted_proxies)

    @property
    def remedy(self) -> str:
        return "make one from a normal log with `quickthorn calibrate LOG -o site.qtm`, and add --model site.qtm"

    def counts(self) -> Mapping[str, int]:
        reader = self._reader
        return {"requests": reader.requests, "skipped_lines": reader.skipped, "forgotten_clients": reader.table.evicted}


class WholeLog(_Log):
    def __init__(self, path: Path, config: Config) -> None:
        super().__init__(path, config)
        self._file = open_log(path)
        self._size_bytes = os.fstat(self._file.fileno()).st_size if self._file.seekable() else 0

    def read(self) -> Iterator[RequestBatch]:
        yield from self._reader.whole_file(read_blocks(self._file, self.name), self.name)
        if not self._reader.requests:
            raise InputError(f"{self.name} is empty: give a log that has requests, or --follow to wait for them")

    @property
    def progress(self) -> float | None:
        return min(self._file.tell() / self._size_bytes, 1) if self._size_bytes else None

    def close(self) -> None:
        self._file.close()


class FollowedLog(_Log):
    """Blind while the file is gone, or while none of its lines can be read."""

    def __init__(self, path: Path, config: Config) -> None:
        super().__init__(path, config)
        self._follower = Follower(path)
        requests, skipped = requests_in(self._follower.earlier_lines)
        if skipped and not requests:
            self.close()
            raise InputError(not_a_log(self.name))
        self._there_at = time.monotonic()
        self._skipped_at_last_request = 0

    def read(self) -> Iterator[RequestBatch]:
        for batch in self._reader.batches(self._follower.read()):
            # Incidents then run on the gateway's clock, whatever the server's says. Features use the log's own times.
            batch.times_s[:] = time.time()
            self._skipped_at_last_request = self._reader.skipped
            yield batch
        self._check_sight()

    def finish(self) -> Iterator[RequestBatch]:
        until = time.monotonic() + LAST_READ_S
        while self.backlog and time.monotonic() < until:
            yield from self.read()

    @property
    def backlog(self) -> bool:
        return self._follower.backlog

    def close(self) -> None:
        self._follower.close()

    def _check_sight(self) -> None:
        if not self._follower.missing:
            self._there_at = time.monotonic()
        gone = time.monotonic() - self._there_at > BLIND_AFTER_S
        blind = gone or self._reader.skipped - self._skipped_at_last_request >= BLIND_AFTER_LINES
        if blind and not self.blind:
            log.warning(
                "%s", f"{self.name} is gone or unreadable: blind until it is back" if gone else not_a_log(self.name)
            )
        elif self.blind and not blind:
            log.info("%s is back", self.name)
        self.blind = blind
