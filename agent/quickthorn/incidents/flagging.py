"""Runs the models over a batch, and describes the rows that they flag."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quickthorn.batch import Batch, Finding
from quickthorn.features import meter_names
from quickthorn.meter.host_batch import HostBatch
from quickthorn.model import Model

ROWS_PER_SECOND = 48
"""How many flagged rows of one kind and second are described. A flood can flag thousands, and they say the same."""


class Flag(NamedTuple):
    time_s: float
    kind: str
    score: float
    model: str
    finding: Finding
    row: int = 0


class Detector(NamedTuple):
    model: Model
    namer: Model | None
    """Says which kind of attack a flagged row is, in place of the model's own classes."""

    def flags(self, batch: Batch) -> Iterator[Flag]:
        scores, classes = self.model.attack_scores(batch.rows(meter_names(self.model.spec)))
        flagged = np.flatnonzero(scores >= self.model.spec.threshold)
        if len(flagged) and isinstance(batch, HostBatch) and not knows_normal(self.model):
            flagged = flagged[batch.windows["routine"][flagged] == 0]
        if len(flagged) and hasattr(batch, "representatives"):
            flagged = batch.representatives(flagged)
        if not len(flagged):
            return
        if self.namer:
            names = self.namer.spec.classes
            _, kinds = self.namer.attack_scores(batch.rows(meter_names(self.namer.spec))[flagged])
        else:
            names, kinds = self.model.spec.classes, classes[flagged]
        times_s = batch.times_s[flagged]
        for position in _sample(times_s, kinds):
            row, kind = int(flagged[position]), names[kinds[position]]
            yield Flag(
                float(times_s[position]), kind, float(scores[row]), self.model.label, batch.finding(row, kind), row
            )


def knows_normal(model: Model) -> bool:
    """Such a model reads every source's window, and not only those that could be a known kind of attack."""
    return model.spec.input == "host" and "anomaly" in model.spec.classes


def detectors_of(models: Sequence[Model]) -> list[Detector]:
    """Pair each model with the first one after it that explains it, as they stand in a bundle."""
    return [
        Detector(model, next((other for other in models[index:] if other.spec.explains == model.spec.name), None))
        for index, model in enumerate(models)
        if model.spec.explains is None
    ]


def _sample(times_s: np.ndarray, kinds: np.ndarray) -> list[int]:
    """Positions spread evenly over each kind and second. The spread shifts with time, so no row is always left out."""
    if len(times_s) <= ROWS_PER_SECOND:
        return list(range(len(times_s)))
    seconds = np.ceil(times_s).astype(np.int64)
    groups = seconds * (int(kinds.max()) + 1) + kinds
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    rank = np.arange(len(order)) - np.repeat(starts, sizes)
    stride = np.repeat(-(-sizes // ROWS_PER_SECOND), sizes)
    return sorted(order[(rank + seconds[order]) % stride == 0].tolist())
