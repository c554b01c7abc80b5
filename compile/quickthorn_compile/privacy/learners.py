"""The learners that have a private form, and how each is compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint import to_treelite
from quickthorn_compile.codegen.forest import Forest, Tree, make_tree, round_down
from quickthorn_compile.learners.catalogue import as_gaussians, as_linear
from quickthorn_compile.privacy.base import PrivateClassifier
from quickthorn_compile.privacy.forest import PrivateRandomForest, PrivateTree
from quickthorn_compile.privacy.linear import PrivateLinearSVC, PrivateLogisticRegression
from quickthorn_compile.privacy.naive_bayes import PrivateGaussianNB


class PrivateForm(NamedTuple):
    estimator: type[PrivateClassifier]
    compilable: Callable[[Any], object]
    params: tuple[str, ...] = ()
    """What `--param` may set."""


def _as_tree(tree: PrivateTree) -> Tree:
    """An interval becomes two comparisons, with the branch for its outside under both."""
    nodes: list[tuple[int, int, int, float, float]] = []

    def add(left: int = -1, right: int = -1, feature: int = 0, threshold: float = 0, score: float = 0) -> int:
        nodes.append((left, right, feature, threshold, score))
        return len(nodes) - 1

    def branch(at: int) -> int:
        if at >= len(tree.features):
            return add(score=tree.leaves[at - len(tree.features)])
        above = branch(2 * at + 2)
        if np.isfinite(tree.highs[at]):
            above = add(above, branch(2 * at + 1), tree.features[at], tree.highs[at])
        return add(branch(2 * at + 1), above, tree.features[at], tree.lows[at])

    root = branch(0)
    left, right, features, thresholds, scores = map(np.array, zip(*reversed(nodes), strict=True))
    children = np.where(left < 0, -1, root - np.array([left, right])).T
    return make_tree(children, features, round_down(thresholds), np.ones(len(nodes), np.bool_), scores[:, None])


def as_trees(forest: PrivateRandomForest) -> object:
    trees = tuple(map(_as_tree, forest.trees_))
    return to_treelite(Forest(trees, forest.n_features_in_, np.zeros(1), "identity", averaged=True))


PRIVATE_FORMS = {
    "naive-bayes": PrivateForm(PrivateGaussianNB, as_gaussians),
    "logistic": PrivateForm(PrivateLogisticRegression, as_linear),
    "linear-svm": PrivateForm(PrivateLinearSVC, as_linear),
    "random-forest": PrivateForm(PrivateRandomForest, as_trees, ("n_estimators", "max_depth")),
}


def private_form(learner: str) -> PrivateForm:
    if learner not in PRIVATE_FORMS:
        raise InputError(f"{learner} has no private form: with --epsilon, choose from {', '.join(PRIVATE_FORMS)}")
    return PRIVATE_FORMS[learner]
