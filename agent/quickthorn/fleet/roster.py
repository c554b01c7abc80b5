"""What the messages on a broker say of each gateway. Anyone who may publish can forge them, so they are only shown."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from quickthorn.config.mqtt import MqttConfig
from quickthorn.fleet.protocol import REPORT_LEAF, Report, fleet_filter, gateway_in
from quickthorn.outputs.connection import Connection, Message

MAX_GATEWAYS = 10_000
MAX_NAME = 128
MAX_MESSAGE_BYTES = 32_768

Count = Annotated[int, Meta(ge=0, lt=1 << 62)]


class OpenIncident(Struct, frozen=True):
    kind: str
    severity: str
    started: str
    summary: str


class Vitals(Struct, frozen=True):
    """The part of a gateway's telemetry that is shown."""

    models: tuple[str, ...]
    replay: bool = False
    cpu_percent: float | None = None
    rss_bytes: Count | None = None
    temperature_c: float | None = None
    packets_per_s: float | None = None
    dropped_packets: Count = 0
    blind: tuple[str, ...] = ()
    blocks: Count = 0
    blocks_dry_run: bool = False
    open_incidents: Count = 0
    open: tuple[OpenIncident, ...] = ()


class Gateway(Struct, frozen=True):
    name: str
    status: Literal["online", "offline"] | None = None
    telemetry: Vitals | None = None
    update: Report | None = None
    heard_s: float = 0.0
    """When its telemetry last came, by the roster's clock."""

    @property
    def online(self) -> bool:
        """A broker that retains nothing gives no status, and then telemetry must do."""
        return self.status == "online" or (self.status is None and self.telemetry is not None)


class Roster:
    """Written on the connection's thread, and read on any."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.changed = threading.Event()
        self.overflowed = False
        self._clock = clock
        self._gateways: dict[str, Gateway] = {}

    def gateways(self) -> dict[str, Gateway]:
        return self._gateways.copy()

    def listen(self, connection: Connection, mqtt: MqttConfig, leaf: str) -> None:
        topic_filter = fleet_filter(mqtt, leaf)

        def hear(message: Message) -> None:
            self.note(gateway_in(message.topic, topic_filter), leaf, message.payload)

        connection.subscribe(topic_filter, hear)

    def note(self, name: str, leaf: str, payload: bytes) -> None:
        """A message that makes no sense is passed over."""
        if name not in self._gateways and len(self._gateways) >= MAX_GATEWAYS:
            self.overflowed = True
        elif leaf == "status" and not payload:  # its owner has cleared the retained status of a retired gateway
            self._gateways.pop(name, None)
        elif len(name) <= MAX_NAME and len(payload) <= MAX_MESSAGE_BYTES:
            with suppress(ValueError, RecursionError):
                if news := self._news(leaf, payload):
                    self._gateways[name] = msgspec.structs.replace(self._gateways.get(name, Gateway(name)), **news)
        self.changed.set()

    def _news(self, leaf: str, payload: bytes) -> dict[str, object]:
        if leaf == "status":
            return {"status": payload.decode()} if payload in (b"online", b"offline") else {}
        if leaf == REPORT_LEAF:
            return {"update": msgspec.json.decode(payload, type=Report)}
        vitals = msgspec.json.decode(payload, type=Vitals)
        return {} if vitals.replay else {"telemetry": vitals, "heard_s": self._clock()}
