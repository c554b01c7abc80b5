"""Teaches a host model what traffic looks like after a flow export."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from quickthorn.engine import FLOW_RECORDS
from quickthorn.ipfix.timeline import LONGEST_PLAY_NS, SECOND
from quickthorn.model import BENIGN, Model
from quickthorn.sdn.screen import DIVERT_THRESHOLD
from quickthorn.sources.capture import read_packets
from quickthorn_compile.evaluation import as_text, evaluate_traffic, summarise
from quickthorn_compile.hosts import recipe
from quickthorn_compile.hosts.corpus import lessons
from quickthorn_compile.hosts.fitting import Fitter
from quickthorn_compile.hosts.rows import EXTENTS, Examples, examples_of
from quickthorn_compile.labels import LabelledFile, LabelledTraffic
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.learners.training import Job
from quickthorn_compile.two_stage.course import SYNTHETIC_SETS, StageCourse, small_fitter
from quickthorn_compile.two_stage.export import FIREWALL, ROUTER, SWITCH, Exporter, as_one_link, played

NOT_IN_RECORDS = ("arp", "resident", "stalls", "fragments", "same_size", "dismissed", "handshake", "request", "repeat")
"""What needs MACs, single packets' sizes or windows, or the order of turns."""
FLOWS = "flows_300s"
FEATURES = {
    name: direction
    for name, direction in recipe.DETECTOR_FEATURES.items()
    if not any(word in name for word in (*NOT_IN_RECORDS, "pushes_1s"))
} | dict.fromkeys(("flows_60s", FLOWS), recipe.RISES)
BY_CONNECTIONS = {f"{kind} by its flows": kind for kind in ("slow_dos", "brute_force")}
"""A switch's records show no connection opening, so there these attacks are measured in flows."""
RECALL = 0.98
"""The last few are slow attacks that records hardly show. Reaching them would divert ordinary polling too."""
LOWEST_DIVERT_THRESHOLD = 0.01


class RecordCourse(StageCourse):
    def fitter(self, files: Sequence[LabelledFile], job: Job) -> Fitter:
        taught = list(lessons(files, tuple(FEATURES), job.seed, _teach, SYNTHETIC_SETS))
        return small_fitter(taught, FEATURES, LEARNERS[job.learner], job.seed)

    def notes(self, fitter: Fitter, folds: Sequence[frozenset[str]], left_out: frozenset[str]) -> dict[str, object]:
        """The score that RECALL of the attacks reach, each judged by a model that never saw its network."""
        peaks = [
            float(fitter.detector(left_out | fold).predict_proba(examples.rows)[:, 1].max())
            for fold in (folds if len(folds) > 1 else ())
            for examples, _ in fitter.lessons
            if examples.kind != BENIGN and examples.network in fold
        ]
        reached = float(np.quantile(peaks, 1 - RECALL, method="lower")) if peaks else 0
        threshold = round(min(max(reached, LOWEST_DIVERT_THRESHOLD), 0.5), 4)
        recall = round(float(np.mean(np.array(peaks) >= threshold - 1e-4)), 3) if peaks else None
        return {FLOW_RECORDS: True, DIVERT_THRESHOLD: threshold, "divert_recall": recall}

    def judge(self, files: Sequence[LabelledFile], models_for: Callable[[str], Sequence[Model]]) -> str:
        return as_text(summarise(evaluate_traffic(exported_files(files, ROUTER), models_for, limits=())))


def exported_files(files: Iterable[LabelledFile], exporter: Exporter) -> Iterator[LabelledTraffic]:
    for file in files:
        captured = LabelledTraffic(file.name, file.network, read_packets(file.path), file.attacks)
        yield through(captured, exporter, np.random.default_rng(0))


def through(traffic: LabelledTraffic, exporter: Exporter, rng: np.random.Generator) -> LabelledTraffic:
    """The traffic as the collector plays it. Each attack's end is moved to where its last record is played."""
    longest_s = min(exporter.active_s, LONGEST_PLAY_NS / SECOND)
    attacks = [
        replace(each, end_s=each.end_s + exporter.idle_s + min(each.end_s - each.start_s, longest_s))
        for each in traffic.attacks
    ]
    return traffic._replace(packets=played(as_one_link(traffic.packets), exporter, rng), attacks=tuple(attacks))


def _teach(
    traffic: LabelledTraffic, features: tuple[str, ...], rng: np.random.Generator, *, rest_is_benign: bool
) -> list[Examples]:
    sampled = ROUTER._replace(sampling=int(rng.choice([10, 100, 1000])))
    others = [FIREWALL] if traffic.attacks else [FIREWALL, sampled]
    exporters = [SWITCH, ROUTER, *others]
    if rest_is_benign:  # there is much of that, so one exporter will do
        exporters = [[SWITCH, SWITCH, ROUTER, ROUTER, ROUTER, *others][rng.integers(5 + len(others))]]
    taught = []
    for exporter in exporters:
        seen = through(traffic, exporter, rng)
        if exporter == SWITCH:
            renamed = {kind: name for name, kind in BY_CONNECTIONS.items()}
            seen = seen._replace(attacks=tuple(replace(a, kind=renamed.get(a.kind, a.kind)) for a in seen.attacks))
        taught += [
            _restored(each, features) for each in examples_of(seen, features, rng, rest_is_benign=rest_is_benign)
        ]
    return [each for each in taught if len(each.rows)]


def _restored(examples: Examples, features: tuple[str, ...]) -> Examples:
    if not (kind := BY_CONNECTIONS.get(examples.kind)):
        return examples
    return examples._replace(kind=kind, rows=examples.rows[examples.rows[:, features.index(FLOWS)] >= EXTENTS[kind][1]])
