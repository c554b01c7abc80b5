"""Whom it is safe to block. No I/O: every way of dropping packets asks `choose_block`, and matches all that it returns.

A source address proves nothing. On the link not even a handshake does, since a device that forges ARP gets its
neighbour's replies. So a block there names the MAC that the attack came from, and the rightful owner of the address,
whose frames have another, passes.
"""

from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

from quickthorn.alert import Alert
from quickthorn.response.settings import BlockingConfig
from quickthorn.site import Network


class Block(NamedTuple):
    """Drop the packets whose source has every field that is set."""

    address: str | None
    mac: str | None

    def __str__(self) -> str:
        return " at ".join(filter(None, self))


class Spared(NamedTuple):
    reason: str
    ask_again: str | None = None
    """An address on the link. Once the neighbour table has learned it afresh, the answer may differ."""


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """What is known of the network, from another witness than the attack. Addresses are spelled as `ipaddress` does."""

    links: tuple[Network, ...] = ()
    """The networks whose hosts are found by ARP or neighbour discovery."""
    neighbours: frozenset[tuple[str, str]] = frozenset()
    """(address, MAC)"""
    own_addresses: frozenset[str] = frozenset()
    own_macs: frozenset[str] = frozenset()
    routers: frozenset[str] = frozenset()
    resolvers: frozenset[str] = frozenset()
    brokers: frozenset[str] = frozenset()

    def addresses_at(self, mac: str) -> list[str]:
        return sorted(address for address, its_mac in self.neighbours if its_mac == mac)


def choose_block(alert: Alert, settings: BlockingConfig, around: Surroundings) -> Block | Spared:
    if not settings.covers(alert.kind):
        return Spared(f"blocking does not cover {alert.kind}")
    if alert.answers:
        return Spared("it only answers requests, which others may have forged")
    if alert.src_ip is None:
        return _block_forger(alert, settings, around)
    if reason := protection(Block(alert.src_ip, None), settings, around):
        return Spared(reason)
    if any(ip_address(alert.src_ip) in link for link in around.links):
        return _doubt(alert.src_ip, alert.sender_mac, settings, around) or Block(alert.src_ip, alert.sender_mac)
    if not alert.source_verified:
        return Spared("no handshake shows that the attack is its own: the address may be forged, or a proxy's")
    if alert.sender_mac is None or _routes(alert.sender_mac, around):
        return Block(alert.src_ip, None)
    # It did not come through a router, so a device on the link may have played both ends of the handshakes.
    block = Block(alert.src_ip, alert.sender_mac)
    return Spared(reason) if (reason := protection(block, settings, around)) else block


def protection(block: Block, settings: BlockingConfig, around: Surroundings) -> str | None:
    """Why the never-block list forbids this block, if it does. Ask again of standing blocks when the list changes."""
    if block.mac in settings.never_macs:
        return "it is in blocking.never_macs"
    if block.mac in around.own_macs:
        return "it is this gateway"
    if block.address is None:
        return None
    address = ip_address(block.address)
    reasons = {
        "it is this gateway": block.address in around.own_addresses or address.is_loopback,
        "it is a router": block.address in around.routers,
        "it is a DNS resolver": block.address in around.resolvers,
        "it is the broker": block.address in around.brokers,
        "it is in blocking.never": any(address in network for network in settings.never),
        "it is not one host's address": address.is_unspecified or address.is_multicast,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _block_forger(alert: Alert, settings: BlockingConfig, around: Surroundings) -> Block | Spared:
    """A device of ours that makes up its source addresses can be stopped only by its MAC."""
    device = alert.device
    if device is None or device.role != "attacker" or device.mac is None:
        return Spared("it has many sources")
    if sum("." in address for address in around.addresses_at(device.mac)) > 1:
        return Spared(f"several hosts share the MAC {device.mac}, as behind a repeater")
    return _doubt(device.ip, device.mac, settings, around) or Block(None, device.mac)


def _doubt(address: str, mac: str | None, settings: BlockingConfig, around: Surroundings) -> Spared | None:
    """What speaks against blocking a host on the link. A host is protected under each of its addresses."""
    if mac is None or mac in around.own_macs:
        return Spared("its MAC was not seen, and a neighbour may have forged its address")
    for known in (address, *around.addresses_at(mac)):
        if reason := protection(Block(known, mac), settings, around):
            return Spared(reason)
    if (address, mac) not in around.neighbours:
        return Spared(f"the neighbour table does not have it at {mac}, so its address may be forged", address)
    return None


def _routes(mac: str, around: Surroundings) -> bool:
    return mac in around.own_macs or not around.routers.isdisjoint(around.addresses_at(mac))
