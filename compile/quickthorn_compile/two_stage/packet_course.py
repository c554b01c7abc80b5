"""Teaches a packet model. Its counters start when a diversion does, so it learns from traffic that is joined late."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Batch
from quickthorn.meter.packet_batch import PacketBatch
from quickthorn.meter.packet_counters import ENDS, READINGS
from quickthorn.meter.pipeline import Pipeline
from quickthorn.meter.records import Packets
from quickthorn.meter.stations import Stations
from quickthorn.model import BENIGN
from quickthorn.site import Site
from quickthorn_compile.hosts.corpus import Lesson, lessons
from quickthorn_compile.hosts.fitting import Fitter
from quickthorn_compile.hosts.recipe import FALLS, FREE, RISES
from quickthorn_compile.hosts.rows import ATTACK_ROWS, BENIGN_ROWS, Examples
from quickthorn_compile.labels import Attack, LabelledFile, LabelledTraffic, attack_packets
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.learners.training import Job
from quickthorn_compile.scenarios.transforms import from_midway
from quickthorn_compile.two_stage.course import SYNTHETIC_SETS, StageCourse, small_fitter
from quickthorn_compile.two_stage.export import as_one_link

CART_FEATURES = 6
AFTERMATH_S = 600
MAX_PACKETS = 400_000
"""Of one capture, that are turned into rows."""


def _of(scopes: str, direction: int, *names: str) -> dict[str, int]:
    return {f"{scope}_{name}": direction for scope in scopes.split() for name in names}


FEATURES = {
    **_of("target pair source_service target_service pair_service", RISES, "flows_5s", "loose_5s", "unproven_120s"),
    **_of("pair source_service target_service", RISES, "novel_120s", "unproven_share"),
    **_of("target_service pair_service", RISES, "pushes_5s", "flows_120s", "same_size_5s", "same_size_share"),
    **_of("pair_service target_service", FREE, "ended_share", "sent_per_flow", "back_per_flow", "loose_per_flow"),
    **_of("source_service", RISES, "neighbours_120s", "neighbour_share"),
    **_of("source_service pair", FREE, "novel_share"),
    **dict.fromkeys(("size", "tcp", "udp", "syn", "ack", "closing", "proven", "reply"), FREE),
    **dict.fromkeys(("flow_sent", "flow_back", "web_port", "reflector_port"), FREE),
    **dict.fromkeys(("login_port", "fragment", "shut_window"), RISES),
    "group": FALLS,
}


def _sweep(readings: Any) -> Any:
    novel = np.maximum(readings["pair"]["novel_120s"], readings["source_service"]["novel_120s"])
    return np.minimum(novel, 2 * readings["source"]["unproven_120s"])


def _load(readings: Any) -> Any:
    return np.maximum.reduce([readings["target"][name] for name in ("loose_5s", "pushes_5s", "flows_5s")])


def _connections(readings: Any) -> Any:
    return readings["target_service"]["flows_120s"]


EXTENTS: dict[str, tuple[Callable[[Any], Any], float]] = {
    "scan": (_sweep, 24),
    "flood": (_load, 80),
    "amplification": (_load, 80),
    "slow_dos": (_connections, 48),
    "brute_force": (_connections, 7),
}
"""By kind: how much of the attack the counters hold, and the least that anyone could tell from normal traffic."""


class PacketCourse(StageCourse):
    input = "packet"

    def fitter(self, files: Sequence[LabelledFile], job: Job) -> Fitter:
        """A CART gets its six best features, as in the paper; `--top` gives any learner another number."""
        taught = list(lessons(files, tuple(FEATURES), job.seed, _teach, SYNTHETIC_SETS))
        fitter = small_fitter(taught, FEATURES, LEARNERS[job.learner], job.seed)
        if not (top := job.top or (CART_FEATURES if job.learner == "cart" else None)):
            return fitter
        best = np.sort(np.argsort(-fitter.detector(frozenset()).feature_importances_, kind="stable")[:top])
        narrowed = [Lesson(each._replace(rows=each.rows[:, best]), as_captured) for each, as_captured in taught]
        return small_fitter(narrowed, dict(list(FEATURES.items())[column] for column in best), fitter.learner, job.seed)


def read_counters(packets: Packets) -> NDArray[Any]:
    """The readings of every packet."""
    readings, filled = np.empty(len(packets), READINGS), 0

    def keep(batch: Batch) -> None:
        nonlocal filled
        assert isinstance(batch, PacketBatch)
        count = len(batch.readings)
        readings[filled : filled + count].view(np.uint8)[:] = batch.readings.view(np.uint8)
        filled += count

    pipeline = Pipeline(keep)
    pipeline.configure({"packet": ()}, Site())
    pipeline.feed(packets)
    assert filled == len(packets)
    return readings


def _teach(
    traffic: LabelledTraffic, features: tuple[str, ...], rng: np.random.Generator, *, rest_is_benign: bool
) -> list[Examples]:
    packets = as_one_link(traffic.packets[:MAX_PACKETS])
    if rng.random() < 0.4:
        packets = from_midway(packets, rng.uniform(0, 0.5))
    readings = read_counters(packets)
    chosen = [(attack.kind, _showing(packets, readings, attack, rng)) for attack in traffic.attacks]
    if rest_is_benign or not traffic.attacks:
        touched = np.zeros(len(packets), bool)
        for attack in traffic.attacks:
            touched |= attack_packets(packets, replace(attack, end_s=attack.end_s + AFTERMATH_S), replies=True)
        chosen.append((BENIGN, _hard_sample(readings, np.flatnonzero(~touched), rng)))
    batches = ((kind, PacketBatch(readings.take(rows), np.empty(0, ENDS), Stations(0))) for kind, rows in chosen)
    return [Examples(k, traffic.name, traffic.network, b.rows(features)) for k, b in batches if len(b.readings)]


def _showing(packets: Packets, readings: Any, attack: Attack, rng: np.random.Generator) -> NDArray[np.intp]:
    """As many of the first hundred packets that show it as of the next ten thousand, since the verdict is due early."""
    measure, least = EXTENTS.get(attack.kind, (_load, 0))
    rows = np.flatnonzero(attack_packets(packets, attack) & (measure(readings) >= least))
    if len(rows) <= ATTACK_ROWS:
        return rows
    ranks = np.exp(rng.uniform(np.log(ATTACK_ROWS), np.log(len(rows) + ATTACK_ROWS), ATTACK_ROWS)) - ATTACK_ROWS
    return np.asarray(rows[np.unique(ranks.astype(np.intp).clip(0, len(rows) - 1))])


def _hard_sample(readings: Any, rows: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """One packet makes a false incident, so keep some of those that look most like each kind, and some of the rest."""
    if len(rows) <= BENIGN_ROWS:
        return rows
    picks = [rng.choice(len(rows), BENIGN_ROWS // 3)]
    for measure in (_sweep, _load, _connections, lambda each: each["target"]["unproven_120s"]):
        extents = measure(readings)[rows]
        picks += [
            rng.choice(np.flatnonzero(extents >= share * extents.max()), BENIGN_ROWS // 12) for share in (0.5, 0.9)
        ]
    return rows[np.unique(np.concatenate(picks))]
