"""Quickthorn's own nftables tables. Each change replaces them whole, in one transaction.

That refreshes a timeout, which adding an element again would not, and repairs a ruleset that something has flushed.
"""

import logging
from collections.abc import Mapping
from ipaddress import ip_address

from quickthorn.config.values import parse_mac
from quickthorn.errors import InputError, QuickthornError
from quickthorn.response.commands import run_tool
from quickthorn.response.policy import Block

log = logging.getLogger(__name__)

TABLE = "quickthorn"
PRIORITY = -310
"""Before connection tracking and NAT, so that what is dropped fills no table."""
SETS = {
    # name: (type, what is looked up in it)
    "addresses4": ("ipv4_addr", "ip saddr"),
    "addresses6": ("ipv6_addr", "ip6 saddr"),
    "neighbours4": ("ether_addr . ipv4_addr", "ether saddr . ip saddr"),
    "neighbours6": ("ether_addr . ipv6_addr", "ether saddr . ip6 saddr"),
    "forgers": ("ether_addr", "meta protocol { ip, ip6 } ether saddr"),
}


class Firewall:
    """`inet` sees what is routed or is for the gateway itself, and `bridge` what passes between two bridge ports."""

    def __init__(self) -> None:
        self._families = ["inet"]
        try:
            self.hold({})
        except InputError:
            raise
        except QuickthornError as error:
            if "not permitted" in str(error):
                raise InputError(
                    "blocking needs CAP_NET_ADMIN: grant it in the unit, or set blocking.dry_run"
                ) from None
            raise
        try:
            run_tool("nft", "-f", "-", script=_table("bridge", {}))
            self._families.append("bridge")
        except QuickthornError as error:
            log.warning("Blocks will not hold between the ports of a bridge (%s)", error)

    def hold(self, left_s: Mapping[Block, float]) -> None:
        """Drop the packets of these sources and no others. The kernel ends each block, whatever becomes of us."""
        run_tool("nft", "-f", "-", script="".join(_table(family, left_s) for family in self._families))

    def remove(self) -> None:
        run_tool("nft", "-f", "-", script="".join(map(_deletion, self._families)))


def _deletion(family: str) -> str:
    return f"add table {family} {TABLE}\ndelete table {family} {TABLE}\n"


def _table(family: str, left_s: Mapping[Block, float]) -> str:
    chain = f"{family} {TABLE} blocks"
    lines = [f"add table {family} {TABLE}", f"add chain {chain} {{ type filter hook prerouting priority {PRIORITY}; }}"]
    elements: dict[str, list[str]] = {}
    for block, seconds in left_s.items():
        name, key = _element(block)
        whole_s, part_ms = divmod(max(round(1000 * seconds), 10), 1000)  # a timeout of 0 would mean for ever
        elements.setdefault(name, []).append(f"{key} timeout {whole_s}s{part_ms}ms")
    for name, members in elements.items():
        kind, lookup = SETS[name]
        lines += [
            f"add set {family} {TABLE} {name} {{ type {kind}; flags timeout; }}",
            f"add element {family} {TABLE} {name} {{ {', '.join(members)} }}",
            f"add rule {chain} {lookup} @{name} counter drop",
        ]
    return _deletion(family) + "\n".join(lines) + "\n"


def _element(block: Block) -> tuple[str, str]:
    """Its set and its key. Both parts are spelled anew from their bytes, so no text can reach the script."""
    mac = block.mac and parse_mac(block.mac)
    if block.address is None:
        return "forgers", str(mac)
    address = ip_address(ip_address(block.address).packed)
    return (
        (f"neighbours{address.version}", f"{mac} . {address}") if mac else (f"addresses{address.version}", str(address))
    )
