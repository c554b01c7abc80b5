"""The papers' three ways to choose features. Each sees training rows only."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.data.dataset import Dataset
from quickthorn_compile.data.prepare import column_features, fit_preprocessing
from quickthorn_compile.learners import estimators
from quickthorn_compile.learners.sampling import at_most
from quickthorn_compile.learners.settings import Selection

SAMPLE_ROWS = 100_000
_PERMUTED_ROWS = 5000

Columns = NDArray[np.float32]
Labels = NDArray[np.int32]
Merits = NDArray[np.float64]


def _correlation(columns: Columns, owners: NDArray[np.intp], labels: Labels, seed: int) -> Merits:
    """The size of Pearson's correlation with being an attack."""
    from sklearn.feature_selection import r_regression

    merits = np.zeros(owners[-1] + 1)
    with np.errstate(invalid="ignore"):
        np.maximum.at(merits, owners, np.abs(r_regression(columns.astype(np.float64), labels > 0)))
    return merits


def _splits(columns: Columns, owners: NDArray[np.intp], labels: Labels, seed: int) -> Merits:
    """How many nodes of an XGBoost model split on it."""
    counts = estimators.xgboost(seed).fit(columns, labels).get_booster().get_score(importance_type="weight")
    return np.asarray(np.bincount(owners, [counts.get(f"f{column}", 0) for column in range(len(owners))]), np.float64)


def _permutation(columns: Columns, owners: NDArray[np.intp], labels: Labels, seed: int) -> Merits:
    """Mean decrease in accuracy: the votes for the right class that a forest loses when the feature is shuffled.

    Votes are counted and not decisions, since with many similar columns no single one changes a decision.
    """
    random = np.random.default_rng(seed)
    order = random.permutation(len(columns))
    held_out, fitted = np.split(order, [min(max(len(order) // 4, 1), _PERMUTED_ROWS)])
    forest = estimators.random_forest(seed).set_params(n_estimators=30).fit(columns[fitted], labels[fitted])
    right = labels[held_out, None] == forest.classes_

    def votes(rows: Columns) -> float:
        return float((forest.predict_proba(rows) * right).sum(axis=1).mean())

    rows, donors = columns[held_out], columns[random.permutation(held_out)]
    shuffled = [votes(np.where(owners == feature, donors, rows)) for feature in range(owners[-1] + 1)]
    return np.asarray(votes(rows) - np.array(shuffled))


class _Method(NamedTuple):
    merits: Callable[[Columns, NDArray[np.intp], Labels, int], Merits]
    least: float
    """The merit that a feature needs, unless a number of features is asked for."""
    by_halves: bool = False
    """Whether features hide each other's merit, so that the best few are found by dropping half at a time."""


METHODS: dict[Selection, _Method] = {
    "correlation": _Method(_correlation, 0.1),
    "splits": _Method(_splits, 3),
    "permutation": _Method(_permutation, 1e-3, by_halves=True),
}


def select_features(data: Dataset, method: Selection, top: int | None, seed: int) -> tuple[str, ...]:
    """The chosen features, best first. There is always at least one."""
    data = at_most(data, SAMPLE_ROWS, seed).without_empty_classes()
    preprocessing = fit_preprocessing(data, "none")
    merits = METHODS[method].merits(preprocessing.apply(data.rows), column_features(preprocessing), data.labels, seed)
    count = top or max(int((merits >= METHODS[method].least).sum()), 1)
    ranked = [data.features[index] for index in np.argsort(-merits, kind="stable")]
    if top and METHODS[method].by_halves and len(ranked) // 2 > top:
        return select_features(data.with_features(ranked[: len(ranked) // 2]), method, top, seed)
    return tuple(ranked[:count])
