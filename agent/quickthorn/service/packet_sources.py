"""Capture files and network interfaces as sources of the run loop."""

import fcntl
import logging
import socket
import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from quickthorn.config.schema import Config
from quickthorn.engine import PACKET_INPUTS
from quickthorn.errors import InputError
from quickthorn.meter.records import Packets
from quickthorn.service.options import Options
from quickthorn.service.parts import Source
from quickthorn.sources.capture import Capture
from quickthorn.sources.counts import FrameCounts
from quickthorn.sources.ring import ANY, BLOCK_TIMEOUT_S, Ring

log = logging.getLogger(__name__)

SIOCGIFFLAGS, IFF_UP, IFF_RUNNING = 0x8913, 0x1, 0x40


def open_capture(options: Options, _: Config) -> Source:
    return CaptureSource(options.capture or "")


def open_interfaces(options: Options, config: Config) -> Iterator[Source]:
    return (InterfaceSource(name, link) for link, name in enumerate(options.captured_interfaces(config)))


def _named(counts: FrameCounts) -> dict[str, int]:
    return {
        "packets": counts.frames,
        "ip_packets": counts.ip_packets,
        "malformed_packets": counts.malformed,
        "dropped_packets": counts.dropped,
    }


class CaptureSource(Source):
    supplies = PACKET_INPUTS

    def __init__(self, path: str) -> None:
        self._capture = Capture(path)
        self.name = self._capture.name

    def read(self) -> Iterator[Packets]:
        return iter(self._capture)

    @property
    def progress(self) -> float | None:
        return self._capture.progress

    def counts(self) -> Mapping[str, int]:
        return _named(self._capture.counts)

    def close(self) -> None:
        self._capture.__exit__()


class InterfaceSource(Source):
    """Binds again by name when the interface goes down or away and comes back, and is blind meanwhile."""

    supplies = PACKET_INPUTS
    lag_s = 2 * BLOCK_TIMEOUT_S  # some kernels retire a block only at their timer's second expiry

    def __init__(self, name: str, link: int) -> None:
        self.name, self._link = name, link
        self._ring: Ring | None = Ring(name, link)
        self._earlier: Counter[str] = Counter()
        self._probe = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

    def fileno(self) -> int | None:
        return self._ring.fileno() if self._ring else None

    def read(self) -> Iterator[Packets]:
        flags = self._flags()
        if self._ring is None and flags & IFF_UP:
            with suppress(InputError, OSError):
                self._ring = Ring(self.name, self._link)
        if self._ring:
            try:
                yield from self._ring.read()
            except OSError:
                self._drop_ring()
        self._report(blind=self._ring is None or not flags & IFF_RUNNING)

    def counts(self) -> Mapping[str, int]:
        counts = self._earlier.copy()
        counts.update(_named(self._ring.counts) if self._ring else {})
        return counts

    def close(self) -> None:
        self._drop_ring()
        self._probe.close()

    def _drop_ring(self) -> None:
        if self._ring:
            self._earlier = Counter(self.counts())
            self._ring.close()
            self._ring = None

    def _flags(self) -> int:
        """A pulled cable gives the ring no error: it shows only here."""
        if self.name == ANY:
            return IFF_UP | IFF_RUNNING
        try:
            answer = fcntl.ioctl(self._probe, SIOCGIFFLAGS, struct.pack("16s24x", self.name.encode()))
        except OSError:
            return 0
        return int(struct.unpack_from("H", answer, 16)[0])

    def _report(self, blind: bool) -> None:
        if blind and not self.blind:
            log.warning("%s is down: blind until it is back", self.name)
        elif self.blind and not blind:
            log.info("%s is back", self.name)
        self.blind = blind
