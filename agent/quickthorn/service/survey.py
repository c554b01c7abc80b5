"""Works out the Site from the config, the interfaces' addresses and the DHCP leases, all of which change."""

import logging
import socket
from collections.abc import Collection, Iterator, Sequence
from ipaddress import ip_address, ip_network
from pathlib import Path

from msgspec.structs import asdict

from quickthorn.alert import KINDS
from quickthorn.config.schema import Config
from quickthorn.service.leases import Lease, parse_leases
from quickthorn.site import PRIVATE_NETWORKS, IgnoreRule, Network, Site
from quickthorn.text import printable

log = logging.getLogger(__name__)

MAX_LEASE_BYTES = 4_000_000


def check_kinds(config: Config, classes: Collection[str]) -> None:
    """Only a warning, since a model that is deployed later may bring the class."""
    known = dict.fromkeys((*KINDS, *classes))
    named = {
        "ignore": [rule.kind for rule in config.ignore],
        "blocking.kinds": config.blocking.kinds if config.blocking else (),
    }
    for key, kinds in named.items():
        for kind in kinds:
            if kind is not None and kind not in known:
                log.warning("%s has the kind %r, but the kinds are %s", key, kind, printable(", ".join(known)))


class Survey:
    def __init__(self, gateway: str, interfaces: Sequence[str]) -> None:
        self._gateway, self._interfaces = gateway, interfaces
        self._lease_files: dict[Path, tuple[object, list[Lease]]] = {}

    def site(self, config: Config, own_connection: tuple[str, str, int] | None = None) -> Site:
        return Site(
            gateway=self._gateway,
            home_networks=config.home_networks or (*PRIVATE_NETWORKS, *dict.fromkeys(self._public_networks())),
            names=self._names(config),
            ignore=tuple(IgnoreRule(**asdict(rule)) for rule in config.ignore),
            own_connections=(own_connection,) if own_connection else (),
        )

    def _public_networks(self) -> Iterator[Network]:
        """The captured interfaces' own networks, where the private ranges do not hold them already."""
        if not self._interfaces:
            return
        import psutil

        for name, addresses in psutil.net_if_addrs().items():
            for entry in addresses if name in self._interfaces or "any" in self._interfaces else ():
                if entry.family in (socket.AF_INET, socket.AF_INET6) and entry.netmask:
                    address = ip_address(entry.address.partition("%")[0])
                    if not any(address in private for private in PRIVATE_NETWORKS):
                        yield ip_network((address, int(ip_address(entry.netmask)).bit_count()), strict=False)

    def _names(self, config: Config) -> dict[str, str]:
        """A name in the config, by MAC or by address, wins over the one that the device gave itself."""
        chosen = {str(host): name for host, name in config.devices.items()}
        names: dict[str, str] = {}
        for mac, address, own_name in (lease for path in config.dhcp_leases for lease in self._leases(path)):
            names.pop(address, None)
            if name := chosen.get(mac or "") or chosen.get(address) or own_name:
                names |= dict.fromkeys(filter(None, (mac, address)), name)
        return names | chosen

    def _leases(self, path: Path) -> list[Lease]:
        """Read only when the file has changed. While it cannot be, the last names stay."""
        known, leases = self._lease_files.get(path, (None, []))
        try:
            status = path.stat()
            stamp: object = (status.st_ino, status.st_size, status.st_mtime_ns)
            if stamp != known:
                with path.open(encoding="utf-8", errors="replace") as file:
                    leases = list(parse_leases(file.read(MAX_LEASE_BYTES)))
        except OSError as error:
            stamp = error.errno
            if stamp != known:
                log.warning("No device names from %s: %s", path, error.strerror)
        self._lease_files[path] = (stamp, leases)
        return leases
