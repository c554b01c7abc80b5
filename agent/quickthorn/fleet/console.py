"""The connection of a command that speaks to the whole fleet."""

import secrets
import threading

from quickthorn.config.schema import Config
from quickthorn.errors import InputError
from quickthorn.fleet.protocol import EVERY_GATEWAY
from quickthorn.outputs.connection import Connection
from quickthorn.outputs.publisher import guest_connection


def connect(config: Config, purpose: str) -> Connection:
    return guest_connection(config.mqtt, "quickthorn", purpose)


def catch_up(connection: Connection, config: Config) -> None:
    """Wait for a message to ourselves. It comes after what the broker had retained for our subscriptions."""
    topic, back = config.mqtt.topic(EVERY_GATEWAY, f"echo/{secrets.token_hex(6)}"), threading.Event()
    connection.subscribe(topic, lambda _: back.set())
    connection.publish(topic, b"echo")
    back.wait(config.mqtt.timeout)
    connection.unsubscribe(topic)
    if not back.is_set():
        connection.wait_connected()
        needed = config.mqtt.topic(EVERY_GATEWAY, "#")
        raise InputError(
            f"broker {connection.address} discards our messages: its ACL must let us read and write {needed}"
        )
