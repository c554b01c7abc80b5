# cython: boundscheck=True, initializedcheck=False
"""Walks the records of pcap and pcapng files, a buffer at a time. It does no I/O."""

import struct

import cython
from cython.cimports.quickthorn.meter.decode import Decoder
from cython.cimports.quickthorn.meter.records import NS_PER_S, BytePtr, ByteView

from quickthorn.meter.decode import LINK_TYPES

MAX_RECORD_BYTES = cython.declare(cython.longlong, 16 << 20)
MAX_INTERFACES = 4096
LATEST_S = cython.declare(cython.longlong, 1 << 33)  # the year 2242: later times would overflow nanoseconds

SECTION = cython.declare(cython.longlong, 0x0A0D0D0A)
INTERFACE = cython.declare(cython.longlong, 1)
OLD_PACKET = cython.declare(cython.longlong, 2)
SIMPLE_PACKET = cython.declare(cython.longlong, 3)
ENHANCED_PACKET = cython.declare(cython.longlong, 6)

# magic: (big-endian, nanoseconds in one unit of the time's fraction, bytes in a record's header)
PCAP_MAGICS = {
    b"\xd4\xc3\xb2\xa1": (False, 1000, 16),
    b"\xa1\xb2\xc3\xd4": (True, 1000, 16),
    b"\x4d\x3c\xb2\xa1": (False, 1, 16),
    b"\xa1\xb2\x3c\x4d": (True, 1, 16),
    b"\x34\xcd\xb2\xa1": (False, 1000, 24),  # as a Fritz!Box writes it
    b"\xa1\xb2\xcd\x34": (True, 1000, 24),
}
PCAPNG_MAGIC = b"\x0a\x0d\x0d\x0a"


class DamagedError(Exception):
    """The file's framing makes no sense from here on."""


@cython.cclass
class Walker:
    """Hands each whole record in a buffer to the decoder."""

    decoder: Decoder
    data: ByteView
    big_endian: cython.bint
    needed_bytes = cython.declare(cython.longlong, visibility="readonly")
    link_types = cython.declare(set, visibility="readonly")
    skipped = cython.declare(cython.longlong, visibility="readonly")

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.link_types = set()
        self.needed_bytes = self.skipped = 0

    def walk(self, data: bytearray, at: cython.Py_ssize_t, end: cython.Py_ssize_t) -> int:
        """Go on until the decoder is full or a record is incomplete, which sets `needed_bytes`. Returns where."""
        self.data = data
        self.decoder.use(data)
        self.needed_bytes = 0
        while not self.decoder.full():
            length: cython.longlong = self._record(at, end - at)
            if length > MAX_RECORD_BYTES:
                raise DamagedError(f"a record claims {length:,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
            if length > end - at:
                self.needed_bytes = length
                break
            at += length
        return at

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _record(self, at: cython.Py_ssize_t, available: cython.Py_ssize_t) -> cython.longlong:
        """Handle the record here if it is whole, and return its length, or as much of that as is known."""
        raise NotImplementedError

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1, check=True)
    def u32(self, at: cython.Py_ssize_t) -> cython.longlong:
        if self.big_endian:
            return self.decoder.u32(at)
        field: BytePtr = cython.address(self.data[at + 3]) - 3
        value: cython.uint = field[0] | field[1] << 8 | field[2] << 16 | cython.cast(cython.uint, field[3]) << 24
        return value

    @cython.cfunc
    def _copy(self, at: cython.Py_ssize_t, length: cython.Py_ssize_t) -> bytes:
        """A slice costs the function that holds it on every call, taken or not, so it has one to itself."""
        return bytes(self.data[at : at + length])


@cython.final
@cython.cclass
class PcapWalker(Walker):
    link_type: cython.int
    readable: cython.bint
    fraction_ns: cython.longlong
    header_bytes: cython.longlong

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _record(self, at: cython.Py_ssize_t, available: cython.Py_ssize_t) -> cython.longlong:
        if not self.header_bytes:
            return self._file_header(at, available)
        if available < self.header_bytes:
            return self.header_bytes
        captured: cython.longlong = self.u32(at + 8)
        if not captured and self.u32(at) and self._copy(at, 4) in PCAP_MAGICS:  # files joined with cat
            return self._file_header(at, available)
        if not self.readable:
            self.skipped += 1
        elif self.header_bytes + captured <= available:
            time_ns: cython.longlong = self.u32(at) * NS_PER_S + self.u32(at + 4) * self.fraction_ns
            self.decoder.frame(at + self.header_bytes, captured, self.u32(at + 12), self.link_type, time_ns, 0)
        return self.header_bytes + captured

    @cython.cfunc
    def _file_header(self, at: cython.Py_ssize_t, available: cython.Py_ssize_t) -> cython.longlong:
        if available >= 24:
            self.big_endian, self.fraction_ns, self.header_bytes = PCAP_MAGICS[self._copy(at, 4)]
            self.link_type = self.u32(at + 20) & 0xFFFF  # the bits above describe checksums
            self.readable = self.link_type in LINK_TYPES
            self.link_types.add(self.link_type)
        return 24


@cython.final
@cython.cclass
class Interface:
    link_type: cython.int
    readable: cython.bint
    snap_bytes: cython.longlong
    units_per_s: cython.ulonglong
    offset_s: cython.longlong

    def __init__(self, body: bytes, order: str) -> None:
        self.link_type, self.snap_bytes = struct.unpack_from(f"{order}H2xI", body)
        self.readable = self.link_type in LINK_TYPES
        self.units_per_s = 1_000_000
        at = 8
        while at + 4 <= len(body):
            code, length = struct.unpack_from(f"{order}HH", body, at)
            if not code:  # the end of the options
                break
            value = body[at + 4 : at + 4 + length]
            if code == 9 and len(value) == 1:
                self.units_per_s = min(pow(2 if value[0] & 128 else 10, value[0] & 127, 1 << 512), 10**19)
            elif code == 14 and len(value) == 8:
                self.offset_s = min(struct.unpack(f"{order}q", value)[0], LATEST_S)
            at += 4 + (length + 3) // 4 * 4

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def time_ns(self, units: cython.ulonglong) -> cython.longlong:
        seconds: cython.longlong = min(units // self.units_per_s, cython.cast(cython.ulonglong, LATEST_S))
        seconds = min(max(seconds + self.offset_s, 0), LATEST_S)
        rest: cython.double = units % self.units_per_s
        time_ns: cython.longlong = seconds * NS_PER_S + cython.cast(
            cython.longlong, rest * 1e9 / self.units_per_s + 0.5
        )
        return time_ns


@cython.final
@cython.cclass
class PcapngWalker(Walker):
    interfaces: list[Interface]
    last_ns: cython.longlong

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _record(self, at: cython.Py_ssize_t, available: cython.Py_ssize_t) -> cython.longlong:
        if available < 12:
            return 12
        kind: cython.longlong = self.u32(at)
        if kind == SECTION:
            if self.decoder.u32(at + 8) not in (0x1A2B3C4D, 0x4D3C2B1A):
                raise DamagedError("a section has no byte-order mark")
            self.big_endian = self.data[at + 8] == 0x1A
            self.interfaces = []
        length: cython.longlong = self.u32(at + 4)
        if length < 12 or length % 4:
            raise DamagedError(f"a block claims {length} bytes")
        if length > available:
            return length
        if self.u32(at + length - 4) != length:
            raise DamagedError("a block's two lengths differ")
        if kind in (ENHANCED_PACKET, OLD_PACKET) and length >= 32:
            self._packet(at, length, kind)
        elif kind == SIMPLE_PACKET and length >= 16:
            self._simple_packet(at, length)
        elif kind == INTERFACE and length >= 20:
            if len(self.interfaces) == MAX_INTERFACES:
                raise DamagedError(f"a section has more than {MAX_INTERFACES} interfaces")
            interface = Interface(self._copy(at + 8, length - 12), ">" if self.big_endian else "<")
            self.interfaces.append(interface)
            self.link_types.add(interface.link_type)
        return length

    @cython.cfunc
    def _interface(self, index: cython.longlong) -> Interface:
        if index >= len(self.interfaces):
            raise DamagedError(f"a packet names interface {index}, which was never described")
        return self.interfaces[index]

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _packet(self, at: cython.Py_ssize_t, length: cython.longlong, kind: cython.longlong) -> cython.int:
        index: cython.longlong = self.u32(at + 8)
        if kind == OLD_PACKET:  # half of the field counts drops
            index = index >> 16 if self.big_endian else index & 0xFFFF
        interface: Interface = self._interface(index)
        if not interface.readable:
            self.skipped += 1
            return 0
        self.last_ns = interface.time_ns(cython.cast(cython.ulonglong, self.u32(at + 12)) << 32 | self.u32(at + 16))
        captured: cython.longlong = min(self.u32(at + 20), length - 32)
        return self.decoder.frame(at + 28, captured, self.u32(at + 24), interface.link_type, self.last_ns, index)

    @cython.cfunc
    def _simple_packet(self, at: cython.Py_ssize_t, length: cython.longlong) -> cython.int:
        """It has no time of its own, so it takes that of the packet before."""
        interface: Interface = self._interface(0)
        if not interface.readable:
            self.skipped += 1
            return 0
        wire: cython.longlong = self.u32(at + 8)
        captured: cython.longlong = min(wire, length - 16, interface.snap_bytes or wire)
        return self.decoder.frame(at + 12, captured, wire, interface.link_type, self.last_ns, 0)


def walker_for(magic: bytes, decoder: Decoder) -> Walker | None:
    """The walker for a file that starts with these four bytes, if it is a capture."""
    if magic in PCAP_MAGICS:
        return PcapWalker(decoder)
    return PcapngWalker(decoder) if magic == PCAPNG_MAGIC else None
