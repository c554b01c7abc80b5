"""Runs labelled traffic through the agent's own engine, and through the detectors that it is compared with."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from quickthorn.batch import Batch
from quickthorn.engine import Engine
from quickthorn.meter.records import Packets
from quickthorn.model import Model
from quickthorn.site import Site
from quickthorn.sources.capture import Capture
from quickthorn_compile.evaluation.baseline import RateRule
from quickthorn_compile.evaluation.judging import Activity, Notice, Outcome, judge, notices
from quickthorn_compile.labels import LabelledFile, LabelledTraffic

RULE_LIMITS = (100, 20_000)
"""Packets a second. The higher is FastNetMon's default."""
CURVE_LIMITS = (10, 20, 50, 100, 200, 500, 2000, 20_000)
CURVE_SHIFTS = (-6, -4, -3, -2, -1, 1, 2, 4)
"""Steps of the models' thresholds, in log-odds."""
_BLOCK_PACKETS = 8192


def rule_name(limit_per_s: float) -> str:
    return f"{limit_per_s:,} packets/s"


def shift_name(shift: float) -> str:
    return f"threshold {shift:+}"


def shifted_threshold(threshold: float, shift: float) -> float:
    """A threshold that is no probability is scaled instead."""
    scaled = threshold * math.exp(shift)
    return scaled / (scaled + 1 - threshold) if 0 < threshold < 1 else scaled


def _shifted(model: Model, shift: float) -> Model:
    other = copy.copy(model)
    other.spec = replace(model.spec, threshold=shifted_threshold(model.spec.threshold, shift))
    return other


def packet_blocks(file: LabelledFile | LabelledTraffic) -> Iterator[Packets]:
    """A file is streamed, so each block is valid until the next."""
    if isinstance(file, LabelledTraffic):
        for start in range(0, len(file.packets), _BLOCK_PACKETS):
            yield file.packets[start : start + _BLOCK_PACKETS]
    else:
        with Capture(file.path) as capture:
            yield from capture


def evaluate_traffic(
    files: Iterable[LabelledFile | LabelledTraffic],
    models_for: Callable[[str], Sequence[Model]],
    *,
    site: Site | None = None,
    limits: Sequence[float] = RULE_LIMITS,
    shifts: Sequence[float] = (),
) -> list[Outcome]:
    """Judge each file, from a fresh start, with the models that `models_for` gives for its network.

    Each outcome's rivals are the rate rule at each of `limits`, and the same models at each of `shifts`.
    """
    return [_evaluate(file, models_for(file.network), site or Site(), limits, shifts) for file in files]


def _evaluate(
    file: LabelledFile | LabelledTraffic,
    models: Sequence[Model],
    site: Site,
    limits: Sequence[float],
    shifts: Sequence[float],
) -> Outcome:
    engine = Engine(models, site)
    # The other thresholds score the first engine's rows, so that the packets are metered once.
    others = {shift_name(shift): Engine([_shifted(model, shift) for model in models], site) for shift in shifts}
    said: dict[str, list[Notice]] = {name: [] for name in ("", *others)}

    def share(batch: Batch) -> None:
        for name, other in others.items():
            said[name] += notices(other.score(batch))

    engine.observers.append(share)
    activity, rule = Activity(), RateRule(limits) if limits else None
    for packets in packet_blocks(file):
        activity.add(packets["time_ns"] / 1e9)
        if rule:
            rule.feed(packets)
        said[""] += notices(engine.feed(packets))
    if activity.count:  # a gateway would have waited for the second to end, as the rate rule does
        said[""] += notices(engine.advance(math.floor(activity.last_s) + 1))
    for name, each in ({"": engine} | others).items():
        said[name] += notices(each.finish())
    if rule:
        rule.finish()
        said |= {rule_name(limit): rule.notices(limit) for limit in limits}
    outcomes = {name: judge(file, told, activity) for name, told in said.items()}
    return replace(outcomes.pop(""), rivals=outcomes)
