"""Proves the way to the broker with an incident that is plainly a test."""

import secrets
import threading
from datetime import UTC, datetime

import msgspec

from quickthorn.alert import Alert
from quickthorn.config.schema import Config
from quickthorn.errors import QuickthornError
from quickthorn.outputs.connection import Message
from quickthorn.outputs.echo import WAIT_S, missing_echo
from quickthorn.outputs.publisher import guest_connection
from quickthorn.service.identity import gateway_name


def send_test_alert(config: Config) -> str:
    """Open and close the incident, and say how far it got. Raises an error that names what stopped it."""
    settings, gateway = config.mqtt, gateway_name(config)
    topic = settings.topic(gateway, "alerts")
    payloads = [msgspec.json.encode(alert) for alert in _test_incident(gateway)]
    heard = threading.Event()

    def listen(message: Message) -> None:
        if message.payload == payloads[-1]:
            heard.set()

    with guest_connection(settings, gateway, "test") as connection:
        acknowledged: list[bool] = []
        if settings.confirm_delivery:
            connection.subscribe(topic, listen)
        for payload in payloads:
            connection.publish(topic, payload, done=acknowledged.append)
        connection.flush(settings.timeout)
        if acknowledged != [True, True]:
            raise QuickthornError(f"broker {connection.address}: it did not acknowledge the alert on {topic}")
        if not settings.confirm_delivery:
            return f"{connection.address} acknowledged a test alert on {topic}."
        if not heard.wait(WAIT_S):
            raise QuickthornError(missing_echo(topic))
        return f"A test alert went to {topic} on {connection.address}, and came back to a subscriber."


def _test_incident(gateway: str) -> tuple[Alert, Alert]:
    incident, now = f"test-{secrets.token_hex(6)}", datetime.now(UTC).isoformat(timespec="microseconds")
    opening = Alert(
        id=f"{incident}-0",
        incident=incident,
        status="open",
        gateway=gateway,
        time=now,
        started=now,
        kind="test",
        severity="low",
        score=0.0,
        model="none",
        src_ip=None,
        dest_ip=None,
        dest_port=None,
        proto=None,
        device=None,
        summary="This is a test from quickthorn test-alert. There is no attack",
        evidence={},
    )
    return opening, msgspec.structs.replace(opening, id=f"{incident}-1", status="closed")
