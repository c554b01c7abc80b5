"""Private logistic regression and linear SVM, by greedy coordinate descent on a capped loss.

Each step mixes one feature into the weight vector, and a private selection says which and how much. The noise then
grows with the logarithm of the number of features, where that of a perturbed objective grows with the number itself.
Its weak spot is a boundary that needs many features at once: a small budget pays for two or three.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.privacy.base import ROW, SIZES_SHARE, PrivateClassifier, Sample, Values, bin_of
from quickthorn_compile.privacy.curator import Integers

LEVELS = 128
"""A row's projection on the weights, from 0 to 1, is rounded to this many levels. So is a feature."""
CUTS = np.arange(LEVELS + 1) / LEVELS
SLOPES = np.array([16.0, 64.0, 256.0])
MIXES = np.outer([1, -1], [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1]).ravel()
"""How much of the new weight vector is the chosen feature."""
LOSS_CAP = 3.0
WHOLE_LOSS = 256
"""The cap, in the whole numbers that losses are rounded to."""
BOUNDARY_SHARE = 0.15
MOST_STEPS = 12


class _Linear(PrivateClassifier):
    @staticmethod
    def loss(margins: Values) -> Values:
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        losses = _loss_table(self.loss)
        # A step is judged on rounded values and may do harm, so any direction along the way can be the last.
        directions = list(_descend(sample, losses))
        counts = np.array([sample.count(_levels(sample, direction), LEVELS) for direction in directions])
        costs = _costs(counts, sample.final_weights, losses)
        chosen = sample.curator.least(costs, ROW * WHOLE_LOSS, BOUNDARY_SHARE, "threshold")
        step, slope_at, cut_at = np.unravel_index(chosen, (len(directions), len(SLOPES), len(CUTS)))
        direction, slope, cut = directions[step], SLOPES[slope_at], CUTS[cut_at]
        self.coef_ = (slope * direction / self._span)[None]
        self.intercept_ = slope * (0.5 - direction.sum() / 2 - cut) - self.coef_ @ self._low

    def _margins(self, rows: Values) -> Values:
        return np.asarray(rows @ self.coef_[0] + self.intercept_[0])


class PrivateLogisticRegression(_Linear):
    mechanism = "greedy coordinate descent on a capped logistic loss, by permute-and-flip"

    @staticmethod
    def loss(margins: Values) -> Values:
        return np.asarray(np.logaddexp(0, -margins))


class PrivateLinearSVC(_Linear):
    mechanism = "greedy coordinate descent on a capped hinge loss, by permute-and-flip"

    @staticmethod
    def loss(margins: Values) -> Values:
        return np.maximum(1 - margins, 0)


@cache
def _loss_table(loss: Callable[[Values], Values]) -> Values:
    """(2 * LEVELS, boundaries): the loss of a row, by its class and level, in whole numbers up to WHOLE_LOSS."""
    margins = (_middles(LEVELS)[:, None, None] - CUTS) * SLOPES[:, None]
    losses = loss(np.stack([-margins, margins])).reshape(2 * LEVELS, -1)
    return np.asarray(np.rint(WHOLE_LOSS * np.minimum(losses / LOSS_CAP, 1)))


def _middles(bins: int) -> Values:
    return (np.arange(bins) + 0.5) / bins


def _levels(sample: Sample, direction: Values) -> NDArray[np.intp]:
    """The sizes of the direction's parts add up to one, so the projection stays within 0..1."""
    projection = np.full(len(sample.labels), 0.5)
    for feature in np.flatnonzero(direction):
        projection += direction[feature] * (sample.columns[feature] - 0.5)
    return bin_of(projection, LEVELS)


def _costs(counts: Integers, weights: Integers, losses: Values) -> Integers:
    """From (..., 2, LEVELS) counts, the loss of each boundary. In float64 the sums are exact up to 2**35 rows."""
    weighted = (counts * weights[:, None]).reshape(*counts.shape[:-2], -1)
    return (weighted.astype(np.float64) @ losses).astype(np.int64)


@cache
def _mixed_levels() -> NDArray[np.intp]:
    """(mixes, LEVELS * LEVELS): where a row of each level of the projection and of the feature lands after each mix."""
    mixes = MIXES[:, None, None]
    mixed = (1 - np.abs(mixes)) * (_middles(LEVELS)[:, None] - 0.5) + mixes * (_middles(LEVELS) - 0.5)
    return bin_of(mixed + 0.5, LEVELS).reshape(len(MIXES), -1)


def _counts_after_mixing(sample: Sample, cells: NDArray[np.intp]) -> Integers:
    """(mixes, 2, LEVELS), from each row's pair of levels."""
    counts = sample.count(cells, LEVELS * LEVELS)
    labels, filled = np.nonzero(counts)
    places = (2 * np.arange(len(MIXES))[:, None] + labels) * LEVELS + _mixed_levels()[:, filled]
    mixed = np.bincount(places.ravel(), np.tile(counts[labels, filled], len(MIXES)), len(MIXES) * 2 * LEVELS)
    return mixed.astype(np.int64).reshape(len(MIXES), 2, LEVELS)


def _descend(sample: Sample, losses: Values) -> Iterator[Values]:
    """Each candidate is judged by its best boundary, which stays unknown until the last step pays for one."""
    steps = sample.affordable_steps(MOST_STEPS)
    share = (1 - SIZES_SHARE - BOUNDARY_SHARE) / steps
    bins = sample.bins(LEVELS)
    direction = np.zeros(len(bins))
    for _ in range(steps):
        levels = _levels(sample, direction) * LEVELS
        counts = (_counts_after_mixing(sample, levels + each) for each in bins)
        costs = np.array([_costs(each, sample.search_weights, losses).min(axis=1) for each in counts])
        feature, mix = divmod(sample.curator.least(costs, ROW * WHOLE_LOSS, share, "weights"), len(MIXES))
        direction *= 1 - abs(MIXES[mix])
        direction[feature] += MIXES[mix]
        direction /= np.abs(direction).sum() or 1
        yield direction.copy()
