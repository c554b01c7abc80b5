"""Makes the gateway a device in Home Assistant, through MQTT discovery."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from quickthorn import __version__
from quickthorn.alert import KINDS, Alert
from quickthorn.errors import InputError
from quickthorn.outputs.connection import Message
from quickthorn.service.agent import Agent
from quickthorn.service.parts import Plugin

EVENT_TYPES = (*KINDS, "test", "other")
EVENT_ATTRIBUTES = ("incident", "kind", "severity", "summary", "device", "src_ip", "dest_ip", "dest_port", "time")

_MEASURED = {"state_class": "measurement"}
_TOTAL = {"state_class": "total_increasing"}
_MEGABYTES = {"device_class": "data_size", "unit_of_measurement": "MB"}
_CELSIUS = {"device_class": "temperature", "unit_of_measurement": "°C"}
SENSORS: dict[str, tuple[str, str, dict[str, str]]] = {
    # telemetry field: name, the rest of its template, settings
    "open_incidents": ("Open incidents", "", _MEASURED),
    "cpu_percent": ("CPU", "", _MEASURED | {"unit_of_measurement": "%"}),
    "rss_bytes": ("Memory", " // 100000 / 10", _MEASURED | _MEGABYTES),
    "temperature_c": ("Temperature", "", _MEASURED | _CELSIUS),
    "packets_per_s": ("Packet rate", "", _MEASURED | {"unit_of_measurement": "packets/s"}),
    "dropped_packets": ("Dropped packets", "", _TOTAL),
    "alerts_dropped": ("Dropped alerts", "", _TOTAL),
}


class HomeAssistant(Plugin):
    def __init__(self, agent: Agent) -> None:
        assert agent.config.home_assistant
        if agent.connection is None:
            raise InputError("home_assistant needs a broker: set mqtt.url")
        self._agent = agent
        self._prefix = agent.config.home_assistant.discovery_prefix
        self._id = "quickthorn_" + re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match[0]):x}", agent.gateway)
        agent.subscribe(f"{self._prefix}/status", self._on_status)

    def on_connect(self) -> None:
        topic = f"{self._prefix}/device/{self._id}/config"
        self._agent.publish(topic, msgspec.json.encode(self._discovery()), retain=True)
        self._publish_attack()

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        if any(alert.status != "update" for alert in alerts):
            self._publish_attack()

    def _on_status(self, message: Message) -> None:
        if message.payload == b"online":
            self.on_connect()

    def _publish_attack(self) -> None:
        self._agent.publish(self._agent.topic("attack"), b"ON" if self._agent.open_incidents else b"OFF", retain=True)

    def _discovery(self) -> dict[str, Any]:
        name = f"Quickthorn {self._agent.gateway}"
        return {
            "device": {"identifiers": [self._id], "name": name, "sw_version": __version__},
            "origin": {"name": "Quickthorn", "sw_version": __version__},
            "availability_topic": self._agent.topic("status"),
            "qos": 1,
            "components": {key: part | {"unique_id": f"{self._id}_{key}"} for key, part in self._components().items()},
        }

    def _components(self) -> dict[str, dict[str, Any]]:
        topic, telemetry = self._agent.topic, self._agent.telemetry()
        problem = {"platform": "binary_sensor", "device_class": "problem"}
        components: dict[str, dict[str, Any]] = {
            "attack": problem | {"name": "Attack", "state_topic": topic("attack")},
            "incident": self._event(),
            "blind": problem | self._diagnostic("Capture", "'ON' if value_json.blind else 'OFF'"),
        }
        for field, (name, arithmetic, settings) in SENSORS.items():
            if telemetry.get(field) is not None:
                diagnostic = self._diagnostic(name, f"value_json.{field}{arithmetic}")
                components[field] = {"platform": "sensor"} | diagnostic | settings
        return components

    def _diagnostic(self, name: str, expression: str) -> dict[str, str]:
        """A replay's telemetry renders as nothing, which Home Assistant ignores."""
        return {
            "name": name,
            "entity_category": "diagnostic",
            "state_topic": self._agent.topic("telemetry"),
            "value_template": f"{{% if not value_json.replay %}}{{{{ {expression} }}}}{{% endif %}}",
        }

    def _event(self) -> dict[str, Any]:
        """Reads the alerts themselves, so that an event outlives an outage as they do."""
        event_type = f"value_json.kind if value_json.kind in {list(EVENT_TYPES)} else 'other'"
        fields = ", ".join(f"'{name}': value_json.{name}" for name in EVENT_ATTRIBUTES)
        event = f"{{'event_type': {event_type}, {fields}}} | tojson"
        return {
            "platform": "event",
            "name": "Incident",
            "state_topic": self._agent.topic("alerts"),
            "event_types": EVENT_TYPES,
            "value_template": f"{{% if value_json.status == 'open' %}}{{{{ {event} }}}}{{% endif %}}",
        }
