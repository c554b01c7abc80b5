"""Publishes the agent's state and cost."""

import time
from collections.abc import Sequence

import msgspec

from quickthorn.alert import Alert
from quickthorn.service.agent import Agent
from quickthorn.service.parts import Plugin

TICK_JITTER_S = 0.1


class TelemetryPublisher(Plugin):
    """At each interval, on connecting, and at the tick after an incident opens or closes. A replay sends one, last."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._due = 0.0

    def on_connect(self) -> None:
        if self._agent.live:
            self._publish()

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        if any(alert.status != "update" for alert in alerts):
            self._due = 0.0

    def reload(self) -> None:
        self._due = 0.0

    def tick(self) -> None:
        if time.monotonic() >= self._due:
            self._publish()

    def close(self) -> None:
        self._publish()

    def _publish(self) -> None:
        self._due = time.monotonic() + self._agent.config.telemetry_interval - TICK_JITTER_S
        self._agent.publish(self._agent.topic("telemetry"), msgspec.json.encode(self._agent.telemetry()))
