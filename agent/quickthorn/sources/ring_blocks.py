# cython: boundscheck=True, initializedcheck=False
"""Walks one block of a TPACKET_V3 ring. The layouts are those of <linux/if_packet.h>, on a little-endian CPU."""

import cython
from cython.cimports.quickthorn.meter.decode import Decoder
from cython.cimports.quickthorn.meter.records import NS_PER_S

ETHERNET = cython.declare(cython.int, 1)
RAW_IP = cython.declare(cython.int, 101)
ARPHRD_ETHER = cython.declare(cython.int, 1)
ARPHRD_LOOPBACK = cython.declare(cython.int, 772)
PACKET_OUTGOING = cython.declare(cython.int, 4)
EVERY_LINK = -1


@cython.cfunc
@cython.inline
def _u16(decoder: Decoder, at: cython.Py_ssize_t) -> cython.int:
    value: cython.int = decoder.data[at] | decoder.data[at + 1] << 8
    return value


@cython.cfunc
@cython.inline
def _u32(decoder: Decoder, at: cython.Py_ssize_t) -> cython.longlong:
    return _u16(decoder, at) | cython.cast(cython.longlong, _u16(decoder, at + 2)) << 16


def walk_block(decoder: Decoder, block: cython.Py_ssize_t, link: cython.int) -> None:
    """Decode the frames of the block at this offset. With EVERY_LINK, each is marked with its own interface."""
    at: cython.Py_ssize_t = block + _u32(decoder, block + 16)  # offset_to_first_pkt
    _: cython.longlong
    for _ in range(_u32(decoder, block + 12)):  # num_pkts
        address: cython.Py_ssize_t = at + 48  # the sockaddr_ll behind the tpacket3_hdr
        hardware: cython.int = _u16(decoder, address + 8)
        outgoing: cython.bint = decoder.data[address + 10] == PACKET_OUTGOING
        if not (hardware == ARPHRD_LOOPBACK and outgoing):  # loopback shows each packet leaving and arriving
            ethernet: cython.bint = hardware in (ARPHRD_ETHER, ARPHRD_LOOPBACK)
            frame: cython.Py_ssize_t = _u16(decoder, at + 24)  # tp_mac
            skipped: cython.Py_ssize_t = 0 if ethernet else _u16(decoder, at + 26) - frame  # up to tp_net
            decoder.frame(
                at + frame + skipped,
                _u32(decoder, at + 12) - skipped,  # tp_snaplen
                _u32(decoder, at + 16) - skipped,  # tp_len
                ETHERNET if ethernet else RAW_IP,
                _u32(decoder, at + 4) * NS_PER_S + _u32(decoder, at + 8),
                link if link >= 0 else decoder.data[address + 4] << 1 | outgoing,
            )
        at += _u32(decoder, at)  # tp_next_offset
