"""One attack: which flags belong to it, and what is known of it."""

from collections import Counter, deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from quickthorn.alert import Device, Severity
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
AFTERMATH_S = 1200
"""A host looks odd until its windows have forgotten its attack. An anomaly that lasts longer is a thing of its own."""
NAMING_SECONDS = 20
"""An incident has the kind that most of its last so many flagged seconds had."""
MAX_SOURCES = 8


@dataclass(eq=False)
class Incident:
    id: str
    started_s: float
    last_s: float
    view: Flag
    """The latest account of the attack as a whole."""
    kinds: deque[str] = field(default_factory=lambda: deque(maxlen=NAMING_SECONDS))
    sources: dict[str, Finding] = field(default_factory=dict)
    """The first few single sources, and what each was first seen to do."""
    targets: set[str] = field(default_factory=set)
    held_back: bool = False
    messages: int = 0
    published_s: float = 0.0
    published_kind: str = ""

    @property
    def closes_s(self) -> float:
        if self.view.finding.client is not None:
            return self.last_s + CLIENT_QUIET_S
        return self.last_s + QUIET_S.get(self.view.kind, DEFAULT_QUIET_S)

    def is_like(self, flag: Flag) -> bool:
        """Whether the two kinds may be names for one thing."""
        kinds = {flag.kind, self.view.kind}
        return len(kinds) == 1 or "anomaly" in kinds or kinds <= DENIAL_KINDS

    def takes(self, flag: Flag, site: Site) -> bool:
        """Whether the flag is part of this attack."""
        mine, other = self.view.finding, flag.finding
        if other.client is not None:
            return other.client == mine.client
        same_target = other.dest_ip in self.targets
        same_source = other.src_ip in self.sources or _same_mac(mine, other)
        if not same_target and not same_source:
            return other.src_ip is other.dest_ip is mine.src_ip is mine.dest_ip is None and self.is_like(flag)
        if not self.is_like(flag):
            if flag.time_s - self.last_s > TOGETHER_S:
                return False
            if same_source:
                return not self._runs_beside(flag) if None in (mine.dest_ip, other.dest_ip) else same_target
            # A crowd's flood is not the doing of one host that scans the same target, nor the other way round.
            return mine.src_ip is None and other.src_ip is None
        if flag.kind in DENIAL_KINDS and self.view.kind in DENIAL_KINDS:
            return same_target or None in (mine.dest_ip, other.dest_ip)
        if same_source:
            # A host of ours that scans or guesses its way around is one incident, whatever the targets.
            return same_target or None in (mine.dest_ip, other.dest_ip) or _from_home(other, site)
        if _from_home(other, site):  # it must not be lost among strangers, or behind another host of ours
            return mine.src_ip is None and all(map(site.is_home, self.sources))
        return other.src_ip is None or not _from_home(mine, site)

    def _runs_beside(self, flag: Flag) -> bool:
        """Whether one host floods and sweeps at once, as a bot does, and is not one attack under two names."""
        floods = flag.kind in DENIAL_KINDS
        if floods == (self.view.kind in DENIAL_KINDS):
            return False
        two_ports = len({self.view.finding.dest_port, flag.finding.dest_port} - {None}) == 2
        return two_ports or (floods and flag.finding.dest_ip is not None and len(self.kinds) > TOGETHER_S)

    def provokes(self, finding: Finding) -> bool:
        """Whether this is only the target answering the attack."""
        mine = self.view.finding
        from_target = finding.src_ip in self.targets or mine.dest_ip is None
        to_source = finding.dest_ip in self.sources or mine.src_ip is None
        named = finding.src_ip in self.targets or finding.dest_ip in self.sources
        return finding.replies and from_target and to_source and named

    def note(self, finding: Finding) -> None:
        if finding.src_ip is not None and len(self.sources) < MAX_SOURCES:
            self.sources.setdefault(finding.src_ip, finding)
        if finding.dest_ip is not None and len(self.targets) < MAX_SOURCES:
            self.targets.add(finding.dest_ip)

    def absorb(self, flags: list[Flag]) -> None:
        """Take in all of one second's flags."""
        time_s = max(flag.time_s for flag in flags)
        known = [flag for flag in flags if flag.kind != "anomaly"]
        if not known and self.view.kind != "anomaly":
            self.last_s = max(self.last_s, min(time_s, self.view.time_s + AFTERMATH_S))
            return
        self.last_s = max(self.last_s, time_s)
        if known and self.view.kind == "anomaly":
            self.kinds.clear()
        latest = _overview(known or flags)
        self.kinds.append(latest.kind)
        if latest.kind == self.view.kind or self.kinds.count(latest.kind) > self.kinds.count(self.view.kind):
            self.view = latest

    def step_clock(self, delta_s: float) -> None:
        self.started_s += delta_s
        self.last_s += delta_s
        self.published_s += delta_s
        self.view = self.view._replace(time_s=self.view.time_s + delta_s)


def without_outvoted(flags: list[Flag]) -> list[Flag]:
    """Of one second's flags between two hosts on one port, those that go with the majority on flood or no flood.

    A bot's broadest window holds its sweep and its flood, and may give the flood's target the sweep's name.
    """
    lead: Counter[object] = Counter()
    for flag in flags:
        if flag.kind != "anomaly" and None not in _ends(flag.finding):
            lead[_ends(flag.finding)] += 1 if flag.kind in DENIAL_KINDS else -1
    return [flag for flag in flags if lead[_ends(flag.finding)] * (1 if flag.kind in DENIAL_KINDS else -1) >= 0]


def severity(kind: str, device: Device | None) -> Severity:
    """An attack from one of our own devices means that it has been taken over, which is worse than being probed."""
    attacker_is_ours = device is not None and device.role == "attacker"
    if kind in DENIAL_KINDS or (kind == "brute_force" and attacker_is_ours):
        return "high"
    return "low" if kind == "anomaly" or (kind == "scan" and not attacker_is_ours) else "medium"


def _ends(finding: Finding) -> tuple[str | None, str | None, int | None]:
    return finding.src_ip, finding.dest_ip, finding.dest_port


def _same_mac(one: Finding, other: Finding) -> bool:
    """A device keeps its incident when it gets a new address."""
    return one.src_mac is not None and one.src_mac == other.src_mac and None not in (one.src_ip, other.src_ip)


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
    return sum(value is not None for value in _ends(finding)) + finding.source_verified
