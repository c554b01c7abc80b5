"""One attack: which flags belong to it, and what is known of it."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from quickthorn.alert import Severity
from quickthorn.batch import Finding
from quickthorn.incidents.flagging import Flag
from quickthorn.site import Site

DENIAL_KINDS = frozenset({"flood", "amplification", "slow_dos"})
QUIET_S = {"flood": 60, "amplification": 60, "slow_dos": 240, "brute_force": 300}
DEFAULT_QUIET_S = 120
"""How long an attack must have stopped for before its incident closes. Slow attacks pause for longer."""
CLIENT_QUIET_S = 900
"""A web scanner may spend many minutes on requests that look ordinary."""
TOGETHER_S = 5
"""Flags of different kinds this close in time, between the same hosts, are views of one attack."""
MAX_SOURCES = 8


@dataclass(eq=False)
class Incident:
    id: str
    started_s: float
    last_s: float
    view: Flag
    """The latest account of the attack as a whole."""
    kinds: Counter[str] = field(default_factory=Counter)
    sources: set[str] = field(default_factory=set)
    """The first few single sources."""
    targets: set[str] = field(default_factory=set)
    messages: int = 0
    published_s: float = 0.0
    published_kind: str = ""

    @property
    def closes_s(self) -> float:
        if self.view.finding.client is not None:
            return self.last_s + CLIENT_QUIET_S
        return self.last_s + QUIET_S.get(self.view.kind, DEFAULT_QUIET_S)

    def takes(self, flag: Flag, site: Site) -> bool:
        """Whether the flag is part of this attack."""
        mine, other = self.view.finding, flag.finding
        if other.client is not None:
            return other.client == mine.client
        denial = flag.kind in DENIAL_KINDS and self.view.kind in DENIAL_KINDS
        related = denial or flag.kind == self.view.kind or "anomaly" in (flag.kind, self.view.kind)
        if not related and flag.time_s - self.last_s > TOGETHER_S:
            return False
        same_target = other.dest_ip is not None and other.dest_ip in self.targets
        if other.src_ip is not None and (other.src_ip in self.sources or _same_mac(mine, other)):
            # A host of ours that scans or guesses its way around is one incident, whatever the targets.
            roaming = related and not denial and site.is_home(other.src_ip)
            return same_target or roaming or None in (mine.dest_ip, other.dest_ip)
        if not same_target:
            return False
        if related:
            return denial or not (_from_home(mine, site) and _from_home(other, site))
        # A crowd's flood is not the doing of one host that scans the same target, nor the other way round.
        return mine.src_ip is None and other.src_ip is None

    def provokes(self, finding: Finding) -> bool:
        """Whether this is only the target answering the attack."""
        mine = self.view.finding
        from_target = finding.src_ip in self.targets or mine.dest_ip is None
        to_source = finding.dest_ip in self.sources or mine.src_ip is None
        named = finding.src_ip in self.targets or finding.dest_ip in self.sources
        return finding.replies and from_target and to_source and named

    def note(self, finding: Finding) -> None:
        if finding.src_ip is not None and len(self.sources) < MAX_SOURCES:
            self.sources.add(finding.src_ip)
        if finding.dest_ip is not None and len(self.targets) < MAX_SOURCES:
            self.targets.add(finding.dest_ip)

    def absorb(self, flags: list[Flag]) -> None:
        """Take in all of one second's flags."""
        self.last_s = max(flag.time_s for flag in flags)
        known = [flag for flag in flags if flag.kind != "anomaly"]
        if not known and self.view.kind != "anomaly":
            return
        latest = _overview(known or flags)
        if known:
            del self.kinds["anomaly"]
        self.kinds[latest.kind] += 1
        kind = max(self.kinds, key=lambda name: (self.kinds[name], name == self.view.kind))
        if latest.kind == kind:
            self.view = latest


def severity(kind: str, attacker_is_ours: bool) -> Severity:
    """An attack from one of our own devices means that it has been taken over, which is worse than being probed."""
    if kind in DENIAL_KINDS or (kind == "brute_force" and attacker_is_ours):
        return "high"
    return "low" if kind == "anomaly" or (kind == "scan" and not attacker_is_ours) else "medium"


def _same_mac(one: Finding, other: Finding) -> bool:
    """A device keeps its incident when it gets a new address."""
    return one.src_mac is not None and one.src_mac == other.src_mac and one.src_ip is not None


def _from_home(finding: Finding, site: Site) -> bool:
    return finding.src_ip is not None and site.is_home(finding.src_ip)


def _overview(flags: list[Flag]) -> Flag:
    """The most specific flag that accounts for most of the traffic, less whatever its equals disagree on."""
    heaviest = max(flag.finding.weight for flag in flags)
    major = [flag for flag in flags if flag.finding.weight > 0.6 * heaviest or flag.finding.weight == heaviest]
    best = max(major, key=lambda flag: (_detail(flag.finding), flag.score))
    many: dict[str, object] = {}
    for name in ("src_ip", "dest_ip", "dest_port", "proto"):
        if len({getattr(flag.finding, name) for flag in major} - {None}) > 1:
            many |= {name: None, "src_port": None}
    if "src_ip" in many:
        many |= {"src_mac": None, "sender_mac": None, "source_verified": False}
    if "dest_ip" in many:
        many |= {"dest_mac": None}
    return best._replace(finding=replace(best.finding, **many)) if many else best


def _detail(finding: Finding) -> int:
    named = (finding.src_ip, finding.dest_ip, finding.dest_port)
    return sum(value is not None for value in named) + finding.source_verified
