"""The `controller` and `edge` sections of the config."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from quickthorn.config.values import Seconds, Section, parse_endpoint
from quickthorn.errors import InputError
from quickthorn.fleet.keys import PublicKey, check_public_key
from quickthorn.site import Network

Table = Annotated[int, Meta(ge=0, le=254)]


class DiversionConfig(Section, frozen=True):
    most: Annotated[int, Meta(ge=1, le=256)] = 64
    duration: Seconds = Seconds(300)
    packets: Annotated[int, Meta(ge=100)] = 2000
    rest: Seconds = Seconds(30)

    def __post_init__(self) -> None:
        if not 2 <= self.duration <= 3600:
            raise InputError("duration must be from 2 seconds to an hour")


class ControllerConfig(Section, frozen=True):
    edge_port: Annotated[int, Meta(ge=1, le=0xFFFFFF00)]
    edge_keys: tuple[PublicKey, ...]
    openflow: str = "127.0.0.1:6653"
    ipfix: str = "127.0.0.1:4739"
    model: Path | None = None
    state_dir: Path | None = None
    table: Table = 0
    next_table: Table | None = None
    routers: tuple[Network, ...] | None = None
    diversions: DiversionConfig = DiversionConfig()

    def __post_init__(self) -> None:
        if not self.edge_keys:
            raise InputError("edge_keys needs the edge agent's public key, from `quickthorn keygen`")
        for key in self.edge_keys:
            check_public_key(key)
        parse_endpoint(self.openflow)
        parse_endpoint(self.ipfix)
        if self.next_table is not None and self.next_table <= self.table:
            raise InputError("next_table must be higher than table")
        if any(router.num_addresses > 1 for router in self.routers or ()):
            raise InputError("routers takes single addresses, not networks")


class EdgeConfig(Section, frozen=True):
    key_file: Path
