"""Opens, updates and closes incidents, and words each step as an alert."""

import random
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from ipaddress import ip_address
from itertools import groupby
from math import ceil

from quickthorn.alert import Alert, Device, Role, Severity, Status
from quickthorn.batch import Finding
from quickthorn.incidents.flagging import Flag
from quickthorn.incidents.incident import DEFAULT_QUIET_S, Incident, severity, without_outvoted
from quickthorn.site import IgnoreRule, Network, Site
from quickthorn.text import counted

MAX_INCIDENTS: dict[Severity, int] = {"low": 128, "medium": 192, "high": 256}
"""How many may be under way when another of this severity begins. Lesser ones leave room for worse."""
IGNORED_KEPT = 64
OPENINGS_BURST = 20
OPENINGS_PER_S = 1 / 6
"""Openings beyond this burst and rate are held back, and one incident sums them up."""
UPDATE_S = 60
RENAME_S = 5
LATE_S = 600
"""Time that goes back by more than this is a clock that was set, not a late row."""


class Tracker:
    """Follows one timeline. With the same `salt`, the same flags give the same ids."""

    def __init__(self, site: Site, salt: str) -> None:
        self.site = site
        self.opened = self.ignored = self.held_back = 0
        self._salt = salt
        self._incidents: list[Incident] = []
        self._storm: Incident | None = None
        self._storm_size = 0
        self._overflowed = False
        self._ignored: deque[Incident] = deque(maxlen=IGNORED_KEPT)
        self._now_s = 0.0
        self._openings = float(OPENINGS_BURST)

    @property
    def open_count(self) -> int:
        return sum(incident.messages > 0 for incident in self._all())

    def observe(self, flags: Iterable[Flag]) -> list[Alert]:
        alerts = []
        for _, group in groupby(flags, key=lambda flag: ceil(flag.time_s)):
            second = list(group)
            alerts += self.advance(max(flag.time_s for flag in second))
            alerts += self._observe_second(second)
        return alerts

    def advance(self, time_s: float) -> list[Alert]:
        if time_s < self._now_s - LATE_S:
            self.step_clock(time_s - self._now_s)
        self._openings = min(self._openings + max(time_s - self._now_s, 0) * OPENINGS_PER_S, OPENINGS_BURST)
        self._now_s = max(time_s, self._now_s)
        over = sorted((each for each in self._all() if each.closes_s <= time_s), key=lambda each: each.closes_s)
        return [alert for incident in over for alert in self._close(incident, incident.closes_s)]

    def finish(self) -> list[Alert]:
        return [alert for incident in self._all() for alert in self._close(incident, self._now_s)]

    def step_clock(self, delta_s: float) -> None:
        self._now_s += delta_s
        for incident in self._all():
            incident.step_clock(delta_s)

    def _all(self) -> list[Incident]:
        return [*self._incidents, self._storm] if self._storm else list(self._incidents)

    def _observe_second(self, flags: list[Flag]) -> list[Alert]:
        taken, turned_away = self._assign(without_outvoted(flags))
        for incident, its_flags in taken.items():
            incident.absorb(its_flags)
        alerts, held = [], []
        for incident in sorted(taken, key=lambda each: -MAX_INCIDENTS[self._severity(each.view)]):
            if incident.messages or self._openings >= 1:
                self._openings -= not incident.messages
                alerts += self._publish(incident)
            else:
                self.held_back += not incident.held_back
                self._storm_size += not incident.held_back
                incident.held_back = True
                held.append(incident.view)
        self.held_back += len(turned_away)
        self._overflowed |= bool(turned_away)
        return alerts + self._sum_up((held + turned_away)[0]) if held or turned_away else alerts

    def _assign(self, flags: list[Flag]) -> tuple[dict[Incident, list[Flag]], list[Flag]]:
        """Each incident's flags, and those for whose incident there is no room."""
        taken: dict[Incident, list[Flag]] = {}
        turned_away = []
        # The broadest account of an attack comes first, so that its parts join it; answers to it come last.
        for flag in sorted(flags, key=lambda flag: (flag.finding.replies, -flag.finding.weight)):
            if self._is_ignored(flag):
                self.ignored += 1
                self._ignored.append(Incident("", flag.time_s, flag.time_s, flag))
                self._ignored[-1].note(flag.finding)
                continue
            takers = [incident for incident in self._incidents if incident.takes(flag, self.site)]
            if not takers:
                if self._is_provoked(flag):
                    continue
                if len(self._incidents) >= MAX_INCIDENTS[self._severity(flag)]:
                    turned_away.append(flag)
                    continue
                takers = [self._new_incident(flag)]
                self._incidents += takers
            incident = max(takers, key=lambda each: each.is_like(flag))
            incident.note(flag.finding)
            taken.setdefault(incident, []).append(flag)
        return taken, turned_away

    def _is_ignored(self, flag: Flag) -> bool:
        # A rule for the router's MAC is about the router, and not about the crowds whose packets it carries.
        mac = flag.finding.src_mac if self.site.ignore and self._attacker(flag.finding) else None
        return any(rule.mac in (None, mac) and _covers(rule, flag) for rule in self.site.ignore)

    def _is_provoked(self, flag: Flag) -> bool:
        """Whether it is only a target's answer to an attack, be that one an ignored one."""
        ignored = (each for each in self._ignored if abs(flag.time_s - each.last_s) < DEFAULT_QUIET_S)
        return flag.finding.replies and any(each.provokes(flag.finding) for each in (*self._incidents, *ignored))

    def _new_incident(self, flag: Flag) -> Incident:
        finding = flag.finding
        seed = (self._salt, self.site.gateway, flag.time_s, flag.kind, finding.src_ip, finding.dest_ip, finding.summary)
        name = f"{random.Random(repr(seed)).getrandbits(64):016x}"
        return Incident(name, min(finding.started_s, flag.time_s), flag.time_s, flag)

    def _sum_up(self, example: Flag) -> list[Alert]:
        count = max(self._storm_size, 1)
        amount = f"{'At least ' * self._overflowed}{counted(count, 'more incident')}"
        finding = Finding(
            started_s=example.time_s,
            src_ip=None,
            dest_ip=None,
            summary=f"{amount} began, too many to tell one by one; for example, {example.finding.summary}",
            evidence={"incidents": count},
        )
        view = example._replace(finding=finding, kind=self._storm.view.kind if self._storm else example.kind)
        self._storm = self._storm or self._new_incident(view)
        self._storm.view, self._storm.last_s = view, max(example.time_s, self._storm.last_s)
        return self._publish(self._storm)

    def _publish(self, incident: Incident) -> list[Alert]:
        if not incident.messages:
            self.opened += 1
            return [self._alert(incident, "open", incident.last_s)]
        if incident.view.kind == incident.published_kind:
            has_news = incident.view.time_s - incident.published_s >= UPDATE_S
        else:
            has_news = incident.last_s - incident.published_s >= RENAME_S
        return [self._alert(incident, "update", incident.last_s)] if has_news else []

    def _close(self, incident: Incident, time_s: float) -> list[Alert]:
        if incident is self._storm:
            self._storm, self._storm_size, self._overflowed = None, 0, False
        else:
            self._incidents.remove(incident)
        return [self._alert(incident, "closed", time_s)] if incident.messages else []

    def _alert(self, incident: Incident, status: Status, time_s: float) -> Alert:
        incident.messages += 1
        incident.published_s, incident.published_kind = time_s, incident.view.kind
        view, finding = incident.view, incident.view.finding
        device = self._device(finding) or self._one_attacker(incident)
        evidence = dict(finding.evidence)
        if len(incident.sources) > 1:
            evidence["some_sources"] = " ".join(sorted(incident.sources))
        return Alert(
            id=f"{incident.id}-{incident.messages}",
            incident=incident.id,
            status=status,
            gateway=self.site.gateway,
            time=_timestamp(time_s),
            started=_timestamp(incident.started_s),
            kind=view.kind,
            severity=severity(view.kind, device),
            score=round(view.score, 4),
            model=view.model,
            src_ip=finding.src_ip,
            dest_ip=finding.dest_ip,
            src_port=finding.src_port,
            dest_port=finding.dest_port,
            proto=finding.proto,
            device=device,
            summary=finding.summary,
            evidence=evidence,
            source_verified=finding.source_verified,
            sender_mac=finding.sender_mac,
            answers=finding.replies,
        )

    def _severity(self, flag: Flag) -> Severity:
        return severity(flag.kind, self._device(flag.finding))

    def _attacker(self, finding: Finding) -> str | None:
        """Many sources behind one MAC are the Internet behind a router if the target is here, and else are forged."""
        if finding.src_ip is not None:
            return finding.src_ip
        target = finding.dest_ip
        # A home's IPv6 addresses are public, and a replay does not know them. Their own MACs give them away.
        is_here = target is not None and (self.site.is_home(target) or (":" in target and finding.dest_mac is not None))
        return None if is_here else finding.forger_ip

    def _one_attacker(self, incident: Incident) -> Device | None:
        """Where several devices of ours attack an outside host together, the owner needs one to start with."""
        if incident.view.finding.src_ip is not None:
            return None
        senders = (finding for finding in incident.sources.values() if finding.src_mac and not finding.replies)
        return next(filter(None, map(self._device, senders)), None)

    def _device(self, finding: Finding) -> Device | None:
        """Our attacker if there is one, since that is the device to unplug; else our victim."""
        parties: list[tuple[str | None, str | None, Role]] = [
            (self._attacker(finding), finding.src_mac, "attacker"),
            (finding.dest_ip, finding.dest_mac, "victim"),
        ]
        for address, mac, role in parties:
            if address is not None and self.site.is_home(address):
                return Device(address, mac, self.site.names.get(mac or "") or self.site.names.get(address), role)
        return None


def _timestamp(time_s: float) -> str:
    return datetime.fromtimestamp(max(time_s, 0), UTC).isoformat(timespec="microseconds")


def _covers(rule: IgnoreRule, flag: Flag) -> bool:
    finding = flag.finding
    return (
        _within(finding.src_ip, rule.address)
        and _within(finding.dest_ip, rule.target)
        and rule.kind in (None, flag.kind)
        and rule.port in (None, finding.dest_port)
    )


def _within(address: str | None, network: Network | None) -> bool:
    return network is None or (address is not None and ip_address(address) in network)
