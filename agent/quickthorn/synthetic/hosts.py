"""Arrays of hosts: an address as PACKET spells it, and the MAC that it shows on the watched link."""

from ipaddress import ip_address, ip_network
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickthorn.meter.records import MAPPED_IPV4, address_halves

Hosts = NDArray[Any]
HOST = np.dtype([("hi", "u8"), ("lo", "u8"), ("mac", "u8")])

ROUTER_MAC = 0x02_00_00_00_00_01
BROADCAST_MAC = 0xFF_FF_FF_FF_FF_FF
_DEVICE_MAC = 0x02_01_00_00_00_00
_PUBLIC_OCTETS = np.setdiff1d(np.arange(1, 224), [10, 100, 127, 169, 172, 192, 198, 203]).astype("u8")


def is_ipv4(hi: NDArray[np.uint64], lo: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return np.asarray((hi == 0) & (lo >> np.uint64(32) == 0xFFFF))


def _mac(address: str) -> int:
    parsed = ip_address(address)
    if parsed.is_multicast:
        return 0x01005E << 24 | int(parsed) & 0x7FFFFF if parsed.version == 4 else 0x3333 << 32 | int(parsed) % 2**32
    return BROADCAST_MAC if address.endswith(".255") else _DEVICE_MAC | int(parsed) % 2**32


def hosts(*addresses: str, mac: int | None = None) -> Hosts:
    """Hosts on the link, each with a MAC of its own. Pass `mac=ROUTER_MAC` for hosts beyond the router."""
    return np.array([(*address_halves(address), mac or _mac(address)) for address in addresses], HOST)


def numbered(network: str, numbers: ArrayLike, *, mac: int | None = None) -> Hosts:
    """The hosts that have these numbers within a network."""
    found = np.repeat(hosts(str(ip_network(network).network_address)), np.size(numbers))
    found["lo"] += np.ravel(numbers).astype("u8")
    found["mac"] = mac or np.uint64(_DEVICE_MAC) | found["lo"] & np.uint64(0xFFFFFFFF)
    return found


def internet(rng: np.random.Generator, count: int, *, ipv6: bool = False) -> Hosts:
    """Random public addresses, which may repeat."""
    found = np.zeros(count, HOST)
    found["mac"] = ROUTER_MAC
    if ipv6:
        found["hi"] = rng.integers(0x2400 << 48, 0x2C00 << 48, count, "u8")
        found["lo"] = rng.integers(1, 2**64, count, "u8")
    else:
        first_octet = rng.choice(_PUBLIC_OCTETS, count) << np.uint64(24)
        found["lo"] = first_octet | rng.integers(MAPPED_IPV4 + 1, MAPPED_IPV4 + 2**24, count, "u8")
    return found
