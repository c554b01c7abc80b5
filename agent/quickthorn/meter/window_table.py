# cython: boundscheck=True, initializedcheck=False
"""Where host windows are stored, and which keys deserve one.

A key gets a small sighting first, and a window only when it comes back, so forged addresses never get one. A full
table gives a window to a newcomer only if it has done more than the one that it would replace.
"""

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.records import NONE, SCOPES, SightingPtr, Window, WindowPtr

from quickthorn.meter.layouts import SIGHTING, WINDOW
from quickthorn.meter.memory import zeroed

WAYS = cython.declare(cython.int, 8)
MEMORY_S = cython.declare(cython.uint, 300)  # a key that has been away for longer counts as new again
ADMISSION_WEIGHT = cython.declare(cython.int, 2)
CANDIDATES = cython.declare(cython.int, 4)


class WindowTable:
    """Each scope has a part to itself, so that churn in one cannot empty another."""

    def __init__(self, per_scope: int) -> None:
        self.per_scope = per_scope
        self.buckets = 2 << (per_scope - 1).bit_length()
        self.windows = zeroed(SCOPES * per_scope, WINDOW)
        self.sightings = zeroed(SCOPES * self.buckets * WAYS, SIGHTING)
        self.used = np.zeros(SCOPES, np.int32)
        self.hands = np.zeros(SCOPES, np.int32)
        self.novel = False
        self.evicted = 0

    @property
    def fill(self) -> float:
        """How full the fullest scope is."""
        return float(np.max(self.used) / self.per_scope)

    def find(self, scope: cython.int, key: cython.ulonglong) -> cython.int:
        """The key's sighting, or NONE."""
        bucket: cython.Py_ssize_t = self._bucket(scope, key)
        check: cython.uint = key >> 32 | 1
        index: cython.Py_ssize_t
        for index in range(bucket, bucket + WAYS):
            if self.sightings[index].check == check:
                return index
        return NONE

    def window_of(self, sighting: cython.int) -> cython.int:
        window: cython.int = NONE if sighting == NONE else self.sightings[sighting].window - 1
        return window

    def sight(
        self, scope: cython.int, key: cython.ulonglong, tick: cython.uint, weight: cython.int, admit: cython.bint
    ) -> cython.int:
        """Note that a key was active, and return its window or NONE. Sets `novel` if it had not been seen lately."""
        index: cython.int = self.find(scope, key)
        self.novel = index == NONE or tick - self.sightings[index].tick > MEMORY_S
        if index == NONE:
            index = self._replaceable(self._bucket(scope, key), tick) if weight else NONE
            if index == NONE:
                return NONE
        sighting: SightingPtr = cython.address(self.sightings[index])
        sighting.check, sighting.tick = key >> 32 | 1, tick
        sighting.weight = min(weight if self.novel else sighting.weight + weight, 0xFFFF)
        if admit and not sighting.window and sighting.weight >= ADMISSION_WEIGHT and weight:
            sighting.window = self._allocate(scope, index, tick) + 1
        return self.window_of(index)

    def _bucket(self, scope: cython.int, key: cython.ulonglong) -> cython.Py_ssize_t:
        return (scope * self.buckets + cython.cast(cython.int, key & (self.buckets - 1))) * WAYS

    def _replaceable(self, bucket: cython.Py_ssize_t, tick: cython.uint) -> cython.int:
        """The oldest sighting in the bucket that has no window."""
        best: cython.int = NONE
        oldest: cython.uint = tick + 1
        index: cython.Py_ssize_t
        for index in range(bucket, bucket + WAYS):
            sighting: SightingPtr = cython.address(self.sightings[index])
            if sighting.tick < oldest and not sighting.window:
                best, oldest = index, sighting.tick
        return best

    def _allocate(self, scope: cython.int, sighting: cython.int, tick: cython.uint) -> cython.int:
        first: cython.int = scope * self.per_scope
        chosen: cython.int = NONE
        lightest: cython.float = self.sightings[sighting].weight
        window: WindowPtr
        _: cython.int
        for _ in range(min(CANDIDATES, self.used[scope])):
            self.hands[scope] = (self.hands[scope] + 1) % self.used[scope]
            window = cython.address(self.windows[first + self.hands[scope]])
            weight: cython.float = _weight_now(window, tick)
            if weight < lightest and (weight == 0 or self.used[scope] == self.per_scope):
                chosen, lightest = first + self.hands[scope], weight
        if chosen != NONE:
            self.evicted += lightest > 0
            self.sightings[self.windows[chosen].sighting].window = 0
        elif self.used[scope] < self.per_scope:
            chosen = first + self.used[scope]
            self.used[scope] += 1
        else:
            return NONE
        window = cython.address(self.windows[chosen])
        memset(window, 0, cython.sizeof(Window))
        window.scope, window.sighting, window.tick = scope, sighting, tick
        return chosen


@cython.cfunc
@cython.inline
def _weight_now(window: WindowPtr, tick: cython.uint) -> cython.float:
    """What would be lost with this window: nothing once it has been idle for long, and all while it is in use."""
    if window.touched:
        return 1e9
    idle_s: cython.uint = tick - window.tick
    weight: cython.float = 0 if idle_s > 3 * MEMORY_S else (1 + window.weight) * 60 / (60 + idle_s)
    return weight
