"""A model of a site's normal: HBOS (Goldstein and Dengel, 2012) on bins that double, with a tail that keeps rising.

Plain HBOS scores a value far outside its histogram like the rarest one inside it, so a threshold above all of a
site's own rows could hardly be reached. Here rarity counts for a little, and each doubling past the site's greatest
value for a lot. Only more than usual is odd: a quiet device never is.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from quickthorn.sampling import Rows
from quickthorn_compile.learners.detectors import Histograms, Values

_PER_SECOND = {
    **dict.fromkeys(("flows", "peers", "ports", "unproven", "refused", "sessions", "empty"), 1.0),
    **dict.fromkeys(("requests", "pushes", "datagrams", "echoes", "fragments", "odd_packets"), 5.0),
    **dict.fromkeys(("sent_bytes", "back_bytes"), 20_000.0),
}
FLOORS = {f"{name}_{span}s": per_s * (10 * span) ** 0.5 for name, per_s in _PER_SECOND.items() for span in (10, 60)}
"""Each feature, and the value up to which it is harmless even at a site that never showed any."""
FEATURES = tuple(FLOORS)

_DOUBLINGS = 12
_RARITY = 4 / len(FEATURES)
"""What the rarest value inside a histogram scores. A doubling past its end scores 1."""
_MARGIN = 4.0
_BLOCKS = 5
_DAY_S = 86400


class Stretch(NamedTuple):
    """Rows of normal traffic, and how many rows each stands for."""

    rows: Rows
    weights: NDArray[np.float64]


class SiteHistograms(Histograms):
    def __init__(self) -> None:
        self._middle, self._slope = 0.0, 0.5

    def fit_stretches(self, stretches: Sequence[Stretch]) -> Self:
        rows, weights = (np.concatenate(column) for column in zip(*stretches, strict=True))
        self._histograms = [
            _histogram(values, weights, floor) for values, floor in zip(rows.T, FLOORS.values(), strict=True)
        ]
        return self

    def oddness(self, rows: Values) -> Values:
        steps = zip(self._histograms, np.nan_to_num(rows).T, strict=True)
        return np.asarray(
            np.sum([heights[np.searchsorted(uppers, values)] for (uppers, heights), values in steps], axis=0)
        )

    def alert_from(self, oddness: float) -> None:
        """Set the oddness that scores one half."""
        self._middle = oddness

    def scores(self, columns: Values) -> Values:
        return np.asarray(expit((self.oddness(columns) - self._middle) * self._slope))

    def _steps(self) -> list[tuple[Values, Values]]:
        return self._histograms


def _histogram(values: Values, weights: Values, floor: float) -> tuple[Values, Values]:
    """The upper ends of all bins but the last, and each bin's score. No single row's value can be read from them."""
    inside = max(0, int(np.ceil(np.log2(max(values.max(), floor) / floor))))
    uppers = (floor * 2.0 ** np.arange(inside + _DOUBLINGS)).astype(np.float32).astype(np.float64)
    in_bin = np.bincount(np.searchsorted(uppers, values).clip(max=inside), weights, inside + 1)
    share_from_here = np.cumsum(in_bin[::-1])[::-1] / weights.sum()
    rarities = _RARITY * np.minimum(-np.log10(share_from_here + 1e-9) / 4, 1).clip(0)
    return uppers, np.concatenate([rarities, _RARITY + 1 + np.arange(_DOUBLINGS)])


def fit_normal(stretches: Sequence[Stretch], seconds: float) -> SiteHistograms:
    """The threshold lies above the oddest row of each fifth of the time, as the other four fifths judge it.

    The one fifth that differs most is left out of that, and the margin is wider for less than a day of traffic.
    """
    model = SiteHistograms().fit_stretches(stretches)
    oddest = [max(model.oddness(stretch.rows).max() for stretch in stretches)]
    if len(stretches) >= _BLOCKS:
        held_out = []
        for block in np.array_split(np.arange(len(stretches)), _BLOCKS):
            others = SiteHistograms().fit_stretches([*stretches[: block[0]], *stretches[block[-1] + 1 :]])
            held_out.append(others.oddness(np.concatenate([stretches[index].rows for index in block])).max())
        oddest.append(sorted(held_out)[-2])
    model.alert_from(max(oddest) + _MARGIN + max(0, np.log2(_DAY_S / max(seconds, 60))))
    return model
