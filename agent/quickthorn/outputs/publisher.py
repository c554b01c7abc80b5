"""The agent's side of the broker: its status, and the delivery of its alerts."""

import logging
import secrets
import threading
from collections.abc import Sequence
from pathlib import Path

from quickthorn.alert import Alert
from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import QuickthornError
from quickthorn.outputs.connection import Connection, Message
from quickthorn.outputs.courier import Courier, OnStored
from quickthorn.outputs.echo import EchoCheck
from quickthorn.outputs.outbox import FILE_NAME, Outbox
from quickthorn.text import printable

log = logging.getLogger(__name__)

FAREWELL_S = 2.0
"""How long a live agent that is stopping waits for the broker. The outbox keeps the rest."""


def guest_client_id(settings: MqttConfig, gateway: str, purpose: str) -> str:
    """An id of its own for a replay or a command, since the broker would drop a live agent whose id is taken."""
    return f"{settings.client_id or gateway}-{purpose}-{secrets.token_hex(3)}"


class Publisher:
    def __init__(self, settings: MqttConfig, gateway: str, state_dir: Path | None, connection: Connection) -> None:
        self.connection = connection
        self._timeout_s = settings.timeout
        outbox = Outbox(state_dir / FILE_NAME if state_dir else None, settings.outbox_alerts)
        if left := outbox.waiting + outbox.set_aside:
            log.info("Sending %d alerts that the last run left", left)
        if closed := outbox.close_open_incidents():
            log.info("Closing %d incidents that the last run left open", closed)
        topic = settings.topic(gateway, "alerts")
        echo = EchoCheck(connection, topic) if settings.confirm_delivery else None
        self.courier = Courier(connection, outbox, topic, echo)

    def start(self) -> None:
        self.courier.start()
        self.connection.start()

    def send(self, alerts: Sequence[Alert], on_stored: OnStored) -> None:
        self.courier.send(alerts, on_stored)

    def finish(self) -> None:
        """Give the last alerts their time to arrive."""
        raise NotImplementedError

    def close(self) -> None:
        self.courier.close()
        self.connection.close()


class LivePublisher(Publisher):
    """Never makes detection wait, and never fails."""

    def __init__(self, settings: MqttConfig, gateway: str, state_dir: Path | None) -> None:
        self._status_topic = settings.topic(gateway, "status")
        self._last_failure = ""
        will = Message(self._status_topic, b"offline", retained=True)
        connection = Connection(settings, settings.client_id or gateway, will)
        connection.on_connect.append(self._on_connect)
        connection.on_failure.append(self._on_failure)
        super().__init__(settings, gateway, state_dir, connection)

    def finish(self) -> None:
        if self.connection.connected:
            self.courier.wait_until(0, FAREWELL_S, at_most_s=FAREWELL_S)

    def close(self) -> None:
        self.courier.close()
        # A clean disconnection cancels the will.
        self.connection.publish(self._status_topic, b"offline", retain=True)
        self.connection.flush(FAREWELL_S)
        self.connection.close()
        if left := self.courier.undelivered:
            fate = "wait in the outbox for the next run" if self.courier.outbox.durable else "are lost"
            log.warning("%d alerts were not delivered, and %s", left, fate)

    def _on_connect(self) -> None:
        self.connection.publish(self._status_topic, b"online", retain=True)
        log.info("Connected to %s", self.connection.address)
        self._last_failure = ""

    def _on_failure(self, failure: QuickthornError) -> None:
        if str(failure) != self._last_failure:
            log.warning("%s. Alerts wait in the outbox meanwhile", printable(str(failure)))
        self._last_failure = str(failure)


class ReplayPublisher(Publisher):
    """Leaves the gateway's status alone. It waits for the broker rather than drop an alert, and fails without it."""

    def __init__(self, settings: MqttConfig, gateway: str, state_dir: Path | None) -> None:
        connection = Connection(settings, guest_client_id(settings, gateway, "replay"))
        super().__init__(settings, gateway, state_dir, connection)

    def send(self, alerts: Sequence[Alert], on_stored: OnStored) -> None:
        outbox = self.courier.outbox
        step = outbox.capacity // 2
        for start in range(0, len(alerts), step):
            share = alerts[start : start + step]
            room = max(outbox.capacity - outbox.set_aside - len(share), 0)
            if not self.courier.wait_until(room, self._timeout_s):
                raise self._undelivered()
            self._store(share)
            on_stored(share)

    def finish(self) -> None:
        if not self.courier.wait_until(0, self._timeout_s) or self.courier.outbox.set_aside:
            raise self._undelivered()
        self.connection.wait_connected()  # with no alert to send, a wrong broker would go unnoticed
        self.courier.wait_for_echoes()

    def close(self) -> None:
        self.connection.flush(FAREWELL_S)
        super().close()

    def _store(self, alerts: Sequence[Alert]) -> None:
        stored = threading.Event()
        self.courier.send(alerts, lambda _: stored.set())
        stored.wait()

    def _undelivered(self) -> QuickthornError:
        outbox = self.courier.outbox
        silence = f"broker {self.connection.address}: no acknowledgement"
        cause = self.connection.failure or QuickthornError(silence)
        fate = "the next run with this --state-dir sends them" if outbox.durable else "--state-dir would keep them"
        return type(cause)(f"{cause}. {outbox.waiting + outbox.set_aside} alerts were not delivered; {fate}")
