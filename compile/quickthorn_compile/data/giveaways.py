"""Finds columns that tell attack from benign on their own, which is more often a flaw of the table than a finding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.data.dataset import Dataset

GIVEAWAY_ACCURACY = 0.99
ALL_ATTACKS = "all attacks"
_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 20
_LEAVES = 4


class Giveaway(NamedTuple):
    feature: str
    attack: str
    accuracy: float
    """Balanced, on rows that the rule was not fitted to."""


def find_giveaways(data: Dataset) -> list[Giveaway]:
    """For all attacks together and then for each, the features where a rule of a few ranges is seldom wrong."""
    random = np.random.default_rng(0)
    benign = random.permutation(np.flatnonzero(data.labels == 0))[:_SAMPLE_ROWS]
    sides = {ALL_ATTACKS: data.labels > 0}
    if len(data.classes) > 2:
        sides |= {name: data.labels == code for code, name in enumerate(data.classes) if code}
    found = []
    for attack, side in sides.items():
        attacks = random.permutation(np.flatnonzero(side))[:_SAMPLE_ROWS]
        if min(len(benign), len(attacks)) >= _FEWEST_ROWS:
            rows = data.rows[np.concatenate([benign, attacks])]
            is_attack = np.arange(len(rows)) >= len(benign)
            scored = [
                Giveaway(name, attack, _accuracy(values, is_attack, name in data.categories))
                for name, values in zip(data.features, rows.T, strict=True)
            ]
            found += sorted((each for each in scored if each.accuracy >= GIVEAWAY_ACCURACY), key=lambda x: -x.accuracy)
    return found


def _accuracy(values: NDArray[np.float32], is_attack: NDArray[np.bool_], categorical: bool) -> float:
    from sklearn.tree import DecisionTreeClassifier

    _, places = np.unique(values, return_inverse=True)
    ranks = places.astype(np.float64)
    if categorical:
        size = places.max() + 1
        ranks = (np.bincount(places[::2], is_attack[::2], size) / np.bincount(places[::2], None, size).clip(1))[places]
    rule = DecisionTreeClassifier(max_leaf_nodes=_LEAVES, class_weight="balanced", random_state=0)
    called, truth = rule.fit(ranks[::2, None], is_attack[::2]).predict(ranks[1::2, None]), is_attack[1::2]
    return float(called[truth].mean() + 1 - called[~truth].mean()) / 2
