"""Private Gaussian naive Bayes: noisy moments of a few features, which are chosen privately one by one.

Noise on every feature's moments would drown them all. A feature that is not chosen gets the same bell in both classes.
"""

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.privacy.base import BINS, ROW, SIZES_SHARE, PrivateClassifier, Sample, Values, bin_of

CHOICE_SHARE = 0.35
MOMENTS_SHARE = 0.35
BOUNDARY_SHARE = 1 - SIZES_SHARE - CHOICE_SHARE - MOMENTS_SHARE
MOST_FEATURES = 7
STEPS = 256
"""A value is rounded to a whole number from 0 to this, for its moments."""
PARTS = 16
"""Of a feature's range, when it is judged."""
VERDICTS = np.array([-3.0, 0.0, 3.0])
LOG_ODDS = np.linspace(-12, 12, 49)
"""The priors to choose from."""


class PrivateGaussianNB(PrivateClassifier):
    mechanism = "features and prior by permute-and-flip, moments with discrete Laplace noise"

    def _fit(self, sample: Sample) -> None:
        features = len(sample.columns)
        count = sample.affordable_steps(min(MOST_FEATURES, features))
        means, variances = np.full((2, features), 0.5), np.ones((2, features))
        evidence: dict[int, Values] = {}
        for _ in range(count):
            feature = _next_feature(sample, evidence, CHOICE_SHARE / count)
            column = sample.columns[feature]
            means[:, feature], variances[:, feature] = _moments(sample, column, MOMENTS_SHARE / count)
            evidence[feature] = _log_ratio(column, means[:, feature], variances[:, feature])
        dropped, log_odds = _final_choice(sample, evidence)
        means[:, dropped], variances[:, dropped] = 0.5, 1
        self.theta_, self.var_ = self._low + means * self._span, variances * self._span**2
        self.class_prior_ = 1 / (1 + np.exp([log_odds, -log_odds]))

    def _margins(self, rows: Values) -> Values:
        prior = np.log(self.class_prior_[1] / self.class_prior_[0])
        return np.asarray(_log_ratio(rows, self.theta_, self.var_).sum(axis=1) + prior)


def _log_ratio(values: Values, means: Values, variances: Values) -> Values:
    """How much likelier each value is in the second class."""
    first, second = ((values - mean) ** 2 / var + np.log(var) for mean, var in zip(means, variances, strict=True))
    return np.asarray((first - second) / 2)


def _next_feature(sample: Sample, evidence: dict[int, Values], share: float) -> int:
    """The one that leaves fewest rows in the minority of their cell, given what the chosen features say."""
    verdicts = np.searchsorted(VERDICTS, sum(evidence.values(), np.zeros(len(sample.labels)))) * PARTS
    left = [feature for feature in range(len(sample.columns)) if feature not in evidence]
    cells = (len(VERDICTS) + 1) * PARTS
    counts = np.array([sample.count(verdicts + bin_of(sample.columns[feature], PARTS), cells) for feature in left])
    costs = (counts * sample.search_weights[:, None]).min(axis=1).sum(axis=1)
    return left[sample.curator.least(costs, ROW, share, "features")]


def _moments(sample: Sample, column: Values, share: float) -> tuple[Values, Values]:
    """Each class's mean and variance. A row's three terms add up to STEPS squared, so they cost as much as one."""
    up = np.arange(STEPS + 1)
    down = STEPS - up
    terms = np.column_stack([down * down, 2 * up * down, up * up])
    counts = sample.count(np.rint(column * STEPS).astype(np.intp), STEPS + 1)
    sums = sample.curator.sums(counts @ terms, STEPS**2, share, "moments").clip(min=1) / STEPS**2
    sizes = sums.sum(axis=1)
    means = (sums[:, 1] / 2 + sums[:, 2]) / sizes
    # A variance within the noise of zero would let one feature outvote all the others.
    least = np.clip(0.1 / (share * sample.curator.epsilon * sizes), BINS**-2.0, 0.25)
    return means, np.maximum(sums[:, 2] / sizes - means**2, least)


def _final_choice(sample: Sample, evidence: dict[int, Values]) -> tuple[NDArray[np.intp], float]:
    """Which of the chosen features to drop after all, and the prior: together, by the errors that they make."""
    features, ratios = np.array(list(evidence)), list(evidence.values())
    subsets = np.arange(1, 2 ** len(features))[:, None] >> np.arange(len(features)) & 1
    costs = []
    for subset in subsets:
        margins = sum(ratios[index] for index in np.flatnonzero(subset))
        # A row is flagged under every prior from this one on.
        first = np.searchsorted(LOG_ODDS, -margins, side="right")
        flagged = sample.count(first, len(LOG_ODDS) + 1).cumsum(axis=1)
        costs.append(sample.final_weights @ [flagged[0, :-1], flagged[1, -1] - flagged[1, :-1]])
    kept, prior = divmod(sample.curator.least(np.array(costs), ROW, BOUNDARY_SHARE, "threshold"), len(LOG_ODDS))
    return features[subsets[kept] == 0], float(LOG_ODDS[prior])
