"""Makes one stream of several interfaces, in which a packet that crossed two of them appears once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.meter.records import PACKET, TCP, Packets

CROSSING_NS = 50_000_000
"""The longest that a packet takes from one interface to the next, queues included."""
HOLD_NS = 300_000_000
"""How long packets wait for those of other interfaces, whose ring blocks are handed over at other times."""
MAX_HELD = 1 << 14

Indices = NDArray[np.intp]
Hashes = NDArray[np.uint64]
_BYTES = np.dtype(f"V{PACKET.itemsize}")  # NumPy copies these several times faster than records


class Merger:
    """Passes packets straight through until it has seen a second interface."""

    def __init__(self, active: bool) -> None:
        self.active = active
        self.copies = 0
        self._first_link: int | None = None
        self._held: Packets = np.empty(0, PACKET)
        self._inner = np.empty(0, bool)
        """For each held packet, whether it is known to be from the inner side of NAT."""

    def push(self, packets: Packets) -> Packets:
        if not self.active and len(packets):
            links = packets["link"].tobytes()
            self._first_link = links[0] if self._first_link is None else self._first_link
            self.active = links.count(self._first_link) != len(links)
        if not self.active or not len(packets):
            return packets
        stepped_back = len(self._held) and packets["time_ns"][0] < self._held["time_ns"][-1] - 20 * HOLD_NS
        earlier = self.release() if stepped_back else self._held[:0]
        self._hold(packets)
        ready = self.release(int(self._held["time_ns"][-1]) - HOLD_NS)
        return np.concatenate([earlier, ready], dtype=PACKET) if len(earlier) else ready

    def release(self, before_ns: int | None = None) -> Packets:
        """The held packets from before this time, or all of them."""
        count = len(self._held)
        if before_ns is not None:
            count = max(int(np.searchsorted(self._held["time_ns"], before_ns)), count - MAX_HELD)
        ready, self._held, self._inner = self._held[:count], self._held[count:], self._inner[count:]
        return ready

    def _hold(self, fresh: Packets) -> None:
        """Where NAT changed an address on the way, keep the copy from the inside, which names the device.

        Copies that differ in both ends are taken for different packets: replies of a sweep can be much alike.
        """
        packets = np.concatenate([self._held.view(_BYTES), fresh.view(_BYTES)]).view(PACKET)
        inner = np.concatenate([self._inner, np.zeros(len(fresh), bool)])
        times_ns, links, marks = packets["time_ns"].copy(), packets["link"].copy(), _fingerprints(packets)
        kept = np.argsort(times_ns, kind="stable")

        # Bridged, routed or on its way out through NAT: the target stays, and the first interface has the original.
        order, starts, sizes = _runs(kept, _with_end(marks, packets, "dst"), times_ns)
        copy = np.zeros(len(packets), bool)
        copy[order] = links[order] != np.repeat(links[order[starts]], sizes)
        kept = kept[~copy[kept]]

        # On its way in through NAT: the source stays, and the second interface has the inner copy.
        order, starts, sizes = _runs(kept, _with_end(marks, packets, "src"), times_ns)
        crossed = links[order] != np.repeat(links[order[starts]], sizes)
        claim = np.maximum(inner[order] * 2, crossed) << 8 | links[order]
        best = np.repeat(np.maximum.reduceat(claim, starts), sizes)
        copy[order] = links[order] != best & 0xFF
        inner[order] = best > 0xFF
        kept = kept[~copy[kept]]

        self.copies += len(packets) - len(kept)
        self._held, self._inner = packets.take(kept), inner[kept]


def _runs(rows: Indices, keys: Hashes, times_ns: NDArray[np.int64]) -> tuple[Indices, Indices, Indices]:
    """Sort rows that are in time order into runs: one key, close together. Returns them, and each start and size.

    A flood may repeat one packet exactly, so copies cannot be paired off. A run is counted on one interface.
    """
    order = rows[np.argsort(keys[rows], kind="stable")]
    begins = np.ones(len(order), bool)
    begins[1:] = (np.diff(keys[order]) != 0) | (np.diff(times_ns[order]) >= CROSSING_NS)
    starts = np.flatnonzero(begins)
    return order, starts, np.diff(starts, append=len(order))


def _with_end(marks: Hashes, packets: Packets, end: str) -> Hashes:
    return _hashed(marks, packets[f"{end}_hi"], packets[f"{end}_lo"], packets[f"{end}_port"])


def _fingerprints(packets: Packets) -> Hashes:
    """A hash of the fields that neither routing nor NAT changes. Where those say too little, it takes an address."""
    plain = (packets["proto"] != TCP) & (packets["ip_id"] == 0) & (packets["seq"] == 0)
    fields = [packets[name] for name in ("seq", "ack", "ip_id", "ip_bytes", "window", "proto", "flags")]
    return _hashed(np.zeros(len(packets), np.uint64), *fields, packets["dst_lo"] * plain)


def _hashed(marks: Hashes, *fields: NDArray[Any]) -> Hashes:
    for field in fields:
        marks = (marks ^ field) * np.uint64(0x9E3779B97F4A7C15)
        marks ^= marks >> np.uint64(32)
    return marks
