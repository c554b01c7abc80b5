"""The `ipfix` section of the config."""

from ipaddress import ip_network

from quickthorn.config.values import Section
from quickthorn.errors import InputError
from quickthorn.site import PRIVATE_NETWORKS, Network

NEARBY = (ip_network("127.0.0.0/8"), ip_network("::1"), *PRIVATE_NETWORKS)


class IpfixConfig(Section, frozen=True):
    exporters: tuple[Network, ...] = NEARBY

    def __post_init__(self) -> None:
        if not self.exporters:
            raise InputError("exporters needs at least one address or network")
