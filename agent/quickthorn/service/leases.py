"""Device names from a DHCP server's lease file: dnsmasq's (also Pi-hole's and OpenWrt's) or ISC dhcpd's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from quickthorn.config.values import parse_host, parse_mac
from quickthorn.errors import InputError
from quickthorn.text import printable

MAX_NAME_LENGTH = 63


class Lease(NamedTuple):
    mac: str | None
    """None for DHCPv6, which goes by other ids."""
    address: str
    name: str | None


def parse_leases(text: str) -> Iterator[Lease]:
    """Oldest first. Lines that are not understood are passed over."""
    block: dict[str, str] = {}
    for line in text.split("\n"):
        match line.strip().rstrip(";").split():
            case [expiry, mac, address, name, *_] if expiry.isdigit():
                yield from _lease(mac, address, "" if name == "*" else name)
            case ["lease", address, "{"]:
                block = {"address": address, "mac": "", "name": ""}
            case ["hardware", "ethernet", mac]:
                block["mac"] = mac
            case ["client-hostname", *words]:
                block["name"] = " ".join(words).strip('"')
            case ["}"] if "address" in block:
                yield from _lease(**block)
                block = {}


def _lease(mac: str, address: str, name: str) -> Iterator[Lease]:
    """Each device chooses its own name, so it is kept short and inert."""
    with suppress(InputError):
        known_mac = parse_mac(mac) if re.search("[:-]", mac) else None
        yield Lease(known_mac, parse_host(address), printable(name)[:MAX_NAME_LENGTH] or None)
