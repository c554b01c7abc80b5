"""Notices when the wall clock is stepped, as it is by years when a Pi first reaches a time server."""

import time

import numpy as np

from quickthorn.meter.records import Packets

STEP_S = 0.5
"""Slewing moves the monotonic clock too, so any difference between the two is a step. Smaller ones are let be."""
QUEUE_S = 5.0
"""How long after a step a ring may still hold packets that were stamped before it."""


class WallClock:
    def __init__(self) -> None:
        self._offset_s = self._read_offset()
        self._step_ns, self._stepped_at = 0, -QUEUE_S

    def step_s(self) -> float:
        """How far the clock has jumped since it was last asked: almost always 0."""
        delta_s = self._read_offset() - self._offset_s
        if abs(delta_s) < STEP_S:
            return 0.0
        self._offset_s += delta_s
        self._step_ns, self._stepped_at = round(delta_s * 1e9), time.monotonic()
        return delta_s

    def now_s(self) -> float:
        """The wall time, leaving out any step that `step_s` has not yet told of."""
        return time.monotonic() + self._offset_s

    def restamp(self, packets: Packets) -> None:
        """Move the packets that were stamped before the last step to the new time."""
        if time.monotonic() - self._stepped_at < QUEUE_S:
            ahead_ns = packets["time_ns"] - round(self.now_s() * 1e9)
            packets["time_ns"][np.abs(ahead_ns + self._step_ns) < np.abs(ahead_ns)] += self._step_ns

    @staticmethod
    def _read_offset() -> float:
        while True:
            before, wall, after = time.monotonic(), time.time(), time.monotonic()
            if after - before < 0.01:  # else we lost the CPU in between, which is no step
                return wall - before
