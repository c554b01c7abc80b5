"""Asks this machine about its surroundings: its addresses, routes, neighbours and resolvers."""

import json
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

from quickthorn.response.commands import run_tool
from quickthorn.response.policy import Surroundings

RESOLVER_FILES = (
    "etc/resolv.conf",
    # Where that names a local cache, these name the servers behind it.
    "run/systemd/resolve/resolv.conf",
    "run/NetworkManager/no-stub-resolv.conf",
    "run/dnsmasq/resolv.conf",
    "tmp/resolv.conf.d/resolv.conf.auto",
    "etc/dnsmasq.conf",
    "etc/dnsmasq.d/*",
    "etc/pihole/dnsmasq.conf",
)
DISCARD_PORT = 9


def survey_host(broker_hosts: Iterable[str] = ()) -> Surroundings:
    """It runs programs and may look up names, so keep it off the capture thread."""
    interfaces = _ip("address", "show")
    routes = [route for family in ("-4", "-6") for route in _ip(family, "route", "show", "table", "all")]
    neighbours = [entry for entry in _ip("neighbour", "show") if "lladdr" in entry]
    ethernets = [each for each in interfaces if each.get("link_type") == "ether"]
    with_arp = {each["ifname"] for each in ethernets if "NOARP" not in each["flags"]}
    direct = [route for route in routes if route.get("dev") in with_arp and "type" not in route and not _hops(route)]
    return Surroundings(
        links=tuple(ip_network(route["dst"]) for route in direct if route["dst"] != "default"),
        neighbours=frozenset((entry["dst"], entry["lladdr"]) for entry in neighbours),
        own_addresses=_addresses(entry.get("local", "") for each in interfaces for entry in each["addr_info"]),
        own_macs=frozenset(each["address"] for each in ethernets),
        routers=_addresses(hop for route in routes for hop in _hops(route)),
        resolvers=read_resolvers(Path("/")),
        brokers=_addresses(address for host in broker_hosts for address in _look_up(host)),
    )


def read_resolvers(root: Path) -> frozenset[str]:
    found = []
    for path in (path for pattern in RESOLVER_FILES for path in root.glob(pattern)):
        with suppress(OSError), path.open(encoding="utf-8", errors="replace") as lines:
            matches = (re.match(r"\s*(?:nameserver\s+|server\s*=\s*(?:/.*/)?)([0-9a-fA-F:.]+)", line) for line in lines)
            found += [match[1] for match in matches if match]
    return _addresses(found)


def solicit(address: str) -> None:
    """Have the kernel ask for a neighbour's MAC. It knows none for a device that only talks to other devices."""
    with (
        suppress(OSError),
        socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as udp,
    ):
        udp.sendto(b"", socket.MSG_DONTWAIT, (address, DISCARD_PORT))


def _ip(*arguments: str) -> list[dict[str, Any]]:
    return [entry for entry in json.loads(run_tool("ip", "-json", *arguments) or "[]") if entry]


def _hops(route: dict[str, Any]) -> list[str]:
    """The routers of a route. It may have several, and one of the other IP version."""
    hops = (hop.get("gateway") or hop.get("via", {}).get("host") for hop in (route, *route.get("nexthops", ())))
    return list(filter(None, hops))


def _look_up(host: str) -> Iterator[str]:
    with suppress(OSError):
        yield from (str(entry[4][0]) for entry in socket.getaddrinfo(host, None))


def _addresses(texts: Iterable[str]) -> frozenset[str]:
    addresses = set()
    for text in texts:
        with suppress(ValueError):
            addresses.add(str(ip_address(text.partition("%")[0])))
    return frozenset(addresses)
