"""The sockets of the switches that are connected. None of them can make the controller wait."""

import logging
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from quickthorn.ipfix.source import bound_socket
from quickthorn.sdn.rules import Rule
from quickthorn.sdn.settings import ControllerConfig
from quickthorn.sdn.switch import MAX_UNSENT_BYTES, ProtocolError, Switch

log = logging.getLogger(__name__)

MAX_SWITCHES = 32
PING_S, SILENCE_S = 10, 30


@dataclass
class _Link:
    switch: Switch
    heard_s: float
    pinged: bool = False


class Fabric:
    def __init__(self, settings: ControllerConfig) -> None:
        self._settings = settings
        self._listener = bound_socket(settings.openflow, socket.SOCK_STREAM)
        self._links: dict[socket.socket, _Link] = {}

    @property
    def switches(self) -> list[Switch]:
        return [link.switch for link in self._links.values() if link.switch.name]

    def to_read(self) -> list[socket.socket]:
        return [self._listener, *self._links]

    def to_write(self) -> list[socket.socket]:
        return [connection for connection, link in self._links.items() if link.switch.unsent]

    def receive(self, now_s: float) -> list[bytes]:
        """Take in what has come, and return the frames that switches passed up."""
        with suppress(OSError):
            self._welcome(self._listener.accept()[0], now_s)
        frames = []
        for connection, link in list(self._links.items()):
            try:
                frames += self._read(connection, link, now_s)
            except (OSError, ProtocolError) as error:
                self._drop(connection, error)
        return frames

    def hold(self, rules: Mapping[Rule, float], now_s: float) -> None:
        """Give every switch these rules, and send all that is waiting."""
        for switch in self.switches:
            switch.hold(rules, now_s)
        for connection in self.to_write():
            unsent = self._links[connection].switch.unsent
            try:
                with suppress(BlockingIOError):
                    del unsent[: connection.send(unsent)]
                if len(unsent) > MAX_UNSENT_BYTES:
                    raise ProtocolError("it does not read what it is sent")
            except (OSError, ProtocolError) as error:
                self._drop(connection, error)

    def close(self) -> None:
        """Take back every rule but the one that forwards."""
        self.hold({}, 0)
        for connection in self.to_read():
            connection.close()

    def _welcome(self, connection: socket.socket, now_s: float) -> None:
        if len(self._links) >= MAX_SWITCHES:
            connection.close()
            return
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._links[connection] = _Link(Switch(self._settings), now_s)

    def _read(self, connection: socket.socket, link: _Link, now_s: float) -> list[bytes]:
        try:
            data = connection.recv(1 << 14)
        except BlockingIOError:
            if now_s - link.heard_s > SILENCE_S:
                raise ProtocolError("it has fallen silent") from None
            if now_s - link.heard_s > PING_S and not link.pinged:
                link.pinged = True
                link.switch.ping()
            return []
        if not data:
            raise ProtocolError("it hung up")
        link.heard_s, link.pinged, was_known = now_s, False, link.switch.name
        frames = link.switch.receive(data)
        if link.switch.name and not was_known:
            log.info("Switch %s is connected", link.switch.name)
        return frames

    def _drop(self, connection: socket.socket, reason: Exception) -> None:
        log.warning("Lost switch %s: %s", self._links.pop(connection).switch.name or "in its handshake", reason)
        connection.close()
