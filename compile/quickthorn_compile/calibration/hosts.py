"""From a site's host windows to its bundle: the base models, quieted, and a model of its normal."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from quickthorn.engine import Engine
from quickthorn.errors import InputError
from quickthorn.features import FEATURES
from quickthorn.model import BENIGN, Model
from quickthorn.sampling import Period, Sampler, unpacked
from quickthorn.text import printable
from quickthorn_compile.calibration import normal, quieting
from quickthorn_compile.calibration.suspects import Episode, columns_of, find_episodes, split_episodes
from quickthorn_compile.codegen import ModelSource
from quickthorn_compile.evaluation.judging import SILENCE_S
from quickthorn_compile.evaluation.presentation import moment
from quickthorn_compile.evaluation.replay import packet_blocks
from quickthorn_compile.labels import LabelledFile, LabelledTraffic
from quickthorn_compile.scenarios import ATTACKS, scenarios

log = logging.getLogger(__name__)

NORMAL_NAME = "site-normal"
REFERENCE_SEED = 11
BEFORE_ATTACK_S, AFTER_ATTACK_S = 30, 600
"""Around an attack no row is normal: it builds up unflagged, and fades from the windows slowly."""
ADVISED_S = 12 * 3600
_MOST_LISTED = 10


def sample_traffic(files: Iterable[LabelledFile | LabelledTraffic], models: Sequence[Model]) -> list[Period]:
    """What `run --record` would have written for these captures."""
    periods: list[Period] = []
    sampler = Sampler(models, periods.append)
    for file in files:
        engine = Engine(models)
        sampler.attach(engine)
        for packets in packet_blocks(file):
            engine.feed(packets)
        engine.finish()
        sampler.flush()
    return periods


def host_detector(models: Sequence[Model]) -> int:
    """The position of the model to calibrate."""
    if any(model.spec.name == NORMAL_NAME for model in models):
        raise InputError("that bundle is calibrated already: start from the one that it was made from")
    for index, model in enumerate(models):
        if model.spec.input == "host" and not model.spec.explains:
            return index
    raise InputError("calibrating on packets needs a model that reads hosts, as the default does")


def calibrate_hosts(
    periods: Sequence[Period], sources: Sequence[ModelSource], models: Sequence[Model], *, trust: bool = False
) -> list[ModelSource]:
    """`sources` and `models` are the same bundle. `trust` takes all that was flagged for false alarms."""
    index = host_detector(models)
    model, periods = models[index], _usable(periods, models[index])
    episodes = find_episodes(periods, model)
    attacks, false_alarms = ([], episodes) if trust else split_episodes(episodes)
    _list(logging.WARNING, "This traffic seems to hold an attack", attacks)
    if attacks:
        log.warning("That is neither quieted nor learned as normal. If you know it to be harmless, add --trust")
    if not episodes:
        log.info("%s has no false alarm to quiet in this traffic", model.label)
    quieted = _quieted(sources[index], model, false_alarms)
    clean = [period for period in periods if not any(_taints(attack, period) for attack in attacks)]
    return [*sources[:index], quieted, *sources[index + 1 :], *_normal(clean, _seconds(periods))]


def _usable(periods: Sequence[Period], model: Model) -> list[Period]:
    """In order of time. A recording that went on across an upgrade starts with periods of other features."""
    if not periods:
        raise InputError("there is too little traffic to calibrate from: capture or record some hours of a normal day")
    needed = {name: FEATURES["host"].get(name) for name in (*model.features, *normal.FEATURES)}
    usable = [period for period in periods if needed.items() <= period.features.items()]
    if not usable:
        raise InputError("the recording is from a release with other features: record again")
    if len(usable) < len(periods):
        log.warning("Leaving out what a release with other features recorded")
    if any(period.model != model.label for period in usable):
        log.warning("The recording notes what another model flagged, so some false alarms of %s may stay", model.label)
    return sorted(usable, key=lambda period: period.start_s)


def _taints(attack: Episode, period: Period) -> bool:
    return attack.first_s - BEFORE_ATTACK_S <= period.end_s and period.start_s <= attack.last_s + AFTER_ATTACK_S


def _list(level: int, heading: str, episodes: Sequence[Episode]) -> None:
    worst_first = sorted(episodes, key=lambda episode: -episode.margin)
    for episode in worst_first[:_MOST_LISTED]:
        suspect = episode.suspect
        log.log(level, "%s: %s, %s", heading, moment(episode.first_s), printable(f"{suspect.kind}: {suspect.summary}"))
    if len(episodes) > _MOST_LISTED:
        log.log(level, "And %d more", len(episodes) - _MOST_LISTED)


def _quieted(source: ModelSource, model: Model, false_alarms: list[Episode]) -> ModelSource:
    if not false_alarms:
        return source
    if source.preprocessing or model.spec.classes[0] != BENIGN or not quieting.can_be_quieted(source.model):
        _list(logging.WARNING, "Not quieted, since only boosted trees with one score can be", false_alarms)
        return source
    reference = quieting.reference_rows(model, scenarios(ATTACKS, REFERENCE_SEED))
    boxes, refused = quieting.draw_boxes(false_alarms, reference)
    _list(logging.INFO, "Quieted", [episode for box in boxes for episode in box.episodes])
    _list(logging.WARNING, "Not quieted, since that would hide real attacks", refused)
    if refused:
        log.warning("If that is your own doing, name its source under `ignore` in the gateway's config")
    training = {**(source.training or {}), "calibrated_from": model.label, "quieted_patterns": len(boxes)}
    return replace(source, model=quieting.with_boxes(source.model, boxes), training=training)


def _stretch(period: Period) -> normal.Stretch:
    columns = columns_of(period, normal.FEATURES)
    ordinary, extreme = (
        unpacked(rows).reshape(-1, len(period.features))[:, columns] for rows in (period.ordinary, period.extreme)
    )
    weights = np.repeat([max(period.seen, 1) / max(len(ordinary), 1), 1], [len(ordinary), len(extreme)])
    return normal.Stretch(np.concatenate([ordinary, extreme]), weights)


def _seconds(periods: Sequence[Period]) -> float:
    gaps_s = [max(0, later.start_s - period.end_s) for period, later in pairwise(periods)]
    return sum(period.end_s - period.start_s for period in periods) + sum(gap for gap in gaps_s if gap <= SILENCE_S)


def _normal(periods: Sequence[Period], given_s: float) -> list[ModelSource]:
    """The scraps between attacks would make the site's everyday traffic an anomaly."""
    seconds = _seconds(periods)
    if not periods or seconds < min(given_s / 2, ADVISED_S):
        log.warning("Too little traffic is left to learn the site's normal, so the bundle will raise no `anomaly`")
        return []
    span = f"{seconds / 3600:.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
    fitted = normal.fit_normal([_stretch(period) for period in periods], seconds)
    log.info("Learned the site's normal from %s of traffic", span)
    if seconds < ADVISED_S:
        log.warning("That is under half a day: expect `anomaly` alerts for large transfers that it did not include")
    source = ModelSource(
        fitted.compilable(),
        name=NORMAL_NAME,
        input="host",
        features=normal.FEATURES,
        classes=(BENIGN, "anomaly"),
        threshold=0.5,
        training={"learner": "hbos", "hours": round(seconds / 3600, 1)},
        score=fitted.scores,
    )
    return [source]
