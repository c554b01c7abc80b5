# cython: boundscheck=True, initializedcheck=False
"""Gives each packet a row of its own. Host windows speak once a second; these counters are current at every packet."""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import expf
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.flow_table import FlowTable
from cython.cimports.quickthorn.meter.packet_counters import (
    PAIR,
    PAIR_SERVICE,
    SENDER,
    SOURCE,
    SOURCE_SERVICE,
    TALLIES,
    TARGET,
    TARGET_SERVICE,
    Cell,
    CellArray,
    CellPtr,
    CellRows,
    Ends,
    EndsArray,
    EndsPtr,
    Readings,
    ReadingsArray,
    ReadingsPtr,
    Tally,
    TallyPtr,
    TraitsArray,
)
from cython.cimports.quickthorn.meter.records import (
    ACK,
    ENDED,
    FIN,
    GROUP,
    HANDSHAKE,
    NS_PER_S,
    PROVEN,
    REPLY,
    RST,
    SYN,
    TCP,
    UDP,
    FlowPtr,
    PacketPtr,
    mix,
)
from cython.cimports.quickthorn.meter.services import LOGIN_PORT, REFLECTOR_PORT, WEB_PORT, port_class
from cython.cimports.quickthorn.meter.tap import Tap
from numpy.typing import NDArray

from quickthorn.meter.memory import zeroed

BATCH_ROWS = 1024
CELLS = cython.declare(cython.uint, 4096)  # for each scope
SHORT_S = cython.declare(cython.float, 5)
LONG_S = cython.declare(cython.float, 120)
FORGET_S = cython.declare(cython.longlong, 600)
PUSH_BYTES = cython.declare(cython.uint, 200)
SHUT_WINDOW = cython.declare(cython.uint, 32)
KNOWN = cython.declare(cython.int, 1 << 15)  # beside a flow's traits: it has been counted


def _dtypes() -> list[np.dtype[Any]]:
    cell = cython.declare(Cell[1])
    reading = cython.declare(Readings[1])
    end = cython.declare(Ends[1])
    cells: CellArray = cell
    readings: ReadingsArray = reading
    ends: EndsArray = end
    views: list[Any] = [cells, readings, ends]
    return [np.asarray(view).dtype for view in views]


CELL, READINGS, ENDS = _dtypes()


@cython.final
@cython.cclass
class PacketCounters(Tap):
    """`on_rows` is given the readings and the ends of each packet, valid until it returns."""

    cells: CellRows
    traits: TraitsArray
    sizes: TraitsArray
    readings: ReadingsArray
    ends: EndsArray
    arrays: Any
    on_rows: Any
    count: cython.Py_ssize_t
    key: cython.ulonglong
    novel: cython.bint

    def __init__(self, meter: Any, on_rows: Callable[[NDArray[Any], NDArray[Any]], object]) -> None:
        self.cells = zeroed(TALLIES * CELLS, CELL).reshape(TALLIES, CELLS)
        self.traits = np.zeros(meter.table.capacity, np.uint16)
        self.sizes = np.zeros(meter.table.capacity, np.uint16)
        self.arrays = np.zeros(BATCH_ROWS, READINGS), np.zeros(BATCH_ROWS, ENDS)
        self.readings, self.ends = self.arrays
        table: FlowTable = meter.table
        self.on_rows, self.key = on_rows, table.key
        self.count = 0
        self.novel = False

    def flush(self, time_s: float) -> None:
        if self.count:
            count, self.count = self.count, 0
            self.on_rows(self.arrays[0][:count], self.arrays[1][:count])

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def export(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        self.traits[slot] = 0
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def packet(self, slot: cython.int, flow: FlowPtr, packet: PacketPtr, forward: cython.bint) -> cython.int:
        events = cython.declare(Tally)
        _find_events(cython.address(events), self.traits[slot], flow, packet, forward)
        size: cython.ushort = packet.payload_bytes
        events.same_size_5s = events.loose_5s > 0 and not events.flows_5s and size == self.sizes[slot]
        self.traits[slot], self.sizes[slot] = flow.traits | KNOWN, size if forward else self.sizes[slot]
        readings: ReadingsPtr = cython.address(self.readings[self.count])
        self._count(cython.address(events), flow, packet.time_ns // NS_PER_S, cython.address(readings.source))
        _read_header(readings, flow, packet, forward)
        _read_ends(cython.address(self.ends[self.count]), flow, packet)
        self.count += 1
        if self.count == len(self.ends):
            self.flush(0)
        return 0

    @cython.cfunc
    def _count(self, events: TallyPtr, flow: FlowPtr, second: cython.uint, tallies: TallyPtr) -> cython.int:
        sender: cython.ulonglong = mix(self.key, flow.src_mac)
        source: cython.ulonglong = mix(mix(sender, flow.src_hi), flow.src_lo)
        target: cython.ulonglong = mix(mix(~self.key, flow.dst_hi), flow.dst_lo)
        service: cython.ulonglong = (flow.traits & REPLY) << 24 | flow.proto << 16 | _service_port(flow)
        cells = cython.declare(CellPtr[7])
        cells[PAIR] = self._cell(PAIR, source + target, second)
        new_peer: cython.bint = self.novel
        cells[PAIR_SERVICE] = self._cell(PAIR_SERVICE, mix(source + target, service), second)
        new_service: cython.bint = self.novel
        cells[SOURCE] = self._cell(SOURCE, source, second)
        cells[TARGET] = self._cell(TARGET, target, second)
        cells[SOURCE_SERVICE] = self._cell(SOURCE_SERVICE, mix(source, service), second)
        cells[TARGET_SERVICE] = self._cell(TARGET_SERVICE, mix(target, service), second)
        cells[SENDER] = self._cell(SENDER, sender + target, second)
        block: cython.uint = mix(flow.dst_hi, flow.dst_lo >> 8)
        scope: cython.int
        for scope in range(TALLIES):
            events.novel_120s = new_peer if scope in (SOURCE, TARGET, SENDER) else new_service
            events.neighbours_120s = events.novel_120s > 0 and cells[scope].block == block
            if events.novel_120s:
                cells[scope].block = block
            _add(cython.address(cells[scope].tally), events)
            tallies[scope] = cells[scope].tally
        return 0

    @cython.cfunc
    @cython.inline
    def _cell(self, scope: cython.int, key: cython.ulonglong, second: cython.uint) -> CellPtr:
        """The key's cell, brought up to date. A new key takes the lighter of two, so a crowd ousts only its like."""
        check: cython.uint = key >> 32 | 1
        cell: CellPtr = cython.address(self.cells[scope, key & (CELLS - 1)])
        other: CellPtr = cython.address(self.cells[scope, (key ^ 1) & (CELLS - 1)])
        if cell.check != check and (other.check == check or _weight(other, second) < _weight(cell, second)):
            cell = other
        age_s: cython.int = second - cell.second
        self.novel = cell.check != check or abs(age_s) > FORGET_S
        if self.novel:
            memset(cell, 0, cython.sizeof(Cell))
            cell.check, cell.second = check, second
        elif age_s > 0 or age_s < -SHORT_S:  # the clock may have been set back
            _decay(cython.address(cell.tally), max(age_s, 1))
            cell.second = second
        return cell


@cython.cfunc
@cython.inline
def _weight(cell: CellPtr, second: cython.uint) -> cython.float:
    age_s: cython.float = min(second - cell.second, FORGET_S)
    weight: cython.float = (cell.tally.flows_120s + cell.tally.loose_5s + cell.tally.pushes_5s) / (1 + age_s / 30)
    return weight if age_s < FORGET_S else 0


@cython.cfunc
@cython.inline
def _service_port(flow: FlowPtr) -> cython.int:
    port: cython.int = flow.src_port if flow.traits & REPLY else flow.dst_port
    return port


@cython.cfunc
@cython.inline
def _find_events(
    events: TallyPtr, traits_before: cython.int, flow: FlowPtr, packet: PacketPtr, forward: cython.bint
) -> cython.int:
    is_new: cython.bint = traits_before == 0
    gained: cython.int = flow.traits & ~traits_before
    is_loose: cython.bint = forward and not flow.traits & PROVEN
    is_push: cython.bint = 0 < packet.payload_bytes < PUSH_BYTES or flow.proto not in (TCP, UDP)
    is_served: cython.bint = gained & PROVEN != 0 and flow.traits & REPLY != 0 and flow.proto == TCP
    events.flows_5s = events.flows_120s = is_new - is_served  # a server's connection, joined late, is not its doing
    events.unproven_5s = events.unproven_120s = is_new - (gained & PROVEN != 0)
    events.loose_5s = is_loose - (min(flow.sent_packets - forward, 3) if gained & PROVEN and not is_new else 0.0)
    events.pushes_5s = forward and is_push and not flow.traits & REPLY
    events.ended_120s = gained & ENDED != 0 and flow.traits & PROVEN != 0
    events.handshakes_120s = gained & HANDSHAKE != 0
    events.sent_120s = packet.payload_bytes if forward else 0
    events.back_120s = 0 if forward else packet.payload_bytes
    return 0


@cython.cfunc
@cython.inline
def _add(tally: TallyPtr, events: TallyPtr) -> cython.int:
    totals: cython.p_float = cython.cast(cython.p_float, tally)
    values: cython.p_float = cython.cast(cython.p_float, events)
    least: cython.float = 1e-3  # a take-back can overshoot what has decayed; and denormal floats are slow
    index: cython.size_t
    for index in range(cython.sizeof(Tally) // cython.sizeof(cython.float)):
        total: cython.float = totals[index] + values[index]
        totals[index] = total if total > least else 0
    return 0


@cython.cfunc
def _decay(tally: TallyPtr, age_s: cython.float) -> cython.int:
    totals: cython.p_float = cython.cast(cython.p_float, tally)
    first_long: cython.size_t = cython.address(tally.flows_120s) - totals
    short_kept: cython.float = expf(-min(age_s / SHORT_S, 40))
    long_kept: cython.float = expf(-age_s / LONG_S)
    index: cython.size_t
    for index in range(cython.sizeof(Tally) // cython.sizeof(cython.float)):
        totals[index] *= short_kept if index < first_long else long_kept
    return 0


@cython.cfunc
@cython.inline
def _read_header(readings: ReadingsPtr, flow: FlowPtr, packet: PacketPtr, forward: cython.bint) -> cython.int:
    flags: cython.int = packet.flags if flow.proto == TCP else 0
    classes: cython.int = port_class(_service_port(flow))
    readings.size = packet.payload_bytes
    readings.tcp, readings.udp = flow.proto == TCP, flow.proto == UDP
    readings.syn, readings.ack, readings.closing = flags & SYN != 0, flags & ACK != 0, flags & (FIN | RST) != 0
    readings.shut_window = flags == ACK and packet.window < SHUT_WINDOW
    readings.fragment, readings.forward = packet.marks != 0, forward
    readings.proven, readings.reply = flow.traits & PROVEN != 0, flow.traits & REPLY != 0
    readings.group = flow.traits & GROUP != 0
    readings.login_port = classes & LOGIN_PORT != 0 and flow.proto == TCP
    readings.web_port = classes & WEB_PORT != 0
    readings.reflector_port = classes & REFLECTOR_PORT != 0 and flow.proto == UDP
    readings.flow_sent, readings.flow_back = flow.sent_payload, flow.back_payload
    readings.one = 1
    return 0


@cython.cfunc
@cython.inline
def _read_ends(ends: EndsPtr, flow: FlowPtr, packet: PacketPtr) -> cython.int:
    ends.time_s, ends.proto = packet.time_ns / 1e9, flow.proto
    ends.src_hi, ends.src_lo, ends.src_mac, ends.src_port = flow.src_hi, flow.src_lo, flow.src_mac, flow.src_port
    ends.dst_hi, ends.dst_lo, ends.dst_mac, ends.dst_port = flow.dst_hi, flow.dst_lo, flow.dst_mac, flow.dst_port
    return 0
