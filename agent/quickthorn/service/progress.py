"""Shows on standard error how far a long replay has come."""

import logging
import sys
import time
from collections.abc import Sequence
from typing import Protocol, Self

log = logging.getLogger(__name__)

FIRST_S, REDRAW_S, LOG_EVERY_S = 1.0, 0.25, 10.0
BAR_WIDTH = 24


class Advancing(Protocol):
    @property
    def progress(self) -> float | None: ...


class Progress:
    """A bar on a terminal, and otherwise a log line now and then. A short replay shows nothing."""

    def __init__(self, sources: Sequence[Advancing]) -> None:
        self._sources = sources
        self._terminal = sys.stderr.isatty()
        self._began = time.monotonic()
        self._due = self._began + (FIRST_S if self._terminal else LOG_EVERY_S)
        self._drawn = False

    def __enter__(self) -> Self:
        for handler in logging.getLogger().handlers:
            handler.addFilter(self._make_room)
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()
        for handler in logging.getLogger().handlers:
            handler.removeFilter(self._make_room)

    def update(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (REDRAW_S if self._terminal else LOG_EVERY_S)
        share = sum(source.progress or 0.0 for source in self._sources) / len(self._sources)
        if not share:
            return
        text = f"{share:.0%}, about {(now - self._began) * (1 - share) / share:.0f} s left"
        if self._terminal:
            self._draw(f"[{'#' * round(share * BAR_WIDTH):-<{BAR_WIDTH}}] {text}")
        else:
            log.info("Read %s", text)

    def erase(self) -> None:
        if self._drawn:
            self._draw("")

    def _make_room(self, _: logging.LogRecord) -> bool:
        self.erase()
        return True

    def _draw(self, text: str) -> None:
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
        self._drawn = bool(text)
