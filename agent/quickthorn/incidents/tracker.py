"""Opens, updates and closes incidents, and words each step as an alert."""

import random
from collections.abc import Iterable
from datetime import UTC, datetime
from ipaddress import ip_address
from itertools import groupby
from math import ceil

from quickthorn.alert import Alert, Device, Status
from quickthorn.batch import Finding
from quickthorn.incidents.flagging import Flag
from quickthorn.incidents.incident import Incident, severity
from quickthorn.site import IgnoreRule, Network, Site

MAX_INCIDENTS = 256
OPENINGS_BURST = 20
OPENINGS_PER_S = 1 / 6
"""Openings beyond this burst and rate are held back, and one incident sums them up."""
UPDATE_S = 60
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
            incident.started_s += delta_s
            incident.last_s += delta_s
            incident.published_s += delta_s

    def _all(self) -> list[Incident]:
        return [*self._incidents, self._storm] if self._storm else list(self._incidents)

    def _observe_second(self, flags: list[Flag]) -> list[Alert]:
        taken: dict[str, tuple[Incident, list[Flag]]] = {}
        # The broadest account of an attack comes first, so that its parts join it; answers to it come last.
        for flag in sorted(flags, key=lambda flag: (flag.finding.replies, -flag.finding.weight)):
            if any(_silences(rule, flag) for rule in self.site.ignore):
                self.ignored += 1
            elif incident := self._incident_for(flag):
                incident.note(flag.finding)
                taken.setdefault(incident.id, (incident, []))[1].append(flag)
        alerts = []
        held = []
        for incident, its_flags in taken.values():
            is_new = not incident.kinds
            incident.absorb(its_flags)
            if incident.messages or self._openings >= 1:
                self._openings -= not incident.messages
                alerts += self._publish(incident)
            else:
                self.held_back += is_new
                self._storm_size += is_new
                held.append(incident)
        return alerts + self._sum_up(held) if held else alerts

    def _incident_for(self, flag: Flag) -> Incident | None:
        for incident in self._incidents:
            if incident.takes(flag, self.site):
                return incident
        if flag.finding.replies and any(incident.provokes(flag.finding) for incident in self._incidents):
            return None
        if len(self._incidents) >= MAX_INCIDENTS:
            unannounced = [incident for incident in self._incidents if not incident.messages]
            if not unannounced:
                self.held_back += 1
                return None
            self._incidents.remove(min(unannounced, key=lambda incident: incident.last_s))
        self._incidents.append(self._new_incident(flag))
        return self._incidents[-1]

    def _new_incident(self, flag: Flag) -> Incident:
        finding = flag.finding
        seed = (self._salt, self.site.gateway, flag.time_s, flag.kind, finding.src_ip, finding.dest_ip, finding.summary)
        name = f"{random.Random(repr(seed)).getrandbits(64):016x}"
        return Incident(name, min(finding.started_s, flag.time_s), flag.time_s, flag)

    def _sum_up(self, held: list[Incident]) -> list[Alert]:
        example = held[0].view
        finding = Finding(
            started_s=example.time_s,
            src_ip=None,
            dest_ip=None,
            summary=f"{self._storm_size:,} more incidents began, too many to list; one: {example.finding.summary}",
            evidence={"incidents": self._storm_size},
        )
        view = example._replace(finding=finding, kind=self._storm.view.kind if self._storm else example.kind)
        self._storm = self._storm or self._new_incident(view)
        self._storm.view, self._storm.last_s = view, example.time_s
        return self._publish(self._storm)

    def _publish(self, incident: Incident) -> list[Alert]:
        if not incident.messages:
            self.opened += 1
            return [self._alert(incident, "open", incident.last_s)]
        wait_s = UPDATE_S if incident.view.kind == incident.published_kind else UPDATE_S / 12
        return (
            [self._alert(incident, "update", incident.last_s)]
            if incident.last_s - incident.published_s >= wait_s
            else []
        )

    def _close(self, incident: Incident, time_s: float) -> list[Alert]:
        if incident is self._storm:
            self._storm, self._storm_size = None, 0
        else:
            self._incidents.remove(incident)
        return [self._alert(incident, "closed", time_s)] if incident.messages else []

    def _alert(self, incident: Incident, status: Status, time_s: float) -> Alert:
        incident.messages += 1
        incident.published_s, incident.published_kind = time_s, incident.view.kind
        view, finding = incident.view, incident.view.finding
        device = self._device(finding)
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
            severity=severity(view.kind, device is not None and device.role == "attacker"),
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

    def _device(self, finding: Finding) -> Device | None:
        """Our attacker if there is one, since that is the device to unplug; else our victim."""
        names, is_home = self.site.names, self.site.is_home
        target_is_ours = finding.dest_ip is not None and is_home(finding.dest_ip)
        # Many sources behind one MAC are the Internet behind a router if the target is ours, and forged if it is not.
        attacker = finding.src_ip or (None if target_is_ours else finding.forger_ip)
        if attacker is not None and is_home(attacker):
            return Device(
                attacker, finding.src_mac, names.get(finding.src_mac or "") or names.get(attacker), "attacker"
            )
        if finding.dest_ip is not None and target_is_ours:
            name = names.get(finding.dest_mac or "") or names.get(finding.dest_ip)
            return Device(finding.dest_ip, finding.dest_mac, name, "victim")
        return None


def _timestamp(time_s: float) -> str:
    return datetime.fromtimestamp(max(time_s, 0), UTC).isoformat(timespec="microseconds")


def _silences(rule: IgnoreRule, flag: Flag) -> bool:
    finding = flag.finding
    return (
        _within(finding.src_ip, rule.address)
        and _within(finding.dest_ip, rule.target)
        and rule.mac in (None, finding.src_mac)
        and rule.kind in (None, flag.kind)
        and rule.port in (None, finding.dest_port)
    )


def _within(address: str | None, network: Network | None) -> bool:
    return network is None or (address is not None and ip_address(address) in network)
