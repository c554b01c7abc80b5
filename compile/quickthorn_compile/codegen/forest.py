"""One plain, validated form of a tree ensemble, which is all that the back ends see of a model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickthorn.errors import InputError
from quickthorn.model.manifest import MAX_CLASSES, MAX_FEATURES
from quickthorn.text import counted

MAX_DEPTH = 2000
MAX_CATEGORY = 1 << 20

LINKS = {
    "identity": "identity",
    "identity_multiclass": "identity",
    "sigmoid": "sigmoid",
    "multiclass_ova": "sigmoid",
    "softmax": "softmax",
    "exponential": "exp",
    "exponential_standard_ratio": "exp",
    "logarithm_one_plus_exp": "softplus",
    "signed_square": "signed_square",
    "hinge": "step",
}
"""Treelite's postprocessors, and the function of the kernels that does the work of each."""

Indexes = NDArray[np.int32]


def round_down(values: ArrayLike) -> NDArray[np.float32]:
    """The largest float32 at or below each value: `x <= value` then holds for exactly the same float32 x."""
    values = np.asarray(values, np.float64)
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
        return np.where(nearest > values, np.nextafter(nearest, np.float32("-inf")), nearest)


@dataclass(frozen=True)
class Tree:
    """Arrays by node. A row goes left if its value is at most the threshold, or is NaN and `missing_left` is set."""

    left: Indexes
    """-1 at a leaf. The right child is always the next node, and nodes are in breadth-first order."""
    feature: Indexes
    threshold: NDArray[np.float32]
    missing_left: NDArray[np.bool_]
    values: NDArray[np.float64]
    """(nodes, width): what a leaf adds to the outputs from `output` on."""
    output: int
    categories: dict[int, NDArray[np.uint32]] = field(default_factory=dict)
    """The nodes that test membership instead, and the categories that go left at each."""

    @cached_property
    def depths(self) -> Indexes:
        depths = np.zeros(len(self.left), np.int32)
        start, end = 0, 1
        while start < end:
            start, end = end, end + 2 * int(np.count_nonzero(self.left[start:end] >= 0))
            depths[start:end] = depths[start - 1] + 1
        return depths

    @property
    def depth(self) -> int:
        return int(self.depths[-1])

    @property
    def leaves(self) -> int:
        return (len(self.left) + 1) // 2


def make_tree(
    children: NDArray[np.integer],
    feature: NDArray[np.integer],
    threshold: NDArray[np.float32],
    missing_left: NDArray[np.bool_],
    values: NDArray[np.float64],
    output: int = 0,
    categories: dict[int, NDArray[np.uint32]] | None = None,
) -> Tree:
    """Make a Tree from nodes in any order, with the root first. `children` is (nodes, 2), and negative at leaves."""
    order = _breadth_first(children)
    splits = children[order, 0] >= 0
    members = {}
    if categories:
        members = {new: np.unique(categories[old]) for new, old in enumerate(order.tolist()) if old in categories}
    numeric = splits.copy()
    numeric[list(members)] = False
    return Tree(
        left=np.where(splits, 2 * np.cumsum(splits) - 1, -1).astype(np.int32),
        feature=np.where(splits, feature[order], 0).astype(np.int32),
        threshold=np.where(numeric, threshold[order], np.float32(0)) + np.float32(0),  # -0.0 becomes 0.0
        missing_left=splits & missing_left[order],
        values=np.where(splits[:, None], 0.0, values[order]),
        output=output,
        categories=members,
    )


def _breadth_first(children: NDArray[np.integer]) -> NDArray[np.integer]:
    levels: list[NDArray[np.integer]] = [np.zeros(1, np.int64)]
    seen = 0
    while len(level := levels[-1]):
        seen += len(level)
        if seen > len(children) or level.min() < 0 or level.max() >= len(children):
            raise InputError("the model is damaged: its nodes do not form a tree")
        if len(levels) > MAX_DEPTH + 1:
            raise InputError(f"a tree is deeper than the limit of {MAX_DEPTH} levels")
        pairs = children[level]
        levels.append(pairs[pairs[:, 0] >= 0].ravel())
    return np.concatenate(levels)


@dataclass(frozen=True)
class Forest:
    """scores = postprocessor(sum or mean of the trees + base), as Treelite defines it."""

    trees: tuple[Tree, ...]
    columns: int
    base: NDArray[np.float64]
    postprocessor: str
    averaged: bool = False
    sigmoid_alpha: float = 1.0
    ratio_c: float = 1.0

    def __post_init__(self) -> None:
        if self.postprocessor not in LINKS:
            raise InputError(f"the output function {self.postprocessor[:40]!r} cannot be compiled")
        if not self.trees:
            raise InputError("the model has no trees: fit it first")
        if not (0 < self.columns <= MAX_FEATURES and 0 < self.outputs <= MAX_CLASSES):
            raise InputError(f"a model can have at most {MAX_FEATURES} features and {MAX_CLASSES} classes")
        numbers = np.array([*self.base, self.sigmoid_alpha, self.ratio_c])
        if not (np.isfinite(numbers).all() and self.ratio_c and all(map(self._is_sound, self.trees))):
            raise InputError("the model is damaged: it has a feature, class, threshold or leaf out of range")

    def _is_sound(self, tree: Tree) -> bool:
        return bool(
            0 <= tree.feature.min() <= tree.feature.max() < self.columns
            and 0 <= tree.output <= self.outputs - tree.values.shape[1]
            and tree.values.shape[1] == self.width
            and not np.isnan(tree.threshold).any()
            and np.abs(tree.values).max() < 1e30
            and all(members.max(initial=0) < MAX_CATEGORY for members in tree.categories.values())
        )

    @property
    def outputs(self) -> int:
        return len(self.base)

    @property
    def width(self) -> int:
        """How many outputs each leaf adds to: one, or all."""
        return int(self.trees[0].values.shape[1])

    @property
    def gives_probabilities(self) -> bool:
        if LINKS[self.postprocessor] != "identity":
            return LINKS[self.postprocessor] in ("sigmoid", "softmax")
        shares = all(0 <= tree.values.min() <= tree.values.max() <= 1 for tree in self.trees)
        return self.averaged and shares and not self.base.any()

    @property
    def scores_oddity(self) -> bool:
        """As an isolation forest does, which knows no attack."""
        return self.postprocessor == "exponential_standard_ratio"

    @property
    def description(self) -> str:
        leaves, depth = sum(tree.leaves for tree in self.trees), max(tree.depth for tree in self.trees)
        return f"{counted(len(self.trees), 'tree')}, {leaves:,} leaves, depth up to {depth}"

    def affine(self) -> NDArray[np.float64]:
        """(outputs, 2): the scale and offset that take each sum of leaves to the argument of the link."""
        counts = np.zeros(self.outputs)
        for tree in self.trees:
            counts[tree.output : tree.output + self.width] += 1
        factor = self.sigmoid_alpha if LINKS[self.postprocessor] == "sigmoid" else 1.0
        if self.scores_oddity:
            factor = -np.log(2) / self.ratio_c
        scale = 1 / np.maximum(counts, 1) if self.averaged else np.ones(self.outputs)
        return np.column_stack([factor * scale, factor * self.base])
