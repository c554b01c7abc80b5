# cython: boundscheck=True, initializedcheck=False
"""Exported flows as text. A flood has as many flows as packets, so this too is per-packet code."""

from functools import lru_cache
from typing import Any

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import NS_PER_S, FlowArray, FlowPtr, TextArray, is_ipv4
from numpy.typing import NDArray

from quickthorn.meter.records import address_text

CSV_HEADER = (
    b"start,end,src_ip,dest_ip,src_port,dest_port,proto,packets,bytes,"
    b"src_packets,src_bytes,dest_packets,dest_bytes,src_tcp_flags,dest_tcp_flags\n"
)
LINE_BYTES = 320


@lru_cache(maxsize=4096)
def _ipv6(hi: int, lo: int) -> bytes:
    return address_text(hi, lo).encode()


@cython.final
@cython.cclass
class Lines:
    text: TextArray
    length: cython.Py_ssize_t
    day: cython.longlong
    date: bytes

    def __init__(self, lines: int) -> None:
        self.text = np.empty(lines * LINE_BYTES + 1, np.uint8)
        self.length = 0
        self.day = -1

    def value(self) -> bytes:
        return np.asarray(self.text)[: self.length].tobytes()

    @cython.cfunc
    def flow(self, flow: FlowPtr) -> cython.int:
        self.time(flow.first_ns)
        self.time(flow.last_ns)
        self.address(flow.src_hi, flow.src_lo, ord(","))
        self.address(flow.dst_hi, flow.dst_lo, ord(","))
        self.number(flow.src_port, 1, ord(","))
        self.number(flow.dst_port, 1, ord(","))
        self.number(flow.proto, 1, ord(","))
        self.number(cython.cast(cython.ulonglong, flow.sent_packets) + flow.back_packets, 1, ord(","))
        self.number(flow.sent_bytes + flow.back_bytes, 1, ord(","))
        self.number(flow.sent_packets, 1, ord(","))
        self.number(flow.sent_bytes, 1, ord(","))
        self.number(flow.back_packets, 1, ord(","))
        self.number(flow.back_bytes, 1, ord(","))
        self.number(flow.sent_flags, 1, ord(","))
        return self.number(flow.back_flags, 1, ord("\n"))

    @cython.cfunc
    def time(self, time_ns: cython.longlong) -> cython.int:
        """ISO 8601 in UTC, to the microsecond."""
        seconds: cython.longlong = time_ns // NS_PER_S
        if seconds // 86400 != self.day:
            self.day = seconds // 86400
            self.date = str(np.datetime64(self.day, "D")).encode()
        self.word(self.date, ord("T"))
        self.number(seconds // 3600 % 24, 2, ord(":"))
        self.number(seconds // 60 % 60, 2, ord(":"))
        self.number(seconds % 60, 2, ord("."))
        self.number(time_ns % NS_PER_S // 1000, 6, ord("Z"))
        return self.word(b"", ord(","))

    @cython.cfunc
    def address(self, hi: cython.ulonglong, lo: cython.ulonglong, ending: cython.int) -> cython.int:
        if not is_ipv4(hi, lo):
            return self.word(_ipv6(hi, lo), ending)
        self.number(lo >> 24 & 255, 1, ord("."))
        self.number(lo >> 16 & 255, 1, ord("."))
        self.number(lo >> 8 & 255, 1, ord("."))
        return self.number(lo & 255, 1, ending)

    @cython.cfunc
    def word(self, word: bytes, ending: cython.int) -> cython.int:
        letter: cython.uchar
        for letter in word:
            self.text[self.length] = letter
            self.length += 1
        self.text[self.length] = ending
        self.length += 1
        return 0

    @cython.cfunc
    @cython.inline
    def number(self, value: cython.ulonglong, least_digits: cython.int, ending: cython.int) -> cython.int:
        digits: cython.int = 1
        rest: cython.ulonglong = value // 10
        while rest:
            digits += 1
            rest //= 10
        end: cython.Py_ssize_t = self.length + max(digits, least_digits)
        at: cython.Py_ssize_t
        for at in range(end - 1, self.length - 1, -1):
            self.text[at] = ord("0") + value % 10
            value //= 10
        self.text[end] = ending
        self.length = end + 1
        return 0


def csv_lines(flows: Any) -> bytes:
    view: FlowArray = flows
    lines: Lines = Lines(len(view))
    index: cython.Py_ssize_t
    for index in range(len(view)):
        lines.flow(cython.address(view[index]))
    return lines.value()


def address_column(flows: Any, of_source: cython.bint) -> NDArray[np.object_]:
    view: FlowArray = flows
    lines: Lines = Lines(len(view) // 8 + 1)  # an address takes an eighth of a line at most
    index: cython.Py_ssize_t
    for index in range(len(view)):
        flow: FlowPtr = cython.address(view[index])
        lines.address(flow.src_hi if of_source else flow.dst_hi, flow.src_lo if of_source else flow.dst_lo, ord(" "))
    return np.array(lines.value().decode().split(), object)
