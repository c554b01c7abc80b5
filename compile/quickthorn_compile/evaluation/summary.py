"""Adds outcomes up: in all, by kind of attack and by network."""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from quickthorn_compile.evaluation.judging import Outcome, Verdict

BUSY_PACKETS_PER_S = 0.2
"""A network whose benign files average less is nearly silent, and its hours would flatter a false-alarm rate."""
_Z = 1.959964
Interval = tuple[float, float]


class Detection(Struct, frozen=True):
    """Counts are of attacks; the medians are over those found. Intervals are at 95%."""

    attacks: int
    found: int
    found_interval: Interval | None
    right_kind: int
    right_host: int
    median_delay_s: float | None
    median_incidents: float | None
    most_incidents: int


class FalseAlarms(Struct, frozen=True):
    files: int
    hours: float
    incidents: int
    per_day: float | None
    per_day_interval: Interval | None


class NetworkFigures(Struct, frozen=True):
    detection: Detection
    false_alarms: FalseAlarms
    busy: bool


class Figures(Struct, frozen=True, kw_only=True):
    detection: Detection
    false_alarms: FalseAlarms
    busy_false_alarms: FalseAlarms
    unlabelled_incidents: int
    """In files with attacks, but naming none of them."""
    by_kind: dict[str, Detection]
    by_network: dict[str, NetworkFigures]


class Report(Figures, frozen=True, kw_only=True):
    rivals: dict[str, Figures]
    files: list[Outcome]


def summarise(outcomes: Sequence[Outcome]) -> Report:
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.rivals)
    rivals = {name: _figures([o.rivals[name] for o in outcomes if name in o.rivals]) for name in names}
    own = _figures(outcomes)
    fields = {name: getattr(own, name) for name in Figures.__struct_fields__}
    return Report(**fields, rivals=rivals, files=[replace(outcome, rivals={}) for outcome in outcomes])


def _figures(outcomes: Sequence[Outcome]) -> Figures:
    networks: dict[str, list[Outcome]] = {}
    kinds: dict[str, list[Verdict]] = {}
    for outcome in outcomes:
        networks.setdefault(outcome.network, []).append(outcome)
        for verdict in outcome.verdicts:
            kinds.setdefault(verdict.kind, []).append(verdict)
    by_network = {name: _network(group) for name, group in sorted(networks.items())}
    return Figures(
        detection=_detection([verdict for outcome in outcomes for verdict in outcome.verdicts]),
        false_alarms=_false_alarms(outcomes),
        busy_false_alarms=_false_alarms([outcome for outcome in outcomes if by_network[outcome.network].busy]),
        unlabelled_incidents=sum(len(outcome.others) for outcome in outcomes if not outcome.benign),
        by_kind={kind: _detection(verdicts) for kind, verdicts in sorted(kinds.items())},
        by_network=by_network,
    )


def _network(outcomes: Sequence[Outcome]) -> NetworkFigures:
    false_alarms = _false_alarms(outcomes)
    packets = sum(outcome.packets for outcome in outcomes if outcome.benign)
    busy = packets >= BUSY_PACKETS_PER_S * false_alarms.hours * 3600
    return NetworkFigures(_detection([verdict for o in outcomes for verdict in o.verdicts]), false_alarms, busy)


def _detection(verdicts: Sequence[Verdict]) -> Detection:
    found = [verdict for verdict in verdicts if verdict.found]
    return Detection(
        attacks=len(verdicts),
        found=len(found),
        found_interval=share_interval(len(found), len(verdicts)) if verdicts else None,
        right_kind=sum(verdict.named_kind == verdict.kind for verdict in found),
        right_host=sum(verdict.right_host for verdict in found),
        median_delay_s=median(verdict.delay_s or 0 for verdict in found) if found else None,
        median_incidents=median(verdict.incidents for verdict in found) if found else None,
        most_incidents=max((verdict.incidents for verdict in found), default=0),
    )


def _false_alarms(outcomes: Sequence[Outcome]) -> FalseAlarms:
    benign = [outcome for outcome in outcomes if outcome.benign]
    days, incidents = sum(o.active_s for o in benign) / 86400, sum(len(o.others) for o in benign)
    if not days:
        return FalseAlarms(len(benign), 0, incidents, None, None)
    low, high = count_interval(incidents)
    return FalseAlarms(len(benign), days * 24, incidents, incidents / days, (low / days, high / days))


def share_interval(hits: int, trials: int) -> Interval:
    """Wilson's score interval."""
    middle, half = hits + _Z**2 / 2, _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    return max(0, (middle - half) / (trials + _Z**2)), min(1, (middle + half) / (trials + _Z**2))


def count_interval(count: int) -> Interval:
    """Garwood's exact interval for the mean of a Poisson count."""
    from scipy.special import gammaincinv

    return float(gammaincinv(count, 0.025)) if count else 0.0, float(gammaincinv(count + 1, 0.975))
