"""Fits the detector and the model that names its kinds, and chooses the threshold on networks left out."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickthorn.model import BENIGN
from quickthorn_compile.hosts import recipe
from quickthorn_compile.hosts.corpus import Lesson
from quickthorn_compile.learners.catalogue import Learner
from quickthorn_compile.scenarios.catalogue import NETWORK as SYNTHETIC

ATTACK_WEIGHT = 30.0
"""The weight of one attack, however many rows it has. A row of synthetic normal traffic weighs 1."""
CAPTURED_WEIGHT = 3.0
"""How much more real traffic weighs than synthetic."""
FLAGGED_FILES = 1 / 200
"""The share of normal captures from unseen networks that may reach the threshold."""
LOWEST_THRESHOLD = 0.95


@dataclass
class Fitter:
    lessons: Sequence[Lesson]
    features: Mapping[str, int]
    """Each with the way in which it may move the detector's score."""
    learner: Learner
    seed: int
    detector_params: recipe.Params = field(default_factory=recipe.DETECTOR_PARAMS.copy)
    namer_params: recipe.Params = field(default_factory=recipe.NAMER_PARAMS.copy)
    _detectors: dict[frozenset[str], Any] = field(default_factory=dict)

    def detector(self, left_out: frozenset[str]) -> Any:
        if left_out not in self._detectors:
            params = dict(self.detector_params.get(self.learner.name, {}))
            if name := recipe.CONSTRAINT_PARAMS.get(self.learner.name):
                params[name] = tuple(self.features.values())
            lessons = self._without(left_out)
            labels = [int(lesson.examples.kind != BENIGN) for lesson in lessons]
            self._detectors[left_out] = self._fit(lessons, labels, params)
        return self._detectors[left_out]

    def namer(self, left_out: frozenset[str]) -> tuple[Any, tuple[str, ...]]:
        lessons = [lesson for lesson in self._without(left_out) if lesson.examples.kind != BENIGN]
        kinds = tuple(sorted({lesson.examples.kind for lesson in lessons}))
        labels = [kinds.index(lesson.examples.kind) for lesson in lessons]
        rarity = np.sqrt(len(labels) / np.bincount(labels))[labels]  # or the commonest kind wins every doubtful row
        return self._fit(lessons, labels, self.namer_params.get(self.learner.name, {}), rarity), kinds

    def threshold(self, folds: Sequence[frozenset[str]], left_out: frozenset[str]) -> float:
        """Score each fold's normal captures with a model that saw neither them nor the networks left out."""
        peaks: dict[str, float] = defaultdict(float)
        for fold in folds if len(folds) > 1 else ():
            for examples, _ in self.lessons:
                if examples.kind == BENIGN and examples.network in fold:
                    scores = self.detector(left_out | fold).predict_proba(examples.rows)[:, 1]
                    peaks[examples.name] = max(peaks[examples.name], float(scores.max()))
        ranked = sorted(peaks.values(), reverse=True)
        highest_quiet = ranked[int(len(ranked) * FLAGGED_FILES)] if ranked else 0.0
        return min(max(math.ceil(highest_quiet * 1e4) / 1e4, LOWEST_THRESHOLD), 0.9999)

    def _without(self, left_out: frozenset[str]) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.examples.network not in left_out]

    def _fit(
        self, lessons: Sequence[Lesson], labels: Sequence[int], params: dict[str, object], boost: ArrayLike = 1
    ) -> Any:
        estimator = self.learner.build(self.seed)
        estimator.set_params(**params)
        sizes = [len(lesson.examples.rows) for lesson in lessons]
        rows = np.concatenate([lesson.examples.rows for lesson in lessons])
        return estimator.fit(
            rows, np.repeat(labels, sizes), sample_weight=np.repeat(np.multiply(_row_weights(lessons), boost), sizes)
        )


def _row_weights(lessons: Sequence[Lesson]) -> NDArray[np.float64]:
    """A long attack counts no more than a short one, nor a lab with many captures much more than a lab with one."""
    alike = Counter((each.examples.network, each.examples.kind) for each in lessons if each.as_captured)

    def weight(lesson: Lesson) -> float:
        examples = lesson.examples
        if examples.kind == BENIGN:
            return 1.0 if examples.network == SYNTHETIC else CAPTURED_WEIGHT
        whole = ATTACK_WEIGHT
        if lesson.as_captured:
            whole *= CAPTURED_WEIGHT / math.sqrt(alike[examples.network, examples.kind])
        return whole / max(len(examples.rows), 4)

    return np.array([weight(lesson) for lesson in lessons])


def network_folds(lessons: Sequence[Lesson], count: int, networks: set[str]) -> list[frozenset[str]]:
    """Deal the real networks into folds so that each kind of traffic is spread over them."""
    files: dict[str, Counter[str]] = {network: Counter() for network in networks}
    for lesson in lessons:
        if lesson.as_captured:
            files[lesson.examples.network][lesson.examples.kind] += 1
    folds: list[tuple[Counter[str], set[str]]] = [(Counter(), set()) for _ in range(min(count, len(files)))]
    for network in sorted(files, key=lambda name: (-files[name].total(), name)):
        held, members = min(folds, key=lambda fold: (sum(fold[0][kind] for kind in files[network]), len(fold[1])))
        held.update(dict.fromkeys(files[network], 1))
        members.add(network)
    return [frozenset(members) for _, members in folds]
