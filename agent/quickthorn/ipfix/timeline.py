"""Decides when each record is played.

An exporter sends a record some time after its last packet, and how long after depends on how the flow ended. So each
stream is delayed by as much as its records have lately needed, which puts them back in order and keeps their spacing.
Only differences between the exporter's times are used, so its clock may be wrong by any amount.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from quickthorn.ipfix.records import RECORD, Records

SECOND = 10**9
MAX_DELAY_NS = 90 * SECOND
"""The longest that a prompt record waits for its stream's late ones."""
LONGEST_PLAY_NS = 300 * SECOND
"""Of a longer record only this much is played, at its mean rate."""
MEMORY_NS = 60 * SECOND
STRIDE_NS = SECOND // 20
"""Late records start on such a step, so that the two directions of a flow start together."""
LULL_NS, LONG_LULL_NS = 2 * SECOND, 30 * SECOND
BACKLOG_SPAN_NS = 6 * SECOND
BACKLOG_END_NS, BACKLOG_WAIT_NS = SECOND // 5, 5 * SECOND
MAX_BACKLOG = 1 << 15


def shorten(records: Records, longest_ns: int) -> None:
    """Cut the records that last longer to this time, at the same rate."""
    durations_ns = records["end_ns"] - records["start_ns"]
    if len(rows := np.flatnonzero(durations_ns > longest_ns)):
        packets = records["packets"][rows]
        kept = np.maximum(packets * (longest_ns / durations_ns[rows]), np.minimum(packets, 4))
        records["bytes"][rows] = records["bytes"][rows] / packets * kept.astype("u8")
        records["packets"][rows] = kept
        records["end_ns"][rows] = records["start_ns"][rows] + longest_ns


def delay(records: Records, shift_ns: int, arrivals_ns: NDArray[np.int64] | int) -> None:
    """Move the records by the shift. One that would then begin before it came is played from when it came."""
    shorten(records, LONGEST_PLAY_NS)
    moves_ns = np.maximum(shift_ns, arrivals_ns // STRIDE_NS * STRIDE_NS - records["start_ns"])
    records["start_ns"] += moves_ns
    records["end_ns"] += moves_ns


class Timeline:
    """One stream. Some exporters, and all that read a file, send minutes of records at once: that is a backlog, which
    is played at once, with its true spacing, as the past that ends now."""

    def __init__(self) -> None:
        self._held: list[tuple[Records, NDArray[np.int64]]] = []
        self._lateness: deque[tuple[int, int, int]] = deque(maxlen=4)
        """(period, least, most) of arrival less end."""
        self._heard_ns: int | None = None
        self._lull_ns = 0

    def __len__(self) -> int:
        return sum(len(records) for records, _ in self._held)

    def add(self, records: Records, arrivals_ns: NDArray[np.int64]) -> None:
        if not self._held:
            self._lull_ns = LONG_LULL_NS if self._heard_ns is None else int(arrivals_ns.min()) - self._heard_ns
        self._heard_ns = int(arrivals_ns.max())
        self._held.append((records, arrivals_ns))

    def take(self, now_ns: int, *, wait: bool = True) -> Records:
        """The records, on the arrivals' clock. With `wait`, a backlog is kept until it seems complete."""
        if not self._held:
            return np.empty(0, RECORD)
        is_backlog = self._is_backlog()
        is_arriving = now_ns - int(self._held[-1][1][-1]) < BACKLOG_END_NS
        if is_backlog and wait and is_arriving and now_ns - int(self._held[0][1][0]) < BACKLOG_WAIT_NS:
            return np.empty(0, RECORD)
        records = np.concatenate([records for records, _ in self._held], dtype=RECORD)
        arrivals_ns = np.concatenate([arrivals_ns for _, arrivals_ns in self._held])
        self._held = []
        if is_backlog:
            shorten(records, LONGEST_PLAY_NS)
            shift_ns = now_ns - STRIDE_NS - records["end_ns"].max()
            records["start_ns"] += shift_ns
            records["end_ns"] += shift_ns
            self._heard_ns = None if is_arriving and not wait else self._heard_ns  # the rest is a backlog too
        else:
            delay(records, self._shift_ns(arrivals_ns - records["end_ns"], now_ns), arrivals_ns)
        return records

    def _is_backlog(self) -> bool:
        if self._lull_ns < LULL_NS:
            return False
        first = "start_ns" if self._lull_ns >= LONG_LULL_NS else "end_ns"
        earliest_ns = min(int(records[first].min()) for records, _ in self._held)
        span_ns = max(int(records["end_ns"].max()) for records, _ in self._held) - earliest_ns
        return span_ns > (BACKLOG_SPAN_NS if self._lull_ns >= LONG_LULL_NS else MAX_DELAY_NS)

    def _shift_ns(self, lateness_ns: NDArray[np.int64], now_ns: int) -> int:
        period, least, most = now_ns // MEMORY_NS, int(lateness_ns.min()), int(lateness_ns.max())
        if self._lateness and self._lateness[-1][0] == period:
            _, least_before, most_before = self._lateness.pop()
            least, most = min(least, least_before), max(most, most_before)
        self._lateness.append((period, least, most))
        _, leasts, mosts = zip(*self._lateness, strict=True)
        return int(min(max(mosts), min(leasts) + MAX_DELAY_NS))
