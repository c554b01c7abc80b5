# cython: boundscheck=True, initializedcheck=False
"""Cuts the meter's flows into CICFlowMeter's, and says when each becomes a row of features."""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.flow_stat_records import (
    NOTES,
    US_PER_S,
    DoubleArray,
    DoubleMatrix,
    Note,
    NoteArray,
    NotePtr,
    PartArray,
    PartPtr,
    Row,
)
from cython.cimports.quickthorn.meter.flow_stat_sums import Sums
from cython.cimports.quickthorn.meter.flow_table import FlowTable
from cython.cimports.quickthorn.meter.records import (
    ARP,
    FIN,
    FLIPPED,
    ICMP,
    OPEN_TCP,
    SYN,
    TCP,
    UDP,
    FlowArray,
    FlowPtr,
    IndexArray,
    PacketPtr,
)
from cython.cimports.quickthorn.meter.tap import Tap

from quickthorn.meter.cic_2017 import Sums2017
from quickthorn.meter.cic_names import FEATURES_2017
from quickthorn.meter.flow_stat_batch import FlowBatch
from quickthorn.meter.flow_stat_layouts import NOTE, PART, ROW_NAMES
from quickthorn.meter.layouts import FLOW
from quickthorn.meter.memory import zeroed

BATCH_ROWS = 1024
TIMEOUT_US = cython.declare(cython.longlong, 120 * US_PER_S)
QUIET_US = cython.declare(cython.longlong, 2 * US_PER_S)
REORDER_US = cython.declare(cython.longlong, 5 * US_PER_S)  # a packet later than this means that the clock was set back
SHORTEST_IP_BYTES = cython.declare(cython.uint, 46)  # Ethernet pads anything shorter
SCRATCH = cython.declare(cython.int, 0)  # the sums in which a flow of a few notes is added up


@cython.final
@cython.cclass
class Edition:
    """The wanted features of one release of CICFlowMeter: their sums, and their columns in a batch."""

    sums: Sums
    fields: IndexArray
    columns: IndexArray
    next: "Edition | None"

    def __init__(self, sums: Sums, columns: dict[str, int], following: "Edition | None") -> None:
        self.sums, self.next = sums, following
        self.fields = np.array([ROW_NAMES.index(name) for name in columns], np.int32)
        self.columns = np.array(list(columns.values()), np.int32)


@cython.final
@cython.cclass
class FlowStatistics(Tap):
    """Gives a row when a flow ends or is 120 s old.

    With `early`, a flow that is not an open connection gives its row once it has been quiet for 2 s, and a second
    row at its end only if it went on.
    """

    features: tuple[str, ...]
    meter: Any
    on_batch: Any
    early: cython.bint
    table: FlowTable
    editions: Edition | None
    parts: PartArray
    notes: NoteArray
    waiting: IndexArray
    waiting_count: cython.int
    free_sums: IndexArray
    free_count: cython.int
    used_sums: cython.int
    second_us: cython.longlong
    arrays: Any
    flows: FlowArray
    times_s: DoubleArray
    values: DoubleMatrix
    count: cython.int
    dated: cython.int

    def __init__(
        self, features: tuple[str, ...], meter: Any, on_batch: Callable[[FlowBatch], object], early: bool = True
    ) -> None:
        self.features, self.meter, self.on_batch, self.early = features, meter, on_batch, early
        self.table = meter.table
        slots = self.table.capacity
        self.editions = None
        for maker, names in ((Sums, dict(zip(ROW_NAMES, ROW_NAMES, strict=True))), (Sums2017, FEATURES_2017)):
            if columns := {names[name]: column for column, name in enumerate(features) if name in names}:
                self.editions = Edition(maker(slots + 1, columns), columns, self.editions)
        self.parts, self.notes = zeroed(slots, PART), zeroed(slots * NOTES, NOTE)
        self.waiting, self.free_sums = zeroed(slots, np.dtype(np.int32)), zeroed(slots, np.dtype(np.int32))
        self.arrays = np.zeros(BATCH_ROWS, FLOW), np.zeros(BATCH_ROWS), np.zeros((BATCH_ROWS, len(features)))
        self.flows, self.times_s, self.values = self.arrays
        self.waiting_count = self.free_count = self.used_sums = self.second_us = self.count = self.dated = 0

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def packet(self, slot: cython.int, flow: FlowPtr, packet: PacketPtr, forward: cython.bint) -> cython.int:
        now_us: cython.longlong = packet.time_ns // 1000
        if self.dated < self.count:
            self._date(now_us / 1e6)
        if not -REORDER_US <= now_us - self.second_us < US_PER_S:
            self._sweep(now_us)
        if flow.proto == ARP:
            return 0
        part: PartPtr = cython.address(self.parts[slot])
        if part.packets and not -REORDER_US <= now_us - part.start_us <= TIMEOUT_US:
            self._end(slot, flow)
        if not part.packets:
            self._begin(slot, flow, packet)
        part.last_us = max(now_us - part.start_us, part.last_us)
        note: Note = _note(packet, part.last_us, forward == (flow.traits & FLIPPED != 0))
        if part.packets < NOTES:
            self.notes[slot * NOTES + part.packets] = note
        else:
            if part.packets == NOTES:
                part.sums = self._take_sums()
                self._add_notes(slot, part.sums)
            self._add(part.sums, cython.address(note))
        part.packets += 1
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def export(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        return self._end(slot, flow) if self.parts[slot].packets else 0

    def flush(self, time_s: float) -> None:
        now_us: cython.longlong = round(time_s * 1e6)
        if not -REORDER_US <= now_us - self.second_us < US_PER_S:
            self._sweep(now_us)
        self._drain()

    @cython.cfunc
    def _begin(self, slot: cython.int, flow: FlowPtr, packet: PacketPtr) -> cython.int:
        part: PartPtr = cython.address(self.parts[slot])
        part.start_us = packet.time_ns // 1000
        if part.hash != flow.hash or packet.flags & SYN or part.connection_us > part.start_us:
            part.hash, part.connection_us = flow.hash, part.start_us
        part.last_us = part.scored = 0
        if not part.waiting:
            part.waiting = True
            self.waiting[self.waiting_count] = slot
            self.waiting_count += 1
        return 0

    @cython.cfunc
    def _end(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        part: PartPtr = cython.address(self.parts[slot])
        if part.scored != part.packets:
            self._give_row(slot, flow)
        if part.packets > NOTES:
            self.free_sums[self.free_count] = part.sums
            self.free_count += 1
        part.packets = 0
        return 0

    @cython.cfunc
    def _sweep(self, now_us: cython.longlong) -> cython.int:
        """Once a second, give the rows that have fallen due."""
        self.second_us = now_us - now_us % US_PER_S
        kept: cython.int = 0
        index: cython.int
        for index in range(self.waiting_count):
            slot: cython.int = self.waiting[index]
            part: PartPtr = cython.address(self.parts[slot])
            flow: FlowPtr = cython.address(self.table.flows[slot])
            if part.packets and not -REORDER_US <= now_us - part.start_us <= TIMEOUT_US:
                self._end(slot, flow)
            elif part.packets and now_us > self._due_us(part, flow):
                self._give_row(slot, flow)
                part.scored = part.packets
            part.waiting = part.packets > 0
            self.waiting[kept] = slot
            kept += part.waiting
        self.waiting_count = kept
        return self._date(now_us / 1e6)

    @cython.cfunc
    @cython.inline
    def _due_us(self, part: PartPtr, flow: FlowPtr) -> cython.longlong:
        """Half an open connection looks like a slow attack, so that is never scored early."""
        wait_us: cython.longlong = TIMEOUT_US
        if self.early and not part.scored and (flow.queue != OPEN_TCP or (flow.sent_flags | flow.back_flags) & FIN):
            wait_us = min(part.last_us + QUIET_US, TIMEOUT_US)
        wait_us += part.start_us
        return wait_us

    @cython.cfunc
    def _take_sums(self) -> cython.int:
        """The last that were freed, so that only as much memory is touched as there are long flows at once."""
        if not self.free_count:
            self.used_sums += 1
            return self.used_sums
        self.free_count -= 1
        index: cython.int = self.free_sums[self.free_count]
        return index

    @cython.cfunc
    @cython.inline
    def _add(self, sums: cython.int, note: NotePtr) -> cython.int:
        edition: Edition | None = self.editions
        while edition is not None:
            edition.sums.add(sums, note)
            edition = edition.next
        return 0

    @cython.cfunc
    def _add_notes(self, slot: cython.int, sums: cython.int) -> cython.int:
        edition: Edition | None = self.editions
        while edition is not None:
            edition.sums.clear(sums)
            edition = edition.next
        index: cython.uint
        for index in range(min(self.parts[slot].packets, cython.cast(cython.uint, NOTES))):
            self._add(sums, cython.address(self.notes[slot * NOTES + index]))
        return 0

    @cython.cfunc
    def _give_row(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        part: PartPtr = cython.address(self.parts[slot])
        if part.packets <= NOTES:
            part.sums = SCRATCH
            self._add_notes(slot, SCRATCH)
        edition: Edition | None = self.editions
        while edition is not None:
            self._fill(edition, part, flow, cython.address(self.notes[slot * NOTES]))
            edition = edition.next
        self.flows[self.count] = flow[0]
        self.flows[self.count].first_ns = part.start_us * 1000
        self.flows[self.count].last_ns = (part.start_us + part.last_us) * 1000
        self.times_s[self.count] = self._due_us(part, flow) // US_PER_S + 1  # when a sweep would find it
        self.count += 1
        return self._drain() if self.count == len(self.flows) else 0

    @cython.cfunc
    def _fill(self, edition: Edition, part: PartPtr, flow: FlowPtr, first: NotePtr) -> cython.int:
        row = cython.declare(Row)
        memset(cython.address(row), 0, cython.sizeof(Row))
        row.destination_port = flow.src_port if flow.traits & FLIPPED else flow.dst_port
        row.protocol = flow.proto if flow.proto in (ICMP, TCP, UDP) else 0
        row.icmp_type = first.icmp_type if flow.proto == ICMP else -1
        row.icmp_code = first.icmp_code if flow.proto == ICMP else -1
        row.total_tcp_flow_time = part.start_us + part.last_us - part.connection_us if flow.proto == TCP else 0
        edition.sums.read(part.sums, cython.address(row))
        fields: cython.p_double = cython.cast(cython.p_double, cython.address(row))
        index: cython.Py_ssize_t
        for index in range(len(edition.fields)):
            self.values[self.count, edition.columns[index]] = fields[edition.fields[index]]
        return 0

    @cython.cfunc
    def _date(self, now_s: cython.double) -> cython.int:
        """A row is decided when it falls due, or now if its flow had to go sooner. `export` is not told the time."""
        index: cython.int
        for index in range(self.dated, self.count):
            self.times_s[index] = min(self.times_s[index], now_s)
        self.dated = self.count
        return 0

    @cython.cfunc
    def _drain(self) -> cython.int:
        if self.count:
            self._date(self.meter.time_s)
            flows, times_s, values = [array[: self.count] for array in self.arrays]
            self.count = self.dated = 0
            self.on_batch(FlowBatch(flows, times_s, values, self.features, self.meter.stations))
        return 0


@cython.cfunc
@cython.inline
def _note(packet: PacketPtr, at_us: cython.int, back: cython.bint) -> Note:
    """CICFlowMeter sees lengths in TCP and UDP alone."""
    note = cython.declare(Note)
    memset(cython.address(note), 0, cython.sizeof(Note))
    note.at_us, note.back = at_us, back
    if packet.proto in (TCP, UDP):
        note.payload, note.header = min(packet.payload_bytes, 0xFFFF), packet.header_bytes
        note.padding = SHORTEST_IP_BYTES - min(packet.ip_bytes, SHORTEST_IP_BYTES)
        note.flags, note.window = packet.flags, packet.window
    else:
        note.icmp_type, note.icmp_code = packet.flags, packet.window
    return note
