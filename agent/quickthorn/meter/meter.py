# cython: boundscheck=True, initializedcheck=False
"""Takes packets to their flows, and flows to host windows, second by second of packet time."""

from collections.abc import Iterable, Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.conversation import begin, follow
from cython.cimports.quickthorn.meter.flow_table import FlowTable
from cython.cimports.quickthorn.meter.records import (
    ACK,
    ARP,
    CLOSED,
    ENDED,
    FIRST_FRAGMENT,
    GROUP,
    LOOK_AHEAD,
    NONE,
    NS_PER_S,
    OPEN_TCP,
    PROVEN,
    QUEUES,
    REPLY,
    SYN,
    TCP,
    ActivityArray,
    ActivityPtr,
    Counts,
    FlowPtr,
    FragmentedArray,
    FragmentedPtr,
    HashRing,
    KeyRows,
    Packet,
    PacketPtr,
    PacketView,
    mix,
)
from cython.cimports.quickthorn.meter.stations import Stations
from cython.cimports.quickthorn.meter.tap import Tap
from cython.cimports.quickthorn.meter.windows import HostWindows

from quickthorn.meter.layouts import ACTIVITY, FRAGMENTED
from quickthorn.meter.records import address_halves
from quickthorn.site import Network

FLOW_CAPACITY = 1 << 15
ACTIVITIES = 4096
FRAGMENTED_DATAGRAMS = cython.declare(cython.uint, 1024)
ACTIVE_TIMEOUT_NS = cython.declare(cython.longlong, 1800 * 1_000_000_000)
REORDER_S = cython.declare(cython.longlong, 5)  # a packet that is later than this means that the clock was set back
LONGEST_GAP_S = cython.declare(cython.longlong, 3600)  # everything has expired by then, so longer ones count the same


@cython.final
@cython.cclass
class Meter:
    """Seconds are counted in ticks, which only go forward, whatever the packets' clock does."""

    table = cython.declare(FlowTable, visibility="readonly")
    stations = cython.declare(Stations, visibility="readonly")
    flows = cython.declare(cython.longlong, visibility="readonly")
    flows_evicted = cython.declare(cython.longlong, visibility="readonly")
    stray_probes = cython.declare(cython.longlong, visibility="readonly")
    windows: HostWindows | None
    taps: Tap | None
    activities: ActivityArray
    activity_count: cython.Py_ssize_t
    fragmented: FragmentedArray
    home: KeyRows
    unscored: KeyRows
    hashes: HashRing
    tick: cython.uint
    second: cython.longlong
    latest_ns: cython.longlong

    def __init__(self, key: int = 0, capacity: int = FLOW_CAPACITY) -> None:
        self.table = FlowTable(capacity, key)
        self.stations = Stations(key)
        self.activities = np.zeros(ACTIVITIES, ACTIVITY)
        self.fragmented = np.zeros(FRAGMENTED_DATAGRAMS, FRAGMENTED)
        self.flows = self.flows_evicted = self.stray_probes = self.activity_count = self.latest_ns = 0
        self.tick = 1
        self.second = -LONGEST_GAP_S
        self.describe_site((), ())

    def connect(self, windows: HostWindows | None, taps: Sequence[Tap]) -> None:
        """Say what is fed."""
        self.windows = windows
        self.taps = None
        tap: Tap
        for tap in reversed(taps):
            tap.next, self.taps = self.taps, tap

    def describe_site(self, home: Iterable[Network], own_connections: Iterable[tuple[str, str, int]]) -> None:
        ranges = [(*address_halves(str(n.network_address)), *address_halves(str(n.broadcast_address))) for n in home]
        self.home = np.array(ranges, np.uint64).reshape(-1, 4)
        ends = [(*address_halves(ours), *address_halves(theirs), port) for ours, theirs, port in own_connections]
        self.unscored = np.array(ends, np.uint64).reshape(-1, 5)

    @property
    def time_s(self) -> float:
        """How far packet time has got."""
        return max(self.latest_ns / 1e9, self.second)

    def feed(self, packets: Any) -> None:
        view: PacketView = packets
        packet = cython.declare(Packet)
        index: cython.Py_ssize_t
        for index in range(min(LOOK_AHEAD, len(view))):
            self.hashes[index] = self.table.hash_of(cython.address(view[index]))
        for index in range(len(view)):
            packet = view[index]
            flow_hash: cython.uint = self.hashes[index % LOOK_AHEAD]
            # The table is larger than the cache, so the memory of later packets is asked for ahead of time.
            if index + LOOK_AHEAD < len(view):
                self.hashes[index % LOOK_AHEAD] = self.table.hash_of(cython.address(view[index + LOOK_AHEAD]))
            self.table.fetch_early(self.hashes[index % LOOK_AHEAD], self.hashes[(index + LOOK_AHEAD // 2) % LOOK_AHEAD])
            offset_ns: cython.longlong = packet.time_ns - self.second * NS_PER_S
            if offset_ns >= NS_PER_S or offset_ns < -REORDER_S * NS_PER_S:
                self._move_to(packet.time_ns // NS_PER_S)
            self.latest_ns = max(self.latest_ns, packet.time_ns)
            self._packet(cython.address(packet), flow_hash)
        self._flush()

    def advance(self, time_s: float) -> None:
        """No packet before this time is still to come."""
        if time_s >= self.second + 1:
            self._move_to(int(time_s))
        self._flush()

    def step_clock(self, delta_s: float) -> None:
        """The packets' clock jumped, and no time has passed."""
        self.second += round(delta_s)
        self.latest_ns = self.second * NS_PER_S
        flows = np.asarray(self.table.flows)[: self.table.never_used]
        flows["first_ns"] += round(delta_s * 1e9)
        flows["last_ns"] += round(delta_s * 1e9)
        if self.windows is not None:
            windows = np.asarray(self.windows.table.windows)
            folded = np.flatnonzero(windows["time_s"])
            windows["time_s"][folded] += round(delta_s)
            windows["started_s"][folded] += round(delta_s)

    def finish(self) -> None:
        """Decide the last second, and export every flow."""
        self._close_second(self.time_s)
        queue: cython.int
        for queue in range(QUEUES):
            while self.table.oldest[queue] != NONE:
                self._end(self.table.oldest[queue])
        self._flush()

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=True)
    def _packet(self, packet: PacketPtr, flow_hash: cython.uint) -> cython.int:
        if packet.marks:
            self._share_ports(packet)
            flow_hash = self.table.hash_of(packet)
        slot: cython.int = self.table.find(packet, flow_hash)
        if slot != NONE and packet.flags & (SYN | ACK) == SYN and _is_over(cython.address(self.table.flows[slot])):
            self._end(slot)
            slot = NONE
        if slot == NONE:
            slot = self._start(packet)
        elif packet.proto == ARP:
            self.stations.see(packet, self.tick)
        flow: FlowPtr = cython.address(self.table.flows[slot])
        forward: cython.bint = self.table.forward
        if flow.tick != self.tick and packet.time_ns - flow.first_ns > ACTIVE_TIMEOUT_NS:
            self._export_part(slot, packet.time_ns)
        activity: cython.int = self._activity(slot, flow)
        queue: cython.int = follow(flow, packet, forward, cython.address(self.activities[activity].counts))
        if queue != flow.queue or flow.tick != self.tick:
            if queue >= OPEN_TCP and flow.queue < OPEN_TCP:
                self._evict(self.table.victim_for_open())
            self.table.requeue(slot, queue)
            flow.tick = self.tick
        if self.taps is not None:
            self._tap_packet(slot, flow, packet, forward)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _tap_packet(self, slot: cython.int, flow: FlowPtr, packet: PacketPtr, forward: cython.bint) -> cython.int:
        if len(self.unscored) and self._is_own(flow):
            return 0
        tap: Tap | None = self.taps
        while tap is not None:
            tap.packet(slot, flow, packet, forward)
            tap = tap.next
        return 0

    @cython.cfunc
    def _share_ports(self, packet: PacketPtr) -> cython.int:
        """Only a datagram's first fragment has ports. Lend them to the others."""
        key: cython.ulonglong = mix(mix(self.table.key, packet.src_hi ^ packet.dst_lo), packet.src_lo ^ packet.dst_hi)
        key = mix(key, packet.ip_id << 8 | packet.proto)
        datagram: FragmentedPtr = cython.address(self.fragmented[key & (FRAGMENTED_DATAGRAMS - 1)])
        if packet.marks & FIRST_FRAGMENT:
            datagram.key, datagram.src_port, datagram.dst_port = key, packet.src_port, packet.dst_port
        elif datagram.key == key:
            packet.src_port, packet.dst_port = datagram.src_port, datagram.dst_port
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _start(self, packet: PacketPtr) -> cython.int:
        self._evict(self.table.victim_for_new())
        slot: cython.int = self.table.add(packet)
        flow: FlowPtr = cython.address(self.table.flows[slot])
        flow.tick = self.tick
        activity: cython.int = self._activity(slot, flow)
        begin(flow, packet, cython.address(self.activities[activity].counts))
        self.stations.see(packet, self.tick)
        self.flows += packet.proto != ARP
        return slot

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=True)
    def _activity(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        """Where the flow's events add up until the windows get them: once a second, and not for every packet."""
        if flow.activity == NONE:
            if self.activity_count == len(self.activities):
                self._report_all()
            flow.activity = self.activity_count
            self.activity_count += 1
            self.activities[flow.activity].slot = slot
            memset(cython.address(self.activities[flow.activity].counts), 0, cython.sizeof(Counts))
        index: cython.int = flow.activity
        return index

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _report(self, index: cython.Py_ssize_t) -> cython.int:
        activity: ActivityPtr = cython.address(self.activities[index])
        if activity.slot != NONE:
            flow: FlowPtr = cython.address(self.table.flows[activity.slot])
            activity.slot = flow.activity = NONE
            if self.windows is not None and not self._is_own(flow):
                self.windows.add(flow, cython.address(activity.counts), self.tick)
        return 0

    @cython.cfunc
    def _report_all(self) -> cython.int:
        index: cython.Py_ssize_t
        for index in range(self.activity_count):
            self._report(index)
        self.activity_count = 0
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=True)
    def _evict(self, slot: cython.int) -> cython.int:
        if slot != NONE:
            self.flows_evicted += self.table.flows[slot].queue != CLOSED
            self._end(slot)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _end(self, slot: cython.int) -> cython.int:
        flow: FlowPtr = cython.address(self.table.flows[slot])
        if flow.activity != NONE:
            self._report(flow.activity)
        if self.windows is not None:
            self.windows.release(flow)
        if not flow.traits & (PROVEN | REPLY | GROUP) and flow.proto != ARP:
            self.stray_probes += self._is_home(flow.dst_hi, flow.dst_lo) and not self._is_home(flow.src_hi, flow.src_lo)
        self._export(slot, flow)
        return self.table.remove(slot)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=True)
    def _export(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        tap: Tap | None = self.taps
        while tap is not None:
            tap.export(slot, flow)
            tap = tap.next
        return 0

    @cython.cfunc
    def _export_part(self, slot: cython.int, time_ns: cython.longlong) -> cython.int:
        """A long flow is exported in parts, and keeps its orientation and state."""
        flow: FlowPtr = cython.address(self.table.flows[slot])
        self._export(slot, flow)
        self.flows += flow.proto != ARP
        flow.first_ns = time_ns
        flow.sent_packets = flow.back_packets = flow.sent_bytes = flow.back_bytes = 0
        return 0

    @cython.cfunc
    def _close_second(self, time_s: cython.double) -> cython.int:
        self._report_all()
        if self.windows is not None:
            self.windows.close_second(self.tick, time_s)
        return 0

    @cython.cfunc
    def _move_to(self, second: cython.longlong) -> cython.int:
        """A quiet hour costs no more than a quiet second."""
        self._close_second(self.second + 1)
        self.tick += min(max(second - self.second, 1), LONGEST_GAP_S)
        self.second = second
        self.latest_ns = second * NS_PER_S
        slot: cython.int = self.table.expired(self.tick)
        while slot != NONE:
            self._end(slot)
            slot = self.table.expired(self.tick)
        return 0

    @cython.cfunc
    def _flush(self) -> cython.int:
        if self.windows is not None:
            self.windows.flush()
        tap: Tap | None = self.taps
        while tap is not None:
            tap.flush(self.time_s)
            tap = tap.next
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=True)
    def _is_home(self, hi: cython.ulonglong, lo: cython.ulonglong) -> cython.bint:
        row: cython.Py_ssize_t
        for row in range(len(self.home)):  # a prefix bounds each half of the address on its own
            if self.home[row, 0] <= hi <= self.home[row, 2] and self.home[row, 1] <= lo <= self.home[row, 3]:
                return True
        return False

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=True)
    def _is_own(self, flow: FlowPtr) -> cython.bint:
        row: cython.Py_ssize_t
        for row in range(len(self.unscored) if flow.proto == TCP else 0):
            ours_hi: cython.ulonglong = self.unscored[row, 0]
            ours_lo: cython.ulonglong = self.unscored[row, 1]
            theirs_hi: cython.ulonglong = self.unscored[row, 2]
            theirs_lo: cython.ulonglong = self.unscored[row, 3]
            outward: cython.bint = flow.src_lo == ours_lo and flow.src_hi == ours_hi
            outward &= flow.dst_lo == theirs_lo and flow.dst_hi == theirs_hi and flow.dst_port == self.unscored[row, 4]
            inward: cython.bint = flow.dst_lo == ours_lo and flow.dst_hi == ours_hi
            inward &= flow.src_lo == theirs_lo and flow.src_hi == theirs_hi and flow.src_port == self.unscored[row, 4]
            if outward or inward:
                return True
        return False


@cython.cfunc
@cython.inline
def _is_over(flow: FlowPtr) -> cython.bint:
    """Whether a SYN on these ports starts a new connection."""
    return bool(flow.proto == TCP and (flow.traits & ENDED or flow.queue == CLOSED))
