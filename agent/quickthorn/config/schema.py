"""Every setting of the gateway. configs/quickthorn.yaml is the commented form."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import astuple, replace

from quickthorn.config.mqtt import MqttConfig, check_topic
from quickthorn.config.values import Host, Kind, Mac, Seconds, Section, parse_endpoint
from quickthorn.errors import InputError
from quickthorn.fleet.settings import UpdatesConfig
from quickthorn.ipfix.settings import IpfixConfig
from quickthorn.response.settings import BlockingConfig
from quickthorn.sdn.settings import ControllerConfig, EdgeConfig
from quickthorn.shipped import SHIPPED
from quickthorn.site import Network
from quickthorn.weblog.settings import AccessLogConfig

VERSION = 1


class IgnoreConfig(Section, frozen=True):
    address: Network | None = None
    mac: Mac | None = None
    target: Network | None = None
    kind: Kind | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in astuple(self)):
            raise InputError("an empty rule would silence everything: set address, mac, target, kind or port")


class HomeAssistantConfig(Section, frozen=True):
    discovery_prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        check_topic(self.discovery_prefix)


class PrometheusConfig(Section, frozen=True):
    listen: str = "127.0.0.1:9464"

    def __post_init__(self) -> None:
        parse_endpoint(self.listen)


class Config(Section, frozen=True):
    version: Annotated[int, Meta(ge=1)] = VERSION
    gateway: str | None = None
    interfaces: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    home_networks: tuple[Network, ...] = ()
    devices: dict[Host, Annotated[str, Meta(max_length=100)]] = {}  # noqa: RUF012 (msgspec copies it)
    dhcp_leases: tuple[Path, ...] = ()
    ignore: tuple[IgnoreConfig, ...] = ()
    mqtt: MqttConfig = MqttConfig()
    telemetry_interval: Seconds = Seconds(10)
    home_assistant: HomeAssistantConfig | None = None
    eve_log: Path | None = None
    prometheus: PrometheusConfig | None = None
    updates: UpdatesConfig | None = None
    blocking: BlockingConfig | None = None
    access_log: AccessLogConfig = AccessLogConfig()
    ipfix: IpfixConfig = IpfixConfig()
    edge: EdgeConfig | None = None
    controller: ControllerConfig | None = None

    def __post_init__(self) -> None:
        if self.gateway is not None and not re.fullmatch(r"[\w.-]{1,64}", self.gateway):
            raise InputError(
                "gateway goes into topics, so it may hold only letters, digits, '.', '_' and '-', up to 64"
            )


def load_config(path: Path | None, mqtt_url: str | None = None) -> Config:
    """The settings in a file, or the defaults for None. A URL from the command line wins over the file's."""
    config = Config()
    if path is not None:
        from quickthorn.config.reader import read_settings

        config = read_settings(path, Config, VERSION)
        models = (name if name in SHIPPED else str(path.parent / name) for name in config.models)
        config = replace(config, models=tuple(models))
    if mqtt_url is not None:
        config = replace(config, mqtt=replace(config.mqtt, url=mqtt_url))
    return config
