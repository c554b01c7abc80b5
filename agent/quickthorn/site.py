"""What the owner and the gateway know about the network that is watched."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

PRIVATE_NETWORKS = tuple(
    map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10"))
)


@dataclass(frozen=True)
class IgnoreRule:
    """Silences the incidents that match every field that is set."""

    address: Network | None = None
    """The source's address."""
    mac: str | None = None
    """The source's MAC, in lower case with colons."""
    target: Network | None = None
    kind: str | None = None
    port: int | None = None


@dataclass(frozen=True)
class Site:
    gateway: str = "quickthorn"
    home_networks: tuple[Network, ...] = PRIVATE_NETWORKS
    names: Mapping[str, str] = field(default_factory=dict)
    """Device names, by MAC (lower case, with colons) or by address."""
    ignore: tuple[IgnoreRule, ...] = ()
    own_connections: tuple[tuple[str, str, int], ...] = ()
    """(our address, broker address, broker port): the agent's own traffic, which is never scored."""

    @cached_property
    def is_home(self) -> Callable[[str], bool]:
        """Whether an address is ours. Incidents ask about the same few addresses every second."""
        return lru_cache(maxsize=64)(self._is_home)

    def _is_home(self, address: str) -> bool:
        parsed = ip_address(address)
        return any(parsed in network for network in self.home_networks)
