"""The collector's socket, as a source of the run loop."""

import logging
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from logging import INFO, WARNING
from pathlib import Path

from quickthorn.config.schema import Config
from quickthorn.config.values import parse_endpoint
from quickthorn.errors import InputError
from quickthorn.ipfix.collector import Collector
from quickthorn.ipfix.settings import IpfixConfig
from quickthorn.ipfix.store import TemplateStore
from quickthorn.ipfix.timeline import SECOND
from quickthorn.meter.records import Packets
from quickthorn.service.options import Options
from quickthorn.service.parts import Source
from quickthorn.service.threads import guarded

log = logging.getLogger(__name__)

DATAGRAMS_PER_READ = 512
RECEIVE_BUFFER_BYTES = 8 << 20
SO_RCVBUFFORCE, SO_MEMINFO = 33, 55
SAVE_EVERY_S = 10
NEWS = {
    "flow_records": (INFO, "The first flow records have come, from %s"),
    "refused_datagrams": (WARNING, "Passing over datagrams from %s, which is not in ipfix.exporters"),
    "malformed_datagrams": (WARNING, "A datagram from %s is not sound IPFIX, NetFlow v9 or NetFlow v5"),
    "sets_without_template": (WARNING, "%s sends records before their template: they are read once it sends that"),
}
"""Each is said once, and counted from then on."""


def open_collector(options: Options, config: Config) -> Source:
    return IpfixSource(options.ipfix or "", config.ipfix)


def bound_socket(endpoint: str, kind: socket.SocketKind) -> socket.socket:
    """A socket that does not block, or an InputError."""
    try:
        family, _, _, _, address = socket.getaddrinfo(*parse_endpoint(endpoint), type=kind)[0]
        if kind == socket.SOCK_STREAM:
            bound = socket.create_server(address, family=family)
        else:
            bound = socket.socket(family, kind)
            bound.bind(address)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {endpoint}: {getattr(error, 'strerror', error)}") from None
    bound.setblocking(False)
    return bound


class IpfixSource(Source):
    supplies = ("host",)
    exported = True

    def __init__(self, endpoint: str, settings: IpfixConfig) -> None:
        self._socket = bound_socket(endpoint, socket.SOCK_DGRAM)
        host, port, *_ = self._socket.getsockname()
        self.name = f"flow exports to [{host}]:{port}" if ":" in host else f"flow exports to {host}:{port}"
        for option in (socket.SO_RCVBUF, SO_RCVBUFFORCE):  # the second passes the system's limit, if we may
            with suppress(PermissionError):
                self._socket.setsockopt(socket.SOL_SOCKET, option, RECEIVE_BUFFER_BYTES)
        self._settings = settings
        self._collector = Collector()
        self._store: TemplateStore | None = None
        self._buffer = memoryview(bytearray(1 << 16))
        self._is_allowed = lru_cache(1024)(self._check_exporter)
        self._unsaid = dict(NEWS)
        self._played_s = self._save_at_s = 0

    def keep_state(self, folder: Path) -> None:
        self._store = TemplateStore(folder, self._collector.decoder)

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self) -> Iterator[Packets]:
        """Windows close by the second, so the records wait for that and are converted many at a time."""
        decoder = self._collector.decoder
        for _ in range(DATAGRAMS_PER_READ):
            try:
                size, (sender, port, *_) = self._socket.recvfrom_into(self._buffer)
            except BlockingIOError:
                break
            if self._is_allowed(sender):
                decoder.receive(self._buffer[:size], (sender, port), time.monotonic_ns())
            else:
                decoder.counts["refused_datagrams"] += 1
            for count in [count for count in self._unsaid if decoder.counts.get(count)]:
                log.log(*self._unsaid.pop(count), sender)
            if decoder.full:
                yield from _on_wall_clock(self._collector.play(time.monotonic_ns()))
        if (second := int(time.time())) != self._played_s:
            self._played_s = second
            yield from _on_wall_clock(self._collector.play(time.monotonic_ns()))
            self._save()

    def finish(self) -> Iterator[Packets]:
        return _on_wall_clock(self._collector.finish(time.monotonic_ns()))

    def counts(self) -> Mapping[str, int]:
        dropped = memoryview(self._socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36)).cast("I")[8]
        return {"flow_records": 0, **self._collector.decoder.counts, "dropped_datagrams": dropped}

    def close(self) -> None:
        self._socket.close()
        if self._store:
            guarded(self._store.save)

    def _save(self) -> None:
        now_s = time.monotonic_ns() // SECOND
        if self._store and self._collector.decoder.templates and now_s >= self._save_at_s:
            self._save_at_s = now_s + SAVE_EVERY_S
            guarded(self._store.save)

    def _check_exporter(self, sender: str) -> bool:
        address = ip_address(sender.partition("%")[0])
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self._settings.exporters)


def _on_wall_clock(arrays: Iterator[Packets]) -> Iterator[Packets]:
    """The collector runs on the monotonic clock, so that setting the wall clock does not disturb it."""
    for packets in arrays:
        packets["time_ns"] += time.time_ns() - time.monotonic_ns()
        yield packets
