"""One run's engine with all that surrounds it. The loops drive it, and plug-ins work through it."""

import logging
import socket
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from quickthorn.alert import Alert
from quickthorn.batch import Batch
from quickthorn.config.schema import Config
from quickthorn.cost.meter import CostMeter
from quickthorn.engine import Engine
from quickthorn.errors import InputError
from quickthorn.meter.records import Packets
from quickthorn.model import BENIGN, Model, load_models
from quickthorn.outputs.stdout import Printer
from quickthorn.service.identity import claim_state_dir, default_state_dir, gateway_name
from quickthorn.service.options import Options
from quickthorn.service.parts import Source, Telemetry
from quickthorn.service.plugins import Plugins
from quickthorn.service.registry import SOURCES, load
from quickthorn.service.survey import Survey, check_kinds
from quickthorn.service.threads import Bell, guarded
from quickthorn.site import Site
from quickthorn.text import printable

if TYPE_CHECKING:
    from quickthorn.outputs.connection import Connection, Message
    from quickthorn.outputs.publisher import Publisher

log = logging.getLogger(__name__)

MAX_PENDING_MESSAGES = 1000
MAX_PENDING_BYTES = 32_000_000
LISTED_INCIDENTS = 5


def configured_models(options: Options, config: Config) -> list[Model]:
    bundles = options.models or config.models or _suitable_bundles(options, config)
    return [model for bundle in dict.fromkeys(bundles) for model in load_models(bundle)]


def _suitable_bundles(options: Options, config: Config) -> list[str]:
    for_packets = "packet" if config.edge and options.live else "default"
    if not options.ipfix:
        return [for_packets]
    return [for_packets, "records"] if options.captured_interfaces(config) else ["records"]


class Agent:
    """Only `call_soon` may be used from another thread than the run loop's. `cleanup` closes all that it opens."""

    def __init__(self, options: Options, config: Config, cleanup: ExitStack) -> None:
        self.options, self.config, self.live = options, config, options.live
        self.gateway = gateway_name(config)
        self.open_incidents: dict[str, Alert] = {}
        """The latest message of each."""
        self.bell = Bell()
        self._pending: deque[tuple[Callable[[], object], int]] = deque()
        self._cost = CostMeter()
        self.sources = self._open_sources(cleanup)
        self.models = self._configured_models = configured_models(options, config)
        self._swapped = False
        self._start_engine()
        folder = options.state_dir or (
            default_state_dir() if self.live and (config.mqtt.url or options.ipfix) else None
        )
        self.state_dir = claim_state_dir(folder, cleanup) if folder else None
        if self.state_dir:
            for source in self.sources:
                source.keep_state(self.state_dir)
        self._printer = Printer(self.live)
        cleanup.callback(self._printer.close)
        self.publisher = self._open_publisher(cleanup)
        self.connection: Connection | None = self.publisher.connection if self.publisher else None
        self.plugins = Plugins(self)
        cleanup.callback(self.plugins.close)
        self.plugins.open()
        self._check_kinds()
        if self.publisher:
            self.publisher.connection.on_connect.append(partial(self.call_soon, self._on_connect))
            self.publisher.start()

    @property
    def connected(self) -> bool:
        return self.connection is not None and self.connection.connected

    def announce(self) -> None:
        log.info("%s %s with %s", "Watching" if self.live else "Reading", self._source_names(), self._model_names())

    def topic(self, leaf: str) -> str:
        return self.config.mqtt.topic(self.gateway, leaf)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> bool:
        """False if it was not taken. Nothing is queued while offline, so send state again in `on_connect`."""
        return self.connection is not None and self.connection.publish(topic, payload, retain=retain)

    def subscribe(self, topic_filter: str, callback: "Callable[[Message], None]") -> None:
        """The callback runs on the loop's thread. One made in a plug-in's constructor ends with that plug-in."""
        owner = self.plugins.opening
        owner.append(callback)

        def deliver(message: "Message") -> None:
            if not owner:
                return
            size_bytes = len(message.payload)
            queued = tuple(self._pending)
            if len(queued) >= MAX_PENDING_MESSAGES or sum(size for _, size in queued) + size_bytes > MAX_PENDING_BYTES:
                raise InputError(f"messages to {topic_filter} are too many or too large, so some are dropped")
            self._pending.append((partial(callback, message), size_bytes))
            self.bell.ring()

        if self.connection:
            self.connection.subscribe(topic_filter, deliver)

    def call_soon(self, function: Callable[[], object]) -> None:
        self._pending.append((function, 0))
        self.bell.ring()

    def run_pending(self) -> None:
        for _ in range(len(self._pending)):
            guarded(self._pending.popleft()[0])

    def decide(self, item: Packets | Batch, *, exported: bool = False) -> list[Alert]:
        return self.engine.feed(item, exported=exported) if isinstance(item, np.ndarray) else self.engine.score(item)

    def emit(self, alerts: Sequence[Alert]) -> None:
        """An alert is printed only once it is in the outbox, so one that was printed will reach the broker."""
        if not alerts:
            return
        for alert in alerts:
            if alert.status == "closed":
                self.open_incidents.pop(alert.incident, None)
            else:
                self.open_incidents[alert.incident] = alert
        if self.publisher:
            self.publisher.send(alerts, self._printer.print)
        else:
            self._printer.print(alerts)
        for plugin in self.plugins:
            guarded(plugin.on_alerts, alerts)

    def swap_models(self, models: Sequence[Model] | None) -> None:
        """Run these until told otherwise, reloads included; None returns to the configured ones.

        If they are refused, it raises InputError and nothing changes.
        """
        self._apply(list(models or self._configured_models), self.site)
        self._swapped = models is not None

    def reconfigure(self, config: Config, models: list[Model]) -> None:
        """If it is refused, it raises the reason, and all is as before."""
        before = self.config, self._configured_models
        try:
            self._adopt(config, models)
        except Exception:
            self._adopt(*before)
            raise
        self._check_kinds()
        log.info("Reloaded; the models are %s", self._model_names())

    def refresh_site(self) -> None:
        if (site := self._survey_site(self.config)) != self.site:
            self._apply(self.models, site)

    def counts(self) -> Counter[str]:
        counts = Counter({"packets": 0, "ip_packets": 0, "dropped_packets": 0})
        for source in self.sources:
            counts.update(source.counts())
        return counts

    def telemetry(self, *, whole_run: bool = False) -> Telemetry:
        counts = self.counts()
        newest = list(self.open_incidents.values())[-LISTED_INCIDENTS:]
        fields: Telemetry = {
            "schema": 1,
            "gateway": self.gateway,
            "time": datetime.now(UTC).isoformat(timespec="microseconds"),
            "replay": not self.live,
            "models": [model.label for model in self.models],
            "blind": [source.name for source in self.sources if source.blind],
            **self._cost.sample(counts["packets"], whole_run=whole_run or not self.live),
            **msgspec.structs.asdict(self.engine.stats()),
            **counts,
            "open": [
                {name: getattr(alert, name) for name in ("incident", "kind", "severity", "started", "summary")}
                for alert in reversed(newest)
            ],
            "stdout_dropped": self._printer.dropped,
        }
        if self.publisher:
            fields |= {"mqtt_connected": self.connected} | self.publisher.courier.counts()
        for plugin in self.plugins:
            fields |= guarded(plugin.telemetry) or {}
        return fields

    def _open_sources(self, cleanup: ExitStack) -> list[Source]:
        sources: list[Source] = []
        for name, wanted in SOURCES.items():
            if wanted(self.options, self.config):
                opened = load(name)(self.options, self.config)
                for source in [opened] if isinstance(opened, Source) else opened:
                    cleanup.callback(source.close)
                    sources.append(source)
        if not sources:
            names = ", ".join(name for _, name in socket.if_nameindex())
            raise InputError(f"nothing to watch: give -r CAPTURE, or -i or `interfaces` in the config (one of {names})")
        return sources

    def _start_engine(self) -> None:
        interfaces = self.options.captured_interfaces(self.config)
        self._survey = Survey(self.gateway, interfaces)
        self.site = self._survey.site(self.config)
        self._check_sources_are_read(self.models)
        self.engine = Engine(
            self.models,
            self.site,
            live=self.live,
            interfaces=len(socket.if_nameindex()) + 1 if "any" in interfaces else max(len(interfaces), 1),
            supplies=tuple(dict.fromkeys(kind for source in self.sources for kind in source.supplies)),
            beside_exports=bool(interfaces) and any(source.exported for source in self.sources),
        )

    def _open_publisher(self, cleanup: ExitStack) -> "Publisher | None":
        if self.config.mqtt.url is None:
            return None
        from quickthorn.outputs.publisher import LivePublisher, ReplayPublisher

        publisher = (LivePublisher if self.live else ReplayPublisher)(self.config.mqtt, self.gateway, self.state_dir)
        cleanup.callback(publisher.close)
        return publisher

    def _on_connect(self) -> None:
        if self.live:
            guarded(self.refresh_site)
        for plugin in self.plugins:
            guarded(plugin.on_connect)

    def _survey_site(self, config: Config) -> Site:
        return self._survey.site(config, self.connection.endpoints if self.connection else None)

    def _adopt(self, config: Config, models: list[Model]) -> None:
        self._apply(self.models if self._swapped else models, self._survey_site(config))
        self.config, self._configured_models = config, models
        self.plugins.reload()

    def _apply(self, models: list[Model], site: Site) -> None:
        self._check_sources_are_read(models)
        self.engine.reconfigure(models, site)
        self.models, self.site = models, site

    def _check_sources_are_read(self, models: Sequence[Model]) -> None:
        for source in self.sources:
            if not any(model.spec.input in source.supplies for model in models):
                raise InputError(f"no model reads {source.name}: {source.remedy}")

    def _check_kinds(self) -> None:
        check_kinds(self.config, [name for model in self.models for name in model.spec.classes if name != BENIGN])

    def _source_names(self) -> str:
        return printable(", ".join(source.name for source in self.sources))

    def _model_names(self) -> str:
        return printable(", ".join(model.label for model in self.models))
