"""Whose request it is, when it may have come through proxies."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_address

from quickthorn.site import Network

MAX_HOPS = 8
MAX_NAME = 100


def address_of(text: str) -> str | None:
    """The address in its usual spelling, without a port or a zone. None for a host name, or anything else."""
    text = text.strip()
    if text.startswith("[") or text.count(":") == 1:
        text = text.lstrip("[").partition("]" if "]" in text else ":")[0]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return str(address.ipv4_mapped or address) if isinstance(address, IPv6Address) else text.partition("%")[0]


class Proxies:
    def __init__(self, trusted: Sequence[Network] | None = None) -> None:
        self._trusted = trusted
        self._hop = lru_cache(maxsize=2048)(self._look_up)

    def client(self, peer: str, forwarded_for: str) -> str:
        """Each proxy appends whom it heard from, so the list is believed from its end for as long as it names ours."""
        if not self._trusted and ":" not in peer:
            return peer[:MAX_NAME]
        client, trusted = self._hop(peer[:MAX_NAME])
        if trusted and forwarded_for:
            for text in reversed(forwarded_for.rsplit(",", MAX_HOPS)):
                address, trusted = self._hop(text[:MAX_NAME])
                client = address or client
                if not trusted:
                    break
        return client or peer[:MAX_NAME]

    def is_direct(self, peer: str, forwarded_for: str) -> bool:
        """Whether the peer is known to be no proxy. Most logs do not show the header, and a tunnel adds none."""
        address, trusted = self._hop(peer[:MAX_NAME])
        return self._trusted is not None and address is not None and not trusted and not forwarded_for

    def _look_up(self, text: str) -> tuple[str | None, bool]:
        address = address_of(text)
        if address is None or not self._trusted:
            return address, False
        parsed = ip_address(address)
        return address, any(parsed in network for network in self._trusted)
