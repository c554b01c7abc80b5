"""The kinds of value that settings hold, and how each is read from what a user types."""

import re
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import NewType

from msgspec import Struct

from quickthorn.alert import KINDS
from quickthorn.errors import InputError


class Section(Struct, frozen=True):
    """A group of settings. An InputError from `__post_init__` reaches the user with the file and line."""


Seconds = NewType("Seconds", float)
"""A length of time above zero, typed as 90, 90s, 10m, 1h30m or 2 days."""
Mac = NewType("Mac", str)
"""In lower case with colons, however it was typed."""
Host = NewType("Host", str)
"""A MAC or one address, in its usual spelling."""
Kind = NewType("Kind", str)
"""A kind of incident. `Brute force` means brute_force; the classes of a user's own model are taken as typed."""

_UNIT_S = {
    name: seconds
    for names, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    )
    for name in names.split()
}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_TERM = rf"({_NUMBER}) ?([a-z]+) ?"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_seconds(text: str) -> Seconds:
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    terms = re.findall(_TERM, spelled) if re.fullmatch(f"(?:{_TERM})+", spelled) else []
    total_s = sum(float(number) * _UNIT_S.get(unit, float("nan")) for number, unit in terms)
    if not total_s > 0:
        raise InputError(f"{text!r} is not a length of time above zero, such as 30s, 10m or 2h")
    return Seconds(total_s)


def parse_mac(text: str) -> Mac:
    digits = re.sub(r"[:.-]", "", text.lower())
    if not re.fullmatch("[0-9a-f]{12}", digits):
        raise InputError(f"{text!r} is not a MAC address, such as b8:27:eb:00:00:01")
    return Mac(bytes.fromhex(digits).hex(":"))


def parse_host(text: str) -> Host:
    try:
        return Host(str(ip_address(text)))
    except ValueError:
        # 192.168.001.040 has twelve digits too, but is a mistyped address.
        if text.count(".") != 3:
            try:
                return Host(parse_mac(text))
            except InputError:
                pass
    raise InputError(f"{text!r} is neither an IP address nor a MAC address")


def parse_network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise InputError(f"{text!r} is not an address or a network, such as 192.168.1.0/24") from None


def parse_kind(text: str) -> Kind:
    usual = re.sub("[ -]", "_", text).lower()
    return Kind(usual if usual in KINDS else text)


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise InputError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text.lower()]


def parse_endpoint(text: str) -> tuple[str, int]:
    """HOST:PORT or [IPV6]:PORT. A port alone means loopback."""
    host, _, port = text.rpartition(":")
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise InputError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:9464")
    return host.strip("[]") or "127.0.0.1", int(port)


PARSERS: dict[object, Callable[[str], object]] = {
    bool: parse_boolean,
    Seconds: parse_seconds,
    Mac: parse_mac,
    Host: parse_host,
    Kind: parse_kind,
    IPv4Network | IPv6Network: parse_network,
}
