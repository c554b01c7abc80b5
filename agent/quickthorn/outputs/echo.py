"""Notices alerts that the broker acknowledges and then discards, as an ACL does under MQTT 3.1.1."""

import logging
import math
import time

from quickthorn.outputs.connection import Connection

log = logging.getLogger(__name__)

WAIT_S = 3.0


def missing_echo(topic: str) -> str:
    return f"the broker acknowledged an alert but did not pass it on: its ACL must let us write and read {topic}"


class EchoCheck:
    """Subscribes to our own alerts, and expects each one back soon after its acknowledgement."""

    def __init__(self, connection: Connection, topic: str) -> None:
        self.missing = 0
        self._topic = topic
        self._deadlines: dict[bytes, float] = {}
        self._warned = False
        connection.subscribe(topic, lambda message: self._heard(message.payload))
        connection.on_failure.append(lambda _: self._deadlines.clear())

    @property
    def pending(self) -> bool:
        return bool(self._deadlines)

    def sending(self, payload: bytes) -> None:
        self._deadlines[payload] = math.inf  # the echo may come before the acknowledgement

    def acknowledged(self, payload: bytes) -> None:
        if payload in self._deadlines:
            self._deadlines[payload] = time.monotonic() + WAIT_S

    def count_overdue(self) -> None:
        now = time.monotonic()
        for payload, deadline in self._deadlines.copy().items():
            if deadline < now:
                self.missing += 1
                if not self._warned:
                    log.warning("Alerts may be getting lost: %s", missing_echo(self._topic))
                self._warned = True
                self._deadlines.pop(payload, None)

    def _heard(self, payload: bytes) -> None:
        if self._deadlines.pop(payload, None):
            self._warned = False
