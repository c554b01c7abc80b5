"""Live capture through a TPACKET_V3 ring, which the kernel fills without a system call per packet."""

import ctypes
import mmap
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack

from quickthorn.errors import InputError
from quickthorn.meter.decode import Decoder
from quickthorn.meter.records import Packets
from quickthorn.sources.counts import FrameCounts
from quickthorn.sources.ring_blocks import EVERY_LINK, walk_block

BLOCK_TIMEOUT_S = 0.1
"""How long a packet may wait in a part-filled block. The kernel's default, 8 ms, would use up the ring on a lull."""
BLOCK_BYTES = 1 << 17  # holds fewer frames than a decoder's batch, and is whole pages whatever their size
BLOCKS = 32
SNAP_BYTES = 128
ANY = "any"

SOL_PACKET, PACKET_ADD_MEMBERSHIP, PACKET_RX_RING, PACKET_STATISTICS, PACKET_VERSION = 263, 1, 5, 6, 10
TPACKET_V3, PACKET_MR_PROMISC, SO_ATTACH_FILTER, ETH_P_ALL, BPF_RET_K = 2, 1, 26, 3, 6
STATUS_OFFSET, STATUS_KERNEL, STATUS_USER = 8, 0, 1


class Ring:
    """One interface, in promiscuous mode; or `any`, which is every interface as it stands."""

    def __init__(self, interface: str, link: int = 0) -> None:
        index = 0 if interface == ANY else _index_of(interface)
        self._link = EVERY_LINK if interface == ANY else link
        self._next_block = 0
        self._dropped = 0
        with ExitStack() as stack:
            try:
                # With protocol 0 it hears nothing until it is bound, so no other interface's packets slip in.
                self._socket = stack.enter_context(
                    socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0 if index else socket.htons(ETH_P_ALL))
                )
            except PermissionError:
                raise InputError(
                    f"no permission to capture on {interface}: run as root, or with the CAP_NET_RAW capability"
                ) from None
            self._limit_length()
            self._memory = stack.enter_context(self._map_ring())
            if index:
                self._socket.bind((interface, ETH_P_ALL))
                membership = struct.pack("iHH8x", index, PACKET_MR_PROMISC, 0)
                self._socket.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, membership)
            self._decoder = Decoder(self._memory)
            self._resources = stack.pop_all()

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def counts(self) -> FrameCounts:
        if self._socket.fileno() >= 0:
            self._collect_drops()
        return FrameCounts(self._decoder.frames, self._decoder.ip_packets, self._decoder.malformed, self._dropped)

    def read(self) -> Iterator[Packets]:
        """The blocks that are ready, one turn of the ring at most. Raises OSError once the link has gone down."""
        for _ in range(BLOCKS):
            block = self._next_block * BLOCK_BYTES
            if not self._memory[block + STATUS_OFFSET] & STATUS_USER:
                break
            walk_block(self._decoder, block, self._link)
            struct.pack_into("I", self._memory, block + STATUS_OFFSET, STATUS_KERNEL)
            self._next_block = (self._next_block + 1) % BLOCKS
            if len(packets := self._decoder.take()):
                yield packets
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._collect_drops()
        self._decoder.use(b"")
        self._resources.close()

    def _collect_drops(self) -> None:
        """The kernel starts its count again at each reading."""
        self._dropped += struct.unpack("III", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 12))[1]

    def _limit_length(self) -> None:
        program = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RET_K, 0, 0, SNAP_BYTES))
        self._socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(program)))

    def _map_ring(self) -> mmap.mmap:
        frame_bytes = 2048  # version 3 packs frames tightly, but the kernel still checks this
        frames = BLOCKS * BLOCK_BYTES // frame_bytes
        request = struct.pack("7I", BLOCK_BYTES, BLOCKS, frame_bytes, frames, round(BLOCK_TIMEOUT_S * 1000), 0, 0)
        self._socket.setsockopt(SOL_PACKET, PACKET_VERSION, TPACKET_V3)
        self._socket.setsockopt(SOL_PACKET, PACKET_RX_RING, request)
        return mmap.mmap(self._socket.fileno(), BLOCKS * BLOCK_BYTES)


def _index_of(interface: str) -> int:
    try:
        return socket.if_nametoindex(interface)
    except (OSError, ValueError):
        names = ", ".join(name for _, name in socket.if_nameindex())
        raise InputError(f"there is no interface {interface!r}: choose one of {names}") from None
