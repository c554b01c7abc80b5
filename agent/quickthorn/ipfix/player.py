# cython: boundscheck=True, initializedcheck=False
"""Plays records as packets, each spread from its start to its end, and all in time order.

So the meter needs no special case: its flow table joins the two directions, and a minute's record is a minute's rate.
"""

from collections.abc import Iterator
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.ipfix.player import (
    ASKING,
    Cue,
    CueArray,
    RecordPtr,
    RecordView,
    Script,
    ScriptArray,
    ScriptPtr,
)
from cython.cimports.quickthorn.ipfix.script import write_script
from cython.cimports.quickthorn.meter.records import SYN, IndexArray, Packet, PacketArray, PacketPtr

from quickthorn.meter.memory import zeroed
from quickthorn.meter.records import PACKET, Packets

BATCH_PACKETS = 2048
TURN_NS = cython.declare(cython.longlong, 2_000_000)  # between a script's parts, for the other side to answer in
MOST_PER_STEP = cython.declare(cython.ulonglong, 1 << 24)
MOST_BYTES_PER_STEP = cython.declare(cython.ulonglong, 1 << 31)
OPEN_WINDOW = cython.declare(cython.int, 0xFFFF)


def _dtypes() -> list[np.dtype[Any]]:
    script = cython.declare(Script[1])
    cue = cython.declare(Cue[1])
    scripts: ScriptArray = script
    cues: CueArray = cue
    return [np.asarray(scripts).dtype, np.asarray(cues).dtype]


SCRIPT, CUE = _dtypes()


@cython.final
@cython.cclass
class Player:
    """A heap of the records that have packets left, by the time of the next."""

    waiting = cython.declare(cython.Py_ssize_t, visibility="readonly")
    last_ns = cython.declare(cython.longlong, visibility="readonly")
    scripts: ScriptArray
    heap: CueArray
    free: IndexArray
    array: Any
    packets: PacketArray

    def __init__(self, capacity: int) -> None:
        self.scripts = zeroed(capacity, SCRIPT)
        self.heap = zeroed(capacity, CUE)
        self.free = np.arange(capacity, dtype=np.int32)
        self.array = np.zeros(BATCH_PACKETS, PACKET)
        self.packets = self.array
        self.waiting = self.last_ns = 0

    @property
    def room(self) -> int:
        return len(self.heap) - self.waiting

    def add(self, records: Any) -> None:
        """There must be room, and each record must count a packet."""
        view: RecordView = records
        index: cython.Py_ssize_t
        for index in range(len(view)):
            slot: cython.int = self.free[self.waiting]
            script: ScriptPtr = cython.address(self.scripts[slot])
            script.record = view[index]
            write_script(script)
            self.last_ns = max(self.last_ns, script.record.end_ns)
            self.waiting += 1
            self._rise(self.waiting - 1, _time_ns(script), slot)

    def play(self, until_ns: int) -> Iterator[Packets]:
        """The packets up to this time. Each array is valid until the next."""
        while count := self._fill(until_ns):
            yield self.array[:count]

    @cython.cfunc
    def _fill(self, until_ns: cython.longlong) -> cython.Py_ssize_t:
        count: cython.Py_ssize_t = 0
        while self.waiting and self.heap[0].time_ns <= until_ns and count < len(self.packets):
            slot: cython.int = self.heap[0].script
            script: ScriptPtr = cython.address(self.scripts[slot])
            _perform(script, self.heap[0].time_ns, cython.address(self.packets[count]))
            count += 1
            script.step += 1
            if script.step < script.steps + (script.closing != 0):
                self._sink(_time_ns(script), slot)
            else:
                self.waiting -= 1
                self.free[self.waiting] = slot
                self._sink(self.heap[self.waiting].time_ns, self.heap[self.waiting].script)
        return count

    @cython.cfunc
    def _rise(self, at: cython.Py_ssize_t, time_ns: cython.longlong, slot: cython.int) -> cython.int:
        while at and self.heap[(at - 1) // 2].time_ns > time_ns:
            self.heap[at] = self.heap[(at - 1) // 2]
            at = (at - 1) // 2
        self.heap[at].time_ns, self.heap[at].script = time_ns, slot
        return 0

    @cython.cfunc
    def _sink(self, time_ns: cython.longlong, slot: cython.int) -> cython.int:
        """Put this cue in place of the first."""
        at: cython.Py_ssize_t = 0
        child: cython.Py_ssize_t = 1
        while child < self.waiting:
            child += child + 1 < self.waiting and self.heap[child + 1].time_ns < self.heap[child].time_ns
            if self.heap[child].time_ns >= time_ns:
                break
            self.heap[at] = self.heap[child]
            at, child = child, 2 * child + 1
        self.heap[at].time_ns, self.heap[at].script = time_ns, slot
        return 0


@cython.cfunc
@cython.inline
def _time_ns(script: ScriptPtr) -> cython.longlong:
    record: RecordPtr = cython.address(script.record)
    time_ns: cython.longlong = record.start_ns
    if script.step >= script.steps:
        time_ns = record.end_ns + 3 * TURN_NS
    elif script.step == ASKING:
        time_ns -= TURN_NS // 2
    elif script.step >= 0:
        time_ns += TURN_NS * (script.opening != 0) + TURN_NS * (script.step > 0)
        time_ns += (record.end_ns - record.start_ns) // max(script.steps - 1, 1) * script.step
    return time_ns


@cython.cfunc
@cython.inline
def _perform(script: ScriptPtr, time_ns: cython.longlong, packet: PacketPtr) -> cython.int:
    record: RecordPtr = cython.address(script.record)
    memset(packet, 0, cython.sizeof(Packet))
    packet.time_ns, packet.proto, packet.window = time_ns, record.proto, OPEN_WINDOW
    packet.src_hi, packet.src_lo, packet.src_port = record.src_hi, record.src_lo, record.src_port
    packet.dst_hi, packet.dst_lo, packet.dst_port = record.dst_hi, record.dst_lo, record.dst_port
    # The numbers advance, as progress does. Being even, they never complete a handshake: a record proves no address.
    packet.seq = packet.ack = (time_ns >> 20) * 2
    packet.count, packet.flags = 1, script.opening if script.step < 0 else script.closing
    if script.step == ASKING:
        packet.src_hi, packet.src_lo, packet.src_port = record.dst_hi, record.dst_lo, record.dst_port
        packet.dst_hi, packet.dst_lo, packet.dst_port = record.src_hi, record.src_lo, record.src_port
        packet.flags = SYN
    elif 0 <= script.step < script.steps:
        packets: cython.ulonglong = record.packets // (script.steps - script.step)
        if script.step < min(script.singles, script.steps - 1):  # the rest waits for a sign of progress
            packets = 1
        payload: cython.ulonglong = (
            record.bytes // record.packets * packets if record.bytes >> 4 > record.packets else 0
        )
        if not script.step and not payload:  # a request, and then mere acknowledgements
            payload = record.bytes
        record.packets -= packets
        record.bytes -= payload
        packet.count, packet.flags = min(packets, MOST_PER_STEP), record.flags
        packet.payload_bytes = min(payload, MOST_BYTES_PER_STEP)
    packet.ip_bytes = packet.payload_bytes + packet.count * script.header_bytes
    return 0
