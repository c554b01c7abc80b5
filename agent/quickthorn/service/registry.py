"""Every source and plug-in. Each is imported only by a run that wants it."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from quickthorn.config.schema import Config
from quickthorn.service.options import Options

Wanted = Callable[[Options, Config], object]
"""True if the run wants this part. A reload opens a plug-in anew when the value has changed."""

SOURCES: dict[str, Wanted] = {
    # each a function of (options, config) that gives a Source, or a list of them
    "service.packet_sources:open_capture": lambda options, _: options.capture is not None,
    "service.packet_sources:open_interfaces": lambda options, config: options.captured_interfaces(config),
    "weblog.source:open_access_log": lambda options, _: options.log is not None,
    "ipfix.source:open_collector": lambda options, _: options.ipfix is not None,
}

PLUGINS: dict[str, Wanted] = {
    # each a Plugin, whose constructor takes the Agent; they are closed from the last to the first
    "outputs.telemetry:TelemetryPublisher": lambda _, config: bool(config.mqtt.url),
    "outputs.home_assistant:HomeAssistant": lambda options, config: options.live and config.home_assistant,
    "outputs.eve:EveLog": lambda _, config: config.eve_log,
    "outputs.prometheus:Prometheus": lambda options, config: options.live and config.prometheus,
    "fleet.updates:Updates": lambda options, config: options.live and config.updates is not None,
    "response.blocker:Blocker": lambda options, config: options.live and config.blocking is not None,
    "sdn.edge:Edge": lambda options, config: options.live and config.edge,
    "recording:Recording": lambda options, _: options.record,
}


def load(name: str) -> Any:
    return resolve_name(f"quickthorn.{name}")
