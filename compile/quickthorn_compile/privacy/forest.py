"""A private random forest: splits by private selection, and leaves from noisy counts.

A split asks whether a feature lies in an interval. An attack is often a narrow band, which one threshold cannot part
from the rest, so that a noisy choice among thresholds would have nothing to go by. The number of trees and their depth
follow the budget, down to a single shallow tree.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from quickthorn_compile.privacy.base import (
    BINS,
    ROW,
    SIZES_SHARE,
    Bounds,
    ClassWeight,
    PrivateClassifier,
    Sample,
    Values,
)
from quickthorn_compile.privacy.curator import Integers

LEAVES_SHARE = 0.15
SPLITS_SHARE = 1 - SIZES_SHARE - LEAVES_SHARE
MOST_TREES = 100
MOST_DEPTH = 7
PRIOR_ROWS = 2
"""A node leans on its parent's share of attacks as if on this many rows, in units of its noise."""
BELOW, LAST = np.triu_indices(BINS, 1)
"""Every interval: the bin just below it, and its last bin. One from the bottom is the outside of one to the top."""


class PrivateTree(NamedTuple):
    """A complete tree in heap order: a row goes from node i to 2i + 2 if low < value <= high, and else to 2i + 1."""

    features: NDArray[np.intp]
    lows: Values
    highs: Values
    leaves: Values

    def scores(self, rows: Values) -> Values:
        nodes, index = np.zeros(len(rows), np.intp), np.arange(len(rows))
        for _ in range(len(self.features).bit_length()):
            values = rows[index, self.features[nodes]]
            nodes = 2 * nodes + 1 + ((self.lows[nodes] < values) & (values <= self.highs[nodes]))
        return self.leaves[nodes - len(self.features)]


class PrivateRandomForest(PrivateClassifier):
    """`n_estimators` and `max_depth` are chosen by the budget and the noisy class sizes, unless given."""

    mechanism = "splits by permute-and-flip, leaf counts with discrete Laplace noise"

    def __init__(
        self,
        epsilon: float = 1.0,
        *,
        bounds: Bounds | None = None,
        classes: tuple[Any, Any] = (0, 1),
        class_weight: ClassWeight = None,
        n_estimators: int | None = None,
        max_depth: int | None = None,
    ) -> None:
        super().__init__(epsilon, bounds=bounds, classes=classes, class_weight=class_weight)
        self.n_estimators = n_estimators
        self.max_depth = max_depth

    def _check_params(self) -> None:
        super()._check_params()
        for name, most in (("n_estimators", MOST_TREES), ("max_depth", MOST_DEPTH)):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and 0 < value <= most):
                raise ValueError(f"{name} must be a whole number from 1 to {most}")

    def _fit(self, sample: Sample) -> None:
        trees = self.n_estimators or int(np.clip(np.sqrt(sample.strength) / 30, 1, 10))
        depth = self.max_depth or int(np.clip(round(np.log2(sample.strength / trees / 40)), 1, MOST_DEPTH - 1))
        bins = sample.bins(BINS)
        offers = len(bins) if trees == 1 else max(2 * len(bins) // 3, 8)
        self.trees_ = []
        for _ in range(trees):
            offered = np.random.default_rng().permutation(len(bins))[:offers]
            splits, nodes = _grow(sample, bins[offered], depth, SPLITS_SHARE / trees)
            features, intervals = offered[splits // len(LAST)], splits % len(LAST)
            tops = np.array([BELOW[intervals], LAST[intervals]]) + 1
            lows, highs = np.where(tops < BINS, self._low[features] + self._span[features] * tops / BINS, np.inf)
            self.trees_.append(PrivateTree(features, lows, highs, _leaves(sample, nodes, depth, LEAVES_SHARE / trees)))

    def _margins(self, rows: Values) -> Values:
        return np.asarray(logit(np.mean([tree.scores(rows) for tree in self.trees_], axis=0)))


def _grow(sample: Sample, bins: NDArray[np.uint8], depth: int, share: float) -> tuple[Integers, NDArray[np.intp]]:
    """Each node's split, and each row's leaf. A level's nodes share no row, so they share one price."""
    nodes, index = np.zeros(len(sample.labels), np.intp), np.arange(len(sample.labels))
    splits = []
    for level in range(depth):
        counts = np.stack([sample.count(nodes * BINS + each, BINS << level) for each in bins], axis=1)
        weights = (counts * sample.search_weights[:, None, None]).reshape(2, len(bins), -1, BINS)
        costs = (_split_costs(weights[:, :, node]) for node in range(2**level))
        chosen = sample.curator.least_of_each(costs, ROW, share / depth, "splits")
        features, intervals = np.divmod(np.array(chosen)[nodes], len(LAST))
        values = bins[features, index]
        nodes = 2 * nodes + ((BELOW[intervals] < values) & (values <= LAST[intervals]))
        splits += chosen
    return np.array(splits), nodes


def _split_costs(weights: Integers) -> Integers:
    """From (2, features, BINS), the weight that each feature and interval leaves in the minority of its side."""
    sums = weights.cumsum(axis=2)
    inside = sums[:, :, LAST] - sums[:, :, BELOW]
    return np.asarray(np.minimum(*inside) + np.minimum(*(sums[:, :, -1:] - inside)))


def _leaves(sample: Sample, nodes: NDArray[np.intp], depth: int, share: float) -> Values:
    """Each leaf's share of attacks. One with few rows beside its noise takes after its ancestors."""
    counts = sample.curator.sums(sample.count(nodes, 2**depth), 1, share, "leaves")
    weights = sample.final_weights / ROW
    noise = 1 / (share * sample.curator.epsilon)
    scores = np.full(1, 0.5)
    for level in range(depth + 1):
        benign, attacks = counts.reshape(2, 2**level, -1).sum(axis=2).clip(min=0) * weights[:, None]
        prior = PRIOR_ROWS * max(noise * np.sqrt(2 ** (depth - level)), 0.5)
        scores = (attacks + prior * np.resize(scores.repeat(2), 2**level)) / (benign + attacks + prior)
    return scores
