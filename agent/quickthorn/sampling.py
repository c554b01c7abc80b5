"""Boils host windows down to what calibration needs: some ordinary rows, the extreme ones, and what a model flagged."""

import random
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from quickthorn.batch import Batch
from quickthorn.features import FEATURES
from quickthorn.incidents.flagging import Flag, detectors_of
from quickthorn.model import Model

if TYPE_CHECKING:
    from quickthorn.engine import Engine

Rows = NDArray[np.float32]

SHORTEST_PERIOD_S, LONGEST_PERIOD_S = 20, 600
"""Periods grow as the recording does, so that a short one has several and a week has a thousand."""
ORDINARY_ROWS = 32
MAX_SUSPECTS = 32


class Suspect(Struct):
    """All that was flagged in one period between the same hosts. Rows are little-endian float32."""

    src_ip: str | None
    dest_ip: str | None
    first_s: float
    last_s: float
    lowest: bytes
    highest: bytes
    """Each feature's least and greatest value."""
    score: float = -1.0
    kind: str = ""
    summary: str = ""
    worst: bytes = b""
    """The row with the highest score, which `score`, `kind` and `summary` describe."""


class Period(Struct, frozen=True, kw_only=True):
    start_s: float
    end_s: float
    features: dict[str, int]
    """The columns of every row, in order, with their revisions."""
    model: str
    seen: int
    ordinary: bytes
    """A uniform sample of the `seen` rows."""
    extreme: bytes
    """For each feature, a row with its greatest value."""
    suspects: list[Suspect]

    def __post_init__(self) -> None:
        row_bytes = 4 * len(self.features)
        singles = {len(row) for each in self.suspects for row in (each.lowest, each.highest, each.worst)}
        if not row_bytes or len(self.ordinary) % row_bytes or len(self.extreme) % row_bytes or singles - {row_bytes}:
            raise ValueError("the rows do not fit the features")


def unpacked(data: bytes) -> Rows:
    return np.frombuffer(data, "<f4")


class Sampler:
    """Hands `on_period` one summary for each stretch of packet time. Its memory does not grow."""

    def __init__(self, models: Sequence[Model], on_period: Callable[[Period], None]) -> None:
        self._detector = next(each for each in detectors_of(models) if each.model.spec.input == "host")
        self._on_period = on_period
        self._features = tuple(FEATURES["host"])
        self._rng = random.Random(0)  # importing NumPy's would take 4 MB
        self._covered_s = 0.0
        self._start_period()

    def attach(self, engine: "Engine") -> None:
        engine.every_window = True
        engine.observers.append(self.observe)

    def observe(self, batch: Batch) -> None:
        if batch.input != "host" or not len(batch.times_s):
            return
        rows, times_s = batch.rows(self._features), batch.times_s
        flags = list(self._detector.flags(batch))
        start = 0
        while start < len(rows):
            if not self._seen:
                self._start_s = self._end_s = float(times_s[start])
            length_s = min(max(self._covered_s / 20, SHORTEST_PERIOD_S), LONGEST_PERIOD_S)
            beyond = np.flatnonzero(np.abs(times_s[start:] - self._start_s) >= length_s)
            end = start + int(beyond[0]) if len(beyond) else len(rows)
            if end > start:
                self._add(rows[start:end], float(times_s[end - 1]))
            for flag in flags:
                if start <= flag.row < end:
                    self._suspect(flag, rows[flag.row])
            if len(beyond):
                self.flush()
            start = end

    def flush(self) -> None:
        if self._seen:
            self._covered_s += self._end_s - self._start_s + 1
            period = Period(
                start_s=self._start_s,
                end_s=self._end_s,
                features=FEATURES["host"],
                model=self._detector.model.label,
                seen=self._seen,
                ordinary=self._ordinary.tobytes(),
                extreme=self._extreme.tobytes(),
                suspects=list(self._suspects.values()),
            )
            self._start_period()
            self._on_period(period)

    def _start_period(self) -> None:
        self._seen = 0
        self._start_s = self._end_s = 0.0
        self._ordinary = self._extreme = np.empty((0, len(self._features)), "<f4")
        self._lots = np.empty(0, "u4")
        self._suspects: dict[tuple[str | None, str | None], Suspect] = {}

    def _add(self, rows: Rows, last_s: float) -> None:
        """Each row draws a lot, and those with the lowest lots so far are the sample."""
        self._seen += len(rows)
        self._end_s = max(self._end_s, last_s)
        lots = np.concatenate([self._lots, np.frombuffer(self._rng.randbytes(4 * len(rows)), "u4")])
        kept = np.argsort(lots)[:ORDINARY_ROWS]
        self._lots, self._ordinary = lots[kept], np.concatenate([self._ordinary, rows])[kept]
        candidates = np.concatenate([self._extreme, rows])
        self._extreme = candidates[np.flatnonzero(np.bincount(candidates.argmax(axis=0)))]

    def _suspect(self, flag: Flag, row: Rows) -> None:
        """Past the limit, further hosts share one entry, which names none."""
        key = (flag.finding.src_ip, flag.finding.dest_ip)
        if key not in self._suspects and len(self._suspects) >= MAX_SUSPECTS:
            key = (None, None)
        values = row.tobytes()
        suspect = self._suspects.setdefault(key, Suspect(*key, flag.time_s, flag.time_s, values, values))
        suspect.last_s = flag.time_s
        suspect.lowest = np.minimum(unpacked(suspect.lowest), row).tobytes()
        suspect.highest = np.maximum(unpacked(suspect.highest), row).tobytes()
        if flag.score > suspect.score:
            suspect.score, suspect.kind, suspect.summary = flag.score, flag.kind, flag.finding.summary
            suspect.worst = values
