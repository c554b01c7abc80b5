"""Makes one stream of several interfaces, in which a packet that crossed two of them appears once."""

import numpy as np

from quickthorn.meter.records import PACKET, TCP, Packets

CROSSING_NS = 50_000_000
"""The longest that a packet takes from one interface to the next, queues included."""
HOLD_NS = 300_000_000
"""How long packets wait for those of other interfaces, whose ring blocks are handed over at other times."""
MAX_HELD = 1 << 14


class Merger:
    """Passes packets straight through until it has seen a second interface."""

    def __init__(self, active: bool) -> None:
        self.active = active
        self.copies = 0
        self._first_link: int | None = None
        self._held: Packets = np.empty(0, PACKET)

    def push(self, packets: Packets) -> Packets:
        if not self.active and len(packets):
            links = packets["link"].tobytes()
            self._first_link = links[0] if self._first_link is None else self._first_link
            self.active = links.count(self._first_link) != len(links)
        if not self.active or not len(packets):
            return packets
        stepped_back = len(self._held) and packets["time_ns"][0] < self._held["time_ns"][-1] - 20 * HOLD_NS
        earlier = self.release() if stepped_back else self._held[:0]
        self._held = self._without_copies(_in_time_order(np.concatenate([self._held, packets], dtype=PACKET)))
        ready = self.release(int(self._held["time_ns"][-1]) - HOLD_NS)
        return np.concatenate([earlier, ready], dtype=PACKET) if len(earlier) else ready

    def release(self, before_ns: int | None = None) -> Packets:
        """The held packets from before this time, or all of them."""
        count = len(self._held)
        if before_ns is not None:
            count = max(int(np.searchsorted(self._held["time_ns"], before_ns)), count - MAX_HELD)
        ready, self._held = self._held[:count], self._held[count:]
        return ready

    def _without_copies(self, packets: Packets) -> Packets:
        """Where NAT changed an address on the way, keep the copy from the inside, which names the device."""
        marks = _fingerprints(packets)
        order = np.argsort(marks, kind="stable")
        alike = np.flatnonzero(marks[order[1:]] == marks[order[:-1]])
        first, second = order[alike], order[alike + 1]

        def same(*fields: str) -> Packets:
            return np.asarray(np.all([packets[field][first] == packets[field][second] for field in fields], axis=0))

        same_src, same_dst = same("src_hi", "src_lo", "src_port"), same("dst_hi", "dst_lo", "dst_port")
        crossed = ~same("link") & (packets["time_ns"][second] - packets["time_ns"][first] < CROSSING_NS)
        # Copies that differ in both ends are taken for different packets: replies of a sweep can be much alike.
        copied = crossed & (same_src | same_dst)
        keep = np.ones(len(packets), bool)
        keep[np.where(same_dst, second, first)[copied]] = False
        self.copies += len(packets) - int(keep.sum())
        return packets.compress(keep)


def _in_time_order(packets: Packets) -> Packets:
    return packets.take(np.argsort(packets["time_ns"], kind="stable"))


def _fingerprints(packets: Packets) -> Packets:
    """A hash of the fields that neither routing nor NAT changes. Where those say too little, it takes an address."""
    marks = np.zeros(len(packets), np.uint64)
    plain = (packets["proto"] != TCP) & (packets["ip_id"] == 0) & (packets["seq"] == 0)
    fields = [packets[name] for name in ("seq", "ack", "ip_id", "ip_bytes", "window", "proto", "flags")]
    for field in (*fields, packets["dst_lo"] * plain):
        marks = (marks ^ field) * np.uint64(0x9E3779B97F4A7C15)
        marks ^= marks >> np.uint64(32)
    return marks
