"""The switch's rules, as plain values."""

from enum import IntEnum
from typing import NamedTuple

from quickthorn.meter.records import TCP
from quickthorn.response.policy import Block
from quickthorn.sdn.suspect import Suspect

Match = tuple[tuple[str, object], ...]
"""Sorted, so that two rules are equal exactly when the switch takes them for one."""
IPV4, IPV6 = 0x0800, 0x86DD


class Action(IntEnum):
    """Each value is also the priority of the rules that have it."""

    FORWARD = 0
    COPY = 1
    """To the edge agent, and on its way as well: nothing waits for a verdict, or for a process that has died.

    It forwards, so it must rank below the operator's own rules, or it would let through what they drop.
    """
    TO_CONTROLLER = 55_000
    DROP = 60_000


class Rule(NamedTuple):
    action: Action
    match: Match = ()


def copy_rules(suspect: Suspect) -> list[Rule]:
    rules = []
    for source, target in (("src", "dst"), ("dst", "src")):
        match = _address(source, suspect.src_ip) | _address(target, suspect.dest_ip)
        if suspect.proto is not None:
            match["ip_proto"] = suspect.proto
        if suspect.port is not None:
            match[f"{'tcp' if suspect.proto == TCP else 'udp'}_{target}"] = suspect.port
        rules.append(Rule(Action.COPY, tuple(sorted(match.items()))))
    return rules


def drop_rules(block: Block) -> list[Rule]:
    """Only IP is dropped, so that the host still answers the controller's question of who it is."""
    mac: dict[str, object] = {"eth_src": block.mac} if block.mac else {}
    sources = [_address("src", block.address)] if block.address else [{"eth_type": IPV4}, {"eth_type": IPV6}]
    return [Rule(Action.DROP, tuple(sorted((source | mac).items()))) for source in sources]


def _address(end: str, address: str | None) -> dict[str, object]:
    if address is None:
        return {}
    return {"eth_type": IPV6, f"ipv6_{end}": address} if ":" in address else {"eth_type": IPV4, f"ipv4_{end}": address}
