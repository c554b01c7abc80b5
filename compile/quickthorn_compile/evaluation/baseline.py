"""The rule that a model has to beat: too many packets a second from or to one host."""

from collections.abc import Sequence

import numpy as np

from quickthorn.meter.records import Packets, address_text
from quickthorn.synthetic.flows import joined
from quickthorn_compile.evaluation.judging import GRACE_S, Notice

AVERAGE_S = 5
_BLOCK_PACKETS = 200_000
_TALLY = np.dtype([("second", "i8"), ("hi", "u8"), ("lo", "u8"), ("packets", "i8")])
_HIT = np.dtype([("second", "i8"), ("hi", "u8"), ("lo", "u8"), ("per_s", "f8")])


class _Side:
    """The seconds at which a sender, or a receiver, averaged more than the lowest limit."""

    def __init__(self, end: str, least_per_s: float) -> None:
        self.end = end
        self.hits = [np.empty(0, _HIT)]
        self._least_per_s = least_per_s
        self._tallies: list[Packets] = []
        self._waiting = 0

    def add(self, packets: Packets) -> None:
        tally = np.empty(len(packets), _TALLY)
        tally["second"], tally["packets"] = packets["time_ns"] // 10**9, packets["count"]
        tally["hi"], tally["lo"] = packets[f"{self.end}_hi"], packets[f"{self.end}_lo"]
        self._tallies.append(tally)
        self._waiting += len(tally)
        if self._waiting >= _BLOCK_PACKETS + len(self._tallies[0]):
            self.settle()

    def settle(self) -> None:
        """Sum up by host and second, and keep only the seconds that later averages still need."""
        tallies = joined(self._tallies, _TALLY)
        if not len(tallies):
            return
        host = np.unique(tallies["lo"] ^ tallies["hi"] * np.uint64(0x9E3779B97F4A7C15), return_inverse=True)[1]
        slots, first, slot = np.unique(host << 34 | tallies["second"], return_index=True, return_inverse=True)
        summed = tallies.take(first)
        summed["packets"] = np.bincount(slot, tallies["packets"])
        before = np.concatenate([[0], np.cumsum(summed["packets"])])
        per_s = (before[1:] - before[np.searchsorted(slots, slots - AVERAGE_S, "right")]) / AVERAGE_S
        hits = summed.compress(per_s > self._least_per_s).view(_HIT)
        hits["per_s"] = per_s[per_s > self._least_per_s]
        self.hits.append(hits)
        self._tallies = [summed.compress(np.abs(summed["second"] - tallies["second"][-1]) < AVERAGE_S)]
        self._waiting = len(self._tallies[0])


class RateRule:
    """It is judged generously: whatever fires within a minute of the last hit, on any host, is the same incident."""

    def __init__(self, limits_per_s: Sequence[float]) -> None:
        self._sides = [_Side(end, min(limits_per_s)) for end in ("src", "dst")]

    def feed(self, packets: Packets) -> None:
        for side in self._sides:
            side.add(packets)

    def finish(self) -> None:
        for side in self._sides:
            side.settle()

    def notices(self, limit_per_s: float) -> list[Notice]:
        """One for each host every ten seconds while it is over the limit, as the agent's updates are limited too."""
        over = [(hits.compress(hits["per_s"] > limit_per_s), side.end) for side in self._sides for hits in side.hits]
        said: dict[tuple[int, int, int, str], Notice] = {}
        incident, last_second = 0, -GRACE_S - 1
        for (second, hi, lo, _), end in sorted((hit, end) for hits, end in over for hit in hits.tolist()):
            incident, last_second = incident + (second - last_second > GRACE_S), second
            if (key := (second // 10, hi, lo, end)) not in said:
                address = address_text(hi, lo)
                ends = (address, None) if end == "src" else (None, address)
                said[key] = Notice(str(incident), second + 1.0, "", *ends)
        return list(said.values())
