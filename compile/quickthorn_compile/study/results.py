"""What a comparison finds: for one fold, for one learner, and for one question put to all learners."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from quickthorn_compile.data.giveaways import Giveaway
from quickthorn_compile.study.metrics import Curves
from quickthorn_compile.study.plan import Experiment

RESULTS_VERSION = 1


class FoldScore(NamedTuple):
    confusion: NDArray[np.int64]
    curves: Curves | None
    features: tuple[str, ...]
    importances: dict[str, float]
    fit_seconds: float
    predict_seconds: float
    bundle: bytes | None


class Cost(Struct, frozen=True):
    """Of the first fold's model, compiled for this machine and called from Python, preprocessing included."""

    ns_per_row: float
    library_bytes: int
    backend: str
    description: str


class Result(Struct, kw_only=True):
    """One object of results.json. docs/training.md describes each field."""

    version: int = RESULTS_VERSION
    learner: str
    dataset: str
    variation: str
    attack: str
    features: list[str]
    feature_count: int
    split: str
    duplicates: str
    epsilon: float | None
    rows: int
    accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    f1_at_real_share: float | None = None
    auc: float | None
    false_positives: int
    false_negatives: int
    fit_seconds: float
    predict_seconds: float
    compiled: Cost | None = None
    spread: dict[str, float | None]
    folds: list[dict[str, float | None]]
    classes: list[str]
    confusion: list[list[int]]
    importances: dict[str, float]

    @property
    def title(self) -> str:
        return self.learner if self.epsilon is None else f"{self.learner}, \u03b5 {self.epsilon:.3g}"


@dataclass(frozen=True)
class Trial:
    """The learners' results on one data set and one split."""

    experiment: Experiment
    attack: str
    description: list[str]
    giveaways: list[Giveaway]
    results: list[Result]
    curves: dict[str, Curves]
    """By result title, the mean over folds."""

    @property
    def part(self) -> str:
        """What tells it from the other trials of its study, if there are any."""
        attack = self.attack if self.experiment.task == "per-attack" else ""
        return ": ".join(filter(None, (self.experiment.name, attack)))

    @property
    def title(self) -> str:
        return self.part or self.results[0].dataset
