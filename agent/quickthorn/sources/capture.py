"""Streams a pcap or pcapng file, plain or gzipped, in bounded memory."""

import gzip
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from typing import Self

import numpy as np

from quickthorn.errors import InputError
from quickthorn.meter.decode import LINK_TYPES, Decoder
from quickthorn.meter.records import PACKET, Packets
from quickthorn.sources.capture_formats import DamagedError, PcapWalker, Walker, walker_for
from quickthorn.sources.counts import FrameCounts
from quickthorn.text import counted, printable

log = logging.getLogger(__name__)

BUFFER_BYTES = 1 << 18
STDIN = 0
GZIP_FIRST_BYTE = b"\x1f"


class Capture:
    """Iterating yields PACKET arrays, each valid until the next. `-` is standard input.

    A file that is cut off or damaged part-way gives the packets before that point, and a warning.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        piped = str(path) == "-"
        self.name = "standard input" if piped else printable(str(path))
        self._buffer = bytearray(BUFFER_BYTES)
        self._decoder = Decoder(self._buffer)
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(open(STDIN if piped else path, "rb", closefd=not piped))
            except OSError as error:
                raise InputError(f"cannot read {self.name}: {error.strerror}") from None
            self._size_bytes = os.fstat(self._file.fileno()).st_size if self._file.seekable() else 0
            self._stream: BufferedIOBase = self._file
            if self._file.peek(1).startswith(GZIP_FIRST_BYTE):
                self._stream = stack.enter_context(gzip.GzipFile(fileobj=self._file))
            self._walker = self._read_magic()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def counts(self) -> FrameCounts:
        decoder = self._decoder
        return FrameCounts(decoder.frames + self._walker.skipped, decoder.ip_packets, decoder.malformed)

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, or None for a pipe."""
        return self._file.tell() / self._size_bytes if self._size_bytes else None

    def __iter__(self) -> Iterator[Packets]:
        try:
            yield from self._batches()
        except EOFError:
            self._stopped("is cut off")
        except (DamagedError, gzip.BadGzipFile, zlib.error) as error:
            self._stopped(f"is damaged ({error})")
        self._check_link_types()
        if self._walker.skipped:
            log.warning("%s: skipped %d packets of link types that cannot be read", self.name, self._walker.skipped)
        if len(packets := self._decoder.take()):
            yield packets

    def _read_magic(self) -> Walker:
        try:
            magic = self._stream.read(4)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            magic = b"?"
        if not magic:
            raise InputError(f"{self.name} is empty: give a pcap or pcapng capture")
        walker = walker_for(magic, self._decoder)
        if walker is None:
            raise InputError(f"{self.name} is not a capture: give a pcap or pcapng file, plain or gzipped")
        self._buffer[:4] = magic
        return walker

    def _batches(self) -> Iterator[Packets]:
        at, end = 0, 4
        while True:
            at = self._walker.walk(self._buffer, at, end)
            needed_bytes = self._walker.needed_bytes
            if self._walker.skipped and isinstance(self._walker, PcapWalker) and not self._decoder.frames:
                return  # its one link type is unreadable
            # A pipe may fall silent at any time, so what it gave is handed on before the next read.
            if (not needed_bytes or not self._size_bytes) and len(packets := self._decoder.take()):
                yield packets
            if needed_bytes:
                at, end = 0, self._refill(self._buffer[at:end], needed_bytes)
                if not end:
                    return

    def _refill(self, rest: bytearray, needed_bytes: int) -> int:
        """Start the buffer with the rest of the last one, and read until it has what is needed. Returns its fill."""
        if needed_bytes > len(self._buffer):
            self._buffer = bytearray(needed_bytes)
        end = len(rest)
        self._buffer[:end] = rest
        while end < needed_bytes and (read_bytes := self._stream.readinto1(memoryview(self._buffer)[end:])):
            end += read_bytes
        if 0 < end < needed_bytes:
            raise EOFError
        return end

    def _check_link_types(self) -> None:
        link_types = self._walker.link_types
        if link_types and link_types.isdisjoint(LINK_TYPES):
            raise InputError(
                f"{self.name} has link type {min(link_types)}, which Quickthorn cannot read: "
                "capture on an Ethernet, PPP, raw IP, loopback or `any` interface"
            )

    def _stopped(self, reason: str) -> None:
        if not self._walker.link_types:
            raise InputError(f"{self.name} {reason} before its first packet: copy or capture it again")
        log.warning("%s %s after %s; reading stopped there", self.name, reason, counted(self.counts.frames, "packet"))


def read_packets(path: str | os.PathLike[str]) -> Packets:
    """A whole capture as one array, for the workstation."""
    with Capture(path) as capture:
        return np.concatenate([np.empty(0, PACKET), *(packets.copy() for packets in capture)], dtype=PACKET)
