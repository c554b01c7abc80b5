"""Writes to a pipe or a file that may stall or fail, without holding up detection."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)

MAX_LINES = 5000
CLOSE_S = 2.0


class BackgroundWriter:
    """Lines that find the queue full, or fail to be written, are dropped and counted."""

    def __init__(self, name: str, write: Callable[[bytes], None]) -> None:
        self.dropped = 0
        self._name, self._write = name, write
        self._failing = False
        self._lines: queue.Queue[bytes | None] = queue.Queue(MAX_LINES)
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def write(self, line: bytes) -> None:
        try:
            self._lines.put_nowait(line)
        except queue.Full:
            self._drop("it is not being read")

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put(None, timeout=CLOSE_S)
            self._thread.join(CLOSE_S)

    def _work(self) -> None:
        while (line := self._lines.get()) is not None:
            try:
                self._write(line)
            except OSError as error:
                self._drop(str(error.strerror))
            else:
                self._failing = self._failing and not self._lines.empty()

    def _drop(self, reason: str) -> None:
        self.dropped += 1
        if not self._failing:
            log.warning("Alerts are missing from %s: %s", self._name, reason)
        self._failing = True
