"""The only way from the rows to a private model: OpenDP's mechanisms, with an account of what they spend.

Every query is in whole numbers, so no rounding can raise a sensitivity, and OpenDP samples its noise exactly, from the
system's secure generator. Nothing here can be seeded.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import opendp.prelude as dp
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_MARGIN = 1 + 1e-9
"""On every noise scale, so that shares that add up to one stay within the budget after rounding."""


def laplace(scale: float) -> Any:
    """Discrete Laplace noise on each of a vector of integers."""
    return dp.m.make_laplace(dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64"), scale)


def noisy_min(scale: float) -> Any:
    """Permute-and-flip, for costs that a further row can only raise."""
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.linf_distance(T="i64", monotonic=True)
    return dp.m.make_noisy_max(*space, dp.max_divergence(), scale, negate=True)


class Curator:
    """Answers queries until `epsilon` is spent. A query's `share` is its part of the whole budget."""

    def __init__(self, epsilon: float) -> None:
        dp.enable_features("contrib")
        self.epsilon = epsilon
        self.spent: dict[str, float] = defaultdict(float)

    def sums(self, sums: Integers, sensitivity: int, share: float, purpose: str) -> NDArray[np.float64]:
        """Noisy sums. One row may change them by `sensitivity` in all."""
        measurement = self._paid_for(laplace, sensitivity, share, purpose)
        return np.array(measurement(sums.flatten()), np.float64).reshape(sums.shape)

    def least(self, costs: Integers, sensitivity: int, share: float, purpose: str) -> int:
        """The flat index of a low cost. A further row may raise each cost by `sensitivity`, and may lower none."""
        return self.least_of_each([costs], sensitivity, share, purpose)[0]

    def least_of_each(self, costs: Iterable[Integers], sensitivity: int, share: float, purpose: str) -> list[int]:
        """As `least`, for several lists of costs at the price of one. A row may count in only one of the lists."""
        measurement = self._paid_for(noisy_min, sensitivity, share, purpose)
        return [measurement(each.flatten()) for each in costs]

    def _paid_for(self, mechanism: Any, sensitivity: int, share: float, purpose: str) -> Any:
        measurement = mechanism(_MARGIN * sensitivity / (share * self.epsilon))
        self.spent[purpose] += measurement.map(sensitivity)
        if sum(self.spent.values()) > self.epsilon:
            raise RuntimeError(f"{purpose} would overspend the privacy budget")
        return measurement
