"""The agent's side of the broker: its status, and the delivery of its alerts."""

import logging
import secrets
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from quickthorn.alert import Alert
from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import InputError, QuickthornError
from quickthorn.outputs.connection import Connection, Message
from quickthorn.outputs.courier import Courier, OnStored
from quickthorn.outputs.echo import EchoCheck
from quickthorn.outputs.outbox import FILE_NAME, Outbox
from quickthorn.text import counted, printable

log = logging.getLogger(__name__)

FAREWELL_S = 2.0
"""How long a live agent that is stopping waits for the broker. The outbox keeps the rest."""
BRIEF_S, FLAPPING = 60.0, 5
"""This many brief connections in a row have one cause, which is logged once. One bad message costs fewer."""


def guest_connection(settings: MqttConfig, gateway: str, purpose: str) -> Connection:
    """A replay or a command has an id of its own, since the broker would drop a live agent whose id is taken."""
    if settings.url is None:
        raise InputError("no broker is named: give --mqtt URL, or -c with a config that sets mqtt.url")
    return Connection(settings, f"{settings.client_id or gateway}-{purpose}-{secrets.token_hex(3)}")


class Publisher:
    def __init__(self, settings: MqttConfig, gateway: str, state_dir: Path | None, connection: Connection) -> None:
        self.connection = connection
        self._timeout_s = settings.timeout
        outbox = Outbox(state_dir / FILE_NAME if state_dir else None, settings.outbox_alerts)
        if left := outbox.waiting + outbox.set_aside:
            log.info("Sending %s that the last run left", counted(left, "alert"))
        if closed := outbox.close_open_incidents():
            log.info("Closing %s that the last run left open", counted(closed, "incident"))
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
        self._stopping, self._status_lock = False, threading.Lock()
        client_id = settings.client_id or gateway
        connection = Connection(settings, client_id, Message(self._status_topic, b"offline", retained=True))
        connection.on_connect.append(self._publish_status)
        if settings.confirm_delivery:
            connection.subscribe(self._status_topic, self._correct_status)
        link_log = _LinkLog(connection, client_id)
        connection.on_connect.append(link_log.connected)
        connection.on_failure.append(link_log.failed)
        super().__init__(settings, gateway, state_dir, connection)

    def finish(self) -> None:
        if self.connection.connected:
            self.courier.wait_until(0, FAREWELL_S, at_most_s=FAREWELL_S)

    def close(self) -> None:
        self.courier.close()
        self._stopping = True
        self._publish_status()  # a clean disconnection cancels the will
        self.connection.flush(FAREWELL_S)
        self.connection.close()
        if left := self.courier.undelivered:
            fate = "kept in the outbox for the next run" if self.courier.outbox.durable else "lost"
            log.warning("Not delivered, and %s: %s", fate, counted(left, "alert"))

    def _publish_status(self) -> None:
        with self._status_lock:  # so that no `online` can follow the last `offline`
            self.connection.publish(self._status_topic, b"offline" if self._stopping else b"online", retain=True)

    def _correct_status(self, message: Message) -> None:
        """A broker may send the will of an earlier connection after this one has said `online`."""
        if message.payload == b"offline" and not message.retained and not self._stopping:
            self._publish_status()


class _LinkLog:
    """Logs what changes, and not what repeats, which would wear out an SD card."""

    def __init__(self, connection: Connection, client_id: str) -> None:
        self._address, self._client_id = connection.address, client_id
        self._last_failure = ""
        self._connected_at: float | None = None
        self._brief_in_a_row = 0

    def connected(self) -> None:
        self._connected_at = time.monotonic()
        if self._brief_in_a_row < FLAPPING:
            log.info("Connected to %s", self._address)
            self._last_failure = ""

    def failed(self, failure: QuickthornError) -> None:
        brief = self._connected_at is not None and time.monotonic() - self._connected_at < BRIEF_S
        self._brief_in_a_row, self._connected_at = self._brief_in_a_row + 1 if brief else 0, None
        problem = f"{failure}. Alerts wait in the outbox meanwhile"
        if self._brief_in_a_row >= FLAPPING:
            problem = (
                f"broker {self._address} keeps hanging up: does another gateway have the client id "
                f"{self._client_id!r}, as with a copied SD card? Give each its own `gateway` name"
            )
        if problem != self._last_failure:
            log.warning("%s", printable(problem))
        self._last_failure = problem


class ReplayPublisher(Publisher):
    """Leaves the gateway's status alone. It waits for the broker rather than drop an alert, and fails without it."""

    def __init__(self, settings: MqttConfig, gateway: str, state_dir: Path | None) -> None:
        super().__init__(settings, gateway, state_dir, guest_connection(settings, gateway, "replay"))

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
        fate = (
            "the next run with this --state-dir tries again" if outbox.durable else "--state-dir would keep the outbox"
        )
        left = counted(outbox.waiting + outbox.set_aside, "alert")
        return type(cause)(f"{cause}. {left} could not be delivered; {fate}")
