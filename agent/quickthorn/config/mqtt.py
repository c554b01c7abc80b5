"""How to reach the broker, and under which topics."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from quickthorn.config.values import Seconds, Section
from quickthorn.errors import InputError

USERNAME_VARIABLE = "QUICKTHORN_MQTT_USERNAME"
PASSWORD_VARIABLE = "QUICKTHORN_MQTT_PASSWORD"
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class BrokerAddress(NamedTuple):
    host: str
    port: int
    tls: bool

    def __str__(self) -> str:
        """The URL without credentials, fit for a log."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def check_topic(topic: str) -> None:
    if not re.fullmatch(r"[^+#]{1,1000}", topic) or not topic.isprintable():
        raise InputError(f"{topic!r} is not a topic to publish to: it may hold no +, # or control character")


class MqttConfig(Section, frozen=True):
    url: str | None = None
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    client_id: Annotated[str, Meta(max_length=256)] | None = None
    base_topic: str = "quickthorn/{gateway}"
    topics: dict[Literal["alerts", "telemetry", "status"], str] = {}  # noqa: RUF012 (msgspec copies it)
    retain: bool = True
    confirm_delivery: bool = True
    outbox_alerts: Annotated[int, Meta(ge=10, le=1_000_000)] = 10_000
    timeout: Seconds = Seconds(10)

    def __post_init__(self) -> None:
        for topic in (self.base_topic, *self.topics.values()):
            check_topic(topic)
        if self.key_file and not self.cert_file:
            raise InputError("key_file needs the cert_file that goes with it")
        if self.url is not None and not self.address.tls and (self.ca_file or self.cert_file):
            raise InputError("certificates are set, but an mqtt:// URL would not use them: write mqtts://")

    @property
    def address(self) -> BrokerAddress:
        try:
            parts = urlsplit(self.url or "")
            if parts.scheme in DEFAULT_PORTS and parts.hostname and not (parts.path.strip("/") or parts.fragment):
                parts.hostname.encode("idna")
                if not parts.query:
                    return BrokerAddress(
                        parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme], parts.scheme == "mqtts"
                    )
        except ValueError:
            pass
        # The URL is not quoted, since it may hold a password.
        raise InputError("the broker's URL must be mqtt://HOST[:PORT], or mqtts://HOST[:PORT] for TLS")

    def topic(self, gateway: str, leaf: str) -> str:
        """Where a gateway's `leaf` goes. The gateway "+" gives the filter that matches every gateway."""
        overrides = {str(name): topic for name, topic in self.topics.items()}
        return overrides.get(leaf, f"{self.base_topic.rstrip('/')}/{leaf}").replace("{gateway}", gateway)

    def credentials(self) -> tuple[str | None, str | None]:
        """The user name and password: from the URL, else the config, else the environment."""
        parts = urlsplit(self.url or "")
        username = unquote(parts.username or "") or self.username or os.environ.get(USERNAME_VARIABLE)
        password = unquote(parts.password or "") or self._stored_password() or os.environ.get(PASSWORD_VARIABLE)
        if password and not username:
            raise InputError(f"the broker's password needs a user name: set mqtt.username or {USERNAME_VARIABLE}")
        return username, password

    def _stored_password(self) -> str | None:
        if self.password_file is None:
            return None
        try:
            with self.password_file.open(encoding="utf-8-sig") as file:
                return file.readline(16_000).rstrip("\n")
        except OSError as error:
            raise InputError(f"mqtt.password_file {self.password_file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"mqtt.password_file {self.password_file}: this is not text in UTF-8") from None
