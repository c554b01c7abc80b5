"""The message that the agent publishes. docs/alerts.md describes each field."""

from typing import Literal

from msgspec import Struct

KINDS = ("flood", "amplification", "slow_dos", "scan", "brute_force", "anomaly")
"""The kinds that Quickthorn's own models name. A user's model may name others."""

Status = Literal["open", "update", "closed"]
Severity = Literal["low", "medium", "high"]
Role = Literal["attacker", "victim"]
Evidence = dict[str, int | float | str]


class Device(Struct, frozen=True):
    """The host of ours that an incident involves."""

    ip: str
    mac: str | None
    name: str | None
    role: Role


class Alert(Struct, frozen=True, kw_only=True):
    """One message about one incident. An address or port is None where there are many."""

    schema: int = 1
    id: str
    incident: str
    status: Status
    gateway: str
    time: str
    started: str
    kind: str
    severity: Severity
    score: float
    model: str
    src_ip: str | None
    dest_ip: str | None
    src_port: int | None = None
    """Of one of the incident's flows, as an example, where both hosts and the target's port are single."""
    dest_port: int | None
    proto: str | None
    device: Device | None
    summary: str
    evidence: Evidence
    source_verified: bool = False
    """Whether `src_ip` completed a TCP handshake with the target, which a forged address cannot do."""
    sender_mac: str | None = None
    """The MAC that most frames from `src_ip` came from: that host's, a router's or a forger's."""
    answers: bool = False
    """Whether the traffic is answers, which forged requests can draw from an innocent host."""
