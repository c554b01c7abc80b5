"""Compares what a detector said about one file with that file's labels."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from quickthorn.alert import Alert
from quickthorn_compile.labels import ROUNDING_S, Attack, LabelledFile, LabelledTraffic, names_one_of

GRACE_S = 60
"""How long after an attack's end an alert still counts."""
SILENCE_S = 300
"""A longer gap is taken for a pause in the recording, and is no time in which a false alarm could have come."""


class Notice(NamedTuple):
    """As much of an alert as judging needs, so that other detectors can be judged the same way."""

    incident: str
    time_s: float
    kind: str
    """Empty for a detector that names none."""
    src_ip: str | None
    dest_ip: str | None
    summary: str = ""


class Verdict(Struct, frozen=True):
    """What became of one attack. Kind, hosts and delay are those of the first alert that names it."""

    kind: str
    found: bool = False
    named_kind: str | None = None
    right_host: bool = False
    delay_s: float | None = None
    incidents: int = 0
    summary: str = ""


class Incident(Struct, frozen=True):
    time_s: float
    kind: str
    summary: str


class Outcome(Struct, frozen=True):
    name: str
    network: str
    packets: int
    active_s: float
    verdicts: tuple[Verdict, ...]
    others: tuple[Incident, ...]
    """The incidents that name no labelled attack. They are false in a benign file, and unjudged in any other."""
    rivals: dict[str, "Outcome"] = {}
    """How other detectors did on the same file, by name."""

    @property
    def benign(self) -> bool:
        return not self.verdicts


class Activity:
    """How much a file holds, added up as its times go by."""

    def __init__(self) -> None:
        self.count = 0
        self.active_s = 0.0
        self.first_s = math.inf
        self.last_s = -math.inf

    def add(self, times_s: NDArray[np.float64]) -> None:
        if len(times_s):
            gaps_s = np.diff(times_s, prepend=self.last_s)
            # Small steps back cancel the steps forward that follow them.
            self.active_s = max(0, self.active_s + float(gaps_s[np.abs(gaps_s) <= SILENCE_S].sum()))
            self.count += len(times_s)
            self.first_s, self.last_s = min(self.first_s, float(times_s.min())), float(times_s[-1])


def notices(alerts: Iterable[Alert]) -> list[Notice]:
    return [
        Notice(a.incident, datetime.fromisoformat(a.time).timestamp(), a.kind, a.src_ip, a.dest_ip, a.summary)
        for a in alerts
    ]


def judge(file: LabelledFile | LabelledTraffic, said: Sequence[Notice], activity: Activity) -> Outcome:
    """`said` is in the order in which it was said."""
    matches = [_finding(attack, file.attacks, said) for attack in file.attacks]
    verdicts = tuple(_verdict(*pair, activity.first_s) for pair in zip(file.attacks, matches, strict=True))
    explained = {notice.incident for matching in matches for notice in matching}
    others: dict[str, Incident] = {}
    for notice in said:
        if notice.incident not in explained:
            others.setdefault(notice.incident, Incident(notice.time_s, notice.kind, notice.summary))
    return Outcome(file.name, file.network, activity.count, activity.active_s, verdicts, tuple(others.values()))


def _finding(attack: Attack, attacks: Sequence[Attack], said: Sequence[Notice]) -> list[Notice]:
    """An alert of another kind is about something else if its incident is older, or if it fits another attack."""
    older = {notice.incident for notice in said if notice.time_s < attack.start_s - ROUNDING_S}

    def is_about_something_else(notice: Notice) -> bool:
        fitting = (other for other in attacks if other.kind == notice.kind and _names(notice, other))
        return notice.kind not in (attack.kind, "") and (notice.incident in older or any(fitting))

    return [notice for notice in said if _names(notice, attack) and not is_about_something_else(notice)]


def _names(notice: Notice, attack: Attack) -> bool:
    if not attack.start_s - ROUNDING_S <= notice.time_s <= attack.end_s + GRACE_S:
        return False
    is_anyone = not attack.sources and not attack.targets
    return is_anyone or names_one_of(notice.src_ip, attack.sources) or names_one_of(notice.dest_ip, attack.targets)


def _verdict(attack: Attack, matching: list[Notice], first_packet_s: float) -> Verdict:
    if not matching:
        return Verdict(attack.kind)
    first = matching[0]
    sides = ((first.src_ip, attack.sources), (first.dest_ip, attack.targets))
    return Verdict(
        attack.kind,
        found=True,
        named_kind=first.kind,
        right_host=all(names_one_of(address, listed) for address, listed in sides if address and listed),
        delay_s=round(max(0, first.time_s - max(attack.start_s, first_packet_s)), 3),
        incidents=len({notice.incident for notice in matching}),
        summary=first.summary,
    )
