# cython: boundscheck=True, initializedcheck=False
"""Frames to PACKET records. Tunnels are not opened: they count as their outer flow."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.records import (
    ARP,
    FIRST_FRAGMENT,
    ICMP,
    ICMP6,
    LATER_FRAGMENT,
    TCP,
    UDP,
    BytePtr,
    Packet,
    PacketPtr,
)

from quickthorn.meter.records import PACKET, Packets

BATCH_PACKETS = 4096

# Link types, as numbered by tcpdump.org. Those not named here hold a bare IP packet.
BSD_LOOPBACK = cython.declare(cython.int, 0)
ETHERNET = cython.declare(cython.int, 1)
PPP = cython.declare(cython.int, 9)
PPPOE = cython.declare(cython.int, 51)
OPENBSD_LOOPBACK = cython.declare(cython.int, 108)
SLL = cython.declare(cython.int, 113)
SLL2 = cython.declare(cython.int, 276)
LINK_TYPES = frozenset({BSD_LOOPBACK, ETHERNET, PPP, PPPOE, OPENBSD_LOOPBACK, SLL, SLL2, 12, 14, 101, 228, 229})

# What came of a frame.
DECODED = cython.declare(cython.int, 0)
OTHER = cython.declare(cython.int, 1)
MALFORMED = cython.declare(cython.int, 2)

MAX_NESTING = cython.declare(cython.int, 16)  # VLAN tags, MPLS labels or IPv6 extension headers in one frame
LLC_SNAP = cython.declare(cython.longlong, 0xAAAA03000000)
MAPPED_IPV4 = cython.declare(cython.ulonglong, 0xFFFF00000000)


class Decoder:
    """Decodes frames that lie in one buffer, and collects them until `take`."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.array = np.zeros(BATCH_PACKETS, PACKET)
        self.packets = self.array
        self.filled = self.end = self.wire_end = 0
        self.frames = self.ip_packets = self.malformed = 0

    def use(self, data: Any) -> None:
        """Read from another buffer, and let go of the last one."""
        self.data = data

    def take(self) -> Packets:
        """The packets decoded since the last call. The next frame overwrites them."""
        taken, self.filled = self.array[: self.filled], 0
        return taken

    def full(self) -> cython.bint:
        return self.filled == len(self.packets)

    def frame(
        self,
        start: cython.Py_ssize_t,
        length: cython.Py_ssize_t,
        wire_length: cython.Py_ssize_t,
        link_type: cython.int,
        time_ns: cython.longlong,
        link: cython.int,
    ) -> cython.int:
        packet: PacketPtr = cython.address(self.packets[self.filled])
        memset(packet, 0, cython.sizeof(Packet))
        packet.time_ns = time_ns
        packet.count = 1
        packet.link = link
        self.end = start + length
        self.wire_end = start + max(length, wire_length)
        self.frames += 1
        outcome: cython.int = self._link(start, link_type, packet)
        self.filled += outcome == DECODED
        self.malformed += outcome == MALFORMED
        return outcome

    def bytes_at(self, at: cython.Py_ssize_t, count: cython.Py_ssize_t) -> BytePtr:
        """One bounds check, on the last byte, serves a whole field. No offset here is ever negative."""
        return cython.address(self.data[at + count - 1]) - (count - 1)

    def u16(self, at: cython.Py_ssize_t) -> cython.int:
        field: BytePtr = self.bytes_at(at, 2)
        value: cython.int = field[0] << 8 | field[1]
        return value

    def u32(self, at: cython.Py_ssize_t) -> cython.longlong:
        field: BytePtr = self.bytes_at(at, 4)
        value: cython.uint = cython.cast(cython.uint, field[0]) << 24 | field[1] << 16 | field[2] << 8 | field[3]
        return value

    def u64(self, at: cython.Py_ssize_t) -> cython.ulonglong:
        return cython.cast(cython.ulonglong, self.u32(at)) << 32 | self.u32(at + 4)

    def mac(self, at: cython.Py_ssize_t) -> cython.longlong:
        return self.u32(at) << 16 | self.u16(at + 4)

    def _link(self, at: cython.Py_ssize_t, link_type: cython.int, packet: PacketPtr) -> cython.int:
        if link_type == ETHERNET:
            if at + 14 > self.end:
                return MALFORMED
            packet.dst_mac = self.mac(at)
            packet.src_mac = self.mac(at + 6)
            return self._network(at + 14, self.u16(at + 12), packet)
        if link_type in (SLL, SLL2):
            return self._cooked(at, link_type, packet)
        if link_type in (BSD_LOOPBACK, OPENBSD_LOOPBACK):
            return self._ip(at + 4, packet)
        if link_type == PPPOE:
            return self._ppp(at + 6, packet)
        if link_type == PPP:
            return self._ppp(at + 2 if at + 2 <= self.end and self.u16(at) == 0xFF03 else at, packet)
        return self._ip(at, packet)

    def _cooked(self, at: cython.Py_ssize_t, link_type: cython.int, packet: PacketPtr) -> cython.int:
        """Linux's `any` device. Its interface and direction go into `link`, so that copies can be told apart."""
        if at + (16 if link_type == SLL else 20) > self.end:
            return MALFORMED
        if link_type == SLL:
            packet.link = self.u16(at) == 4
            packet.src_mac = self.mac(at + 6) if self.u16(at + 4) == 6 else 0
            return self._network(at + 16, self.u16(at + 14), packet)
        packet.link = self.data[at + 7] << 1 | (self.data[at + 10] == 4)
        packet.src_mac = self.mac(at + 12) if self.data[at + 11] == 6 else 0
        return self._network(at + 20, self.u16(at), packet)

    def _network(self, at: cython.Py_ssize_t, ether_type: cython.int, packet: PacketPtr) -> cython.int:
        if ether_type == 0x0800:
            return self._ipv4(at, packet)
        return self._wrapped(at, ether_type, packet)

    def _wrapped(self, at: cython.Py_ssize_t, ether_type: cython.int, packet: PacketPtr) -> cython.int:
        _: cython.int
        for _ in range(MAX_NESTING):
            if ether_type in (0x8100, 0x88A8, 0x9100):  # VLAN tags are no part of the flow key
                if at + 4 > self.end:
                    return MALFORMED
                ether_type = self.u16(at + 2)
                at += 4
            elif ether_type in (0x8847, 0x8848):  # MPLS
                if at + 5 > self.end:
                    return MALFORMED
                at += 4
                if self.data[at - 2] & 1:
                    return self._ip(at, packet) if self.data[at] >> 4 in (4, 6) else OTHER
            elif ether_type <= 1500 and at + 8 <= self.end and self.mac(at) == LLC_SNAP:
                ether_type = self.u16(at + 6)
                at += 8
            elif ether_type in (0x0800, 0x86DD):
                return self._ip(at, packet)
            elif ether_type == 0x0806:
                return self._arp(at, packet)
            else:
                return self._ppp(at + 6, packet) if ether_type == 0x8864 else OTHER
        return MALFORMED

    def _ppp(self, at: cython.Py_ssize_t, packet: PacketPtr) -> cython.int:
        if at + 2 > self.end:
            return MALFORMED
        if self.data[at] in (0x21, 0x57):  # the protocol field may be compressed to one byte
            return self._ip(at + 1, packet)
        return self._ip(at + 2, packet) if self.u16(at) in (0x21, 0x57) else OTHER

    def _ip(self, at: cython.Py_ssize_t, packet: PacketPtr) -> cython.int:
        if at < self.end and self.data[at] >> 4 == 6:
            return self._ipv6(at, packet)
        return self._ipv4(at, packet)

    def _ipv4(self, at: cython.Py_ssize_t, packet: PacketPtr) -> cython.int:
        if at + 20 > self.end or self.data[at] >> 4 != 4:
            return MALFORMED
        self.ip_packets += 1
        header: cython.Py_ssize_t = (self.data[at] & 15) * 4
        length: cython.Py_ssize_t = self.u16(at + 2)
        if length == 0:  # segmentation offload leaves it unset
            length = self.wire_end - at
        if header < 20 or length < header:
            return MALFORMED
        fragment: cython.int = self.u16(at + 6)
        packet.marks = LATER_FRAGMENT if fragment & 0x1FFF else FIRST_FRAGMENT if fragment & 0x2000 else 0
        packet.ip_bytes = length
        packet.ip_id = self.u16(at + 4)
        packet.proto = self.data[at + 9]
        packet.src_lo = MAPPED_IPV4 | self.u32(at + 12)
        packet.dst_lo = MAPPED_IPV4 | self.u32(at + 16)
        return self._transport(at + header, length - header, packet)

    def _ipv6(self, at: cython.Py_ssize_t, packet: PacketPtr) -> cython.int:
        if at + 40 > self.end:
            return MALFORMED
        self.ip_packets += 1
        packet.proto = self.data[at + 6]
        length: cython.Py_ssize_t = self.u16(at + 4) + 40
        if length == 40 and packet.proto in (0, TCP, UDP):  # a jumbogram, or segmentation offload
            length = self.wire_end - at
        packet.ip_bytes = length
        packet.src_hi, packet.src_lo = self.u64(at + 8), self.u64(at + 16)
        packet.dst_hi, packet.dst_lo = self.u64(at + 24), self.u64(at + 32)
        ip_end: cython.Py_ssize_t = at + length
        at += 40
        _: cython.int
        for _ in range(MAX_NESTING):
            extension: cython.int = packet.proto
            if extension not in (0, 43, 44, 51, 60, 135) or packet.marks & LATER_FRAGMENT or at + 8 > self.end:
                return self._transport(at, ip_end - at, packet) if at <= ip_end else MALFORMED
            packet.proto = self.data[at]
            if extension == 44:
                fragment: cython.int = self.u16(at + 2)
                packet.marks = LATER_FRAGMENT if fragment & 0xFFF8 else FIRST_FRAGMENT if fragment & 1 else 0
                packet.ip_id = self.u16(at + 6)
                at += 8
            elif extension == 51:
                at += (self.data[at + 1] + 2) * 4
            else:
                at += (self.data[at + 1] + 1) * 8
            unseen: cython.bint = at + (16 if packet.proto == TCP else 4) > self.end
            if unseen and self.end < min(ip_end, self.wire_end) and not packet.marks & LATER_FRAGMENT:
                packet.proto = extension  # padding that pushes the ports past the snap length must not hide a packet
                return self._transport(at, ip_end - at, packet) if at <= ip_end else MALFORMED
        return MALFORMED

    def _arp(self, at: cython.Py_ssize_t, packet: PacketPtr) -> cython.int:
        if at + 28 > self.end:
            return MALFORMED
        if self.u32(at + 2) != 0x08000604:  # IPv4 over six-byte addresses
            return OTHER
        packet.proto = ARP
        packet.flags = self.data[at + 7]
        packet.ip_bytes = 28
        packet.src_lo = MAPPED_IPV4 | self.u32(at + 14)
        packet.dst_lo = MAPPED_IPV4 | self.u32(at + 24)
        return DECODED

    def _transport(self, at: cython.Py_ssize_t, length: cython.Py_ssize_t, packet: PacketPtr) -> cython.int:
        """`length` comes from the IP header, so that Ethernet padding is never payload."""
        seen: cython.Py_ssize_t = min(length, self.end - at)
        header: cython.Py_ssize_t = 0
        if packet.marks & LATER_FRAGMENT:
            pass
        elif packet.proto == TCP and seen >= 16:
            header = (self.data[at + 12] >> 4) * 4
            if header < 20 or (header > length and not packet.marks):
                return MALFORMED
            packet.src_port, packet.dst_port = self.u16(at), self.u16(at + 2)
            packet.seq, packet.ack = self.u32(at + 4), self.u32(at + 8)
            packet.flags = self.data[at + 13]
            packet.window = self.u16(at + 14)
        elif packet.proto in (TCP, UDP):
            if seen < 4 or (packet.proto == TCP and not packet.marks) or length < 8:
                return MALFORMED
            header = 8  # or a TCP header cut across tiny fragments, of which the ports are here
            packet.src_port, packet.dst_port = self.u16(at), self.u16(at + 2)
            packet.seq = self.u32(at + 8) if seen >= 12 else 0
        elif packet.proto in (ICMP, ICMP6):
            if seen < 2:
                return MALFORMED
            header = 8
            packet.flags, packet.window = self.data[at], self.data[at + 1]
            packet.seq = self.u16(at + 6) if seen >= 8 else 0
        packet.header_bytes = header
        packet.payload_bytes = max(length - header, 0)
        return DECODED
