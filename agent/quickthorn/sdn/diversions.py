"""The diversions in force: which to open, how many there may be, and when each ends. It reads no clock."""

import os
from collections.abc import Collection, Iterable
from ipaddress import ip_address

from quickthorn.incidents.flagging import Flag
from quickthorn.sdn.messages import REPEAT_S, Diversion
from quickthorn.sdn.settings import DiversionConfig
from quickthorn.sdn.suspect import Suspect

PER_HOST = 4
"""A host with this many diversions gets one for all of its traffic, and no more."""
GRACE_S = 5
"""How long a diversion outlasts the examination, for the verdict to come."""
MAX_RESTING = 1024


class Diversions:
    """Each gets one verdict. The suspect then rests, and is diverted again if stage 1 still flags it."""

    def __init__(self, settings: DiversionConfig) -> None:
        self._settings = settings
        self.ends_s: dict[Diversion, float] = {}
        self._announced_s: dict[Diversion, float] = {}
        self._resting: dict[Suspect, float] = {}
        self.over_cap = 0

    def consider(self, flags: Iterable[Flag], now_s: float, blocked: Collection[str | None] = ()) -> list[Diversion]:
        """Open what these flags call for. A source that is `blocked` would show the edge agent nothing."""
        self._resting = {suspect: until_s for suspect, until_s in self._resting.items() if until_s > now_s}
        opened = []
        for suspect in _suspects(flags):
            taken = [diversion.suspect for diversion in self.ends_s]
            if (suspect.src_ip and suspect.src_ip in blocked) or any(
                other.covers(suspect) for other in (*taken, *self._resting)
            ):
                continue
            if len(taken) >= self._settings.most:
                self.over_cap += 1
                continue
            opened.append(self._open(_widened(suspect, taken), now_s))
        return opened

    def to_announce(self, now_s: float) -> list[Diversion]:
        """The new ones, and those whose turn has come again."""
        before = self._announced_s
        due = [each for each in self.ends_s if each not in before or now_s - before[each] >= REPEAT_S]
        self._announced_s = {each: before.get(each, now_s) for each in self.ends_s} | dict.fromkeys(due, now_s)
        return due

    def settle(self, diversion: Diversion, now_s: float) -> bool:
        """End it on a verdict. False if it is not open, as when a verdict is sent a second time."""
        if self.ends_s.get(diversion, now_s) <= now_s:
            return False
        del self.ends_s[diversion]
        if len(self._resting) < MAX_RESTING:
            self._resting[diversion.suspect] = now_s + self._settings.rest
        return True

    def expire(self, now_s: float) -> list[Diversion]:
        over = [diversion for diversion, ends_s in self.ends_s.items() if ends_s <= now_s]
        for diversion in over:
            del self.ends_s[diversion]
        return over

    def _open(self, suspect: Suspect, now_s: float) -> Diversion:
        duration_s, packets = self._settings.duration, self._settings.packets
        diversion = Diversion(id=os.urandom(16).hex(), suspect=suspect, duration_s=duration_s, packets=packets)
        self.ends_s[diversion] = now_s + duration_s + GRACE_S
        return diversion


def _suspects(flags: Iterable[Flag]) -> list[Suspect]:
    """The heaviest first. Where a narrower suspect has most of a wider one's traffic, it stands for both."""
    weights: dict[Suspect, float] = {}
    for flag in flags:
        if len({ip_address(host).version for host in (flag.finding.src_ip, flag.finding.dest_ip) if host}) == 1:
            suspect = Suspect.of(flag.finding)
            weights[suspect] = max(weights.get(suspect, 0), flag.finding.weight)
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)[:256]
    return [
        wide
        for wide in ranked
        if not any(
            weights[other] > 0.6 * weights[wide] and other is not wide and wide.covers(other) for other in ranked
        )
    ]


def _widened(suspect: Suspect, taken: list[Suspect]) -> Suspect:
    if suspect.dest_ip and sum(other.dest_ip == suspect.dest_ip for other in taken) >= PER_HOST:
        return Suspect(dest_ip=suspect.dest_ip)
    if suspect.src_ip and sum(other.src_ip == suspect.src_ip for other in taken) >= PER_HOST:
        return Suspect(src_ip=suspect.src_ip)
    return suspect
