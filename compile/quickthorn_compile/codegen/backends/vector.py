"""The tables of the vector back end. kernels/vector.h says what each one means."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.codegen.backends.shape import forest_tables
from quickthorn_compile.codegen.backends.twigs import NO_SPLIT, Crown, cut_crown
from quickthorn_compile.codegen.forest import LINKS, Forest, Tree
from quickthorn_compile.codegen.toolchain import Program

KERNELS = ("model.c", "vector.c", "block_avx512.c", "block_avx2.c", "block_ssse3.c", "block_neon.c")
BLOCK_ROWS = 64
RUN_TREES = 32
SEARCH_THRESHOLDS = 254
"""With one more that parts NaN from the numbers, they make 256 bins."""
MAX_STACK_BYTES = 500 << 10
MAX_JUMP = 0xFFFF
LARGE_LEAF = 8
NEVER = 0xFF
"""As a threshold, it is above every bin."""

NODE = np.dtype([("threshold", "<u4"), ("key", "<u2"), ("jump", "<u2")])
TWIG = np.dtype([("heap", "u1", 16), ("columns", "<u2", 8)])

Integers = NDArray[np.int64]


class DoesNotFit(Exception):
    """The model needs the other back end. The message says why."""


def generate(forest: Forest) -> Program:
    if any(tree.categories for tree in forest.trees):
        raise DoesNotFit("it has categorical splits")
    runs = _runs(forest)
    trees = [tree for run in runs for tree in run]
    crowns = [cut_crown(tree) for tree in trees]
    layout = _Layout(forest.columns, trees, crowns)
    deep = any(crown.steps_below for crown in crowns)
    row_bytes = 2 * len(layout.searches) + 32 * len(layout.quads) * deep + 8 * forest.outputs + 4 * forest.width
    if row_bytes * BLOCK_ROWS > MAX_STACK_BYTES or 8 * len(layout.quads) + 4 > MAX_JUMP:
        raise DoesNotFit("it uses too many features, thresholds or classes for a block of rows to fit on the stack")

    planes = bytearray()
    searches = layout.search_table(planes)
    nodes, leaves = _walk_tables(trees, layout)
    tree_table, exits = _tree_table(trees, crowns, planes)
    tables = [
        *forest_tables(forest),
        _words([len(layout.quads), len(searches), len(runs), forest.width, deep]),
        layout.quad_table(),
        searches,
        _words([(len(run), run[0].output) for run in runs]),
        tree_table,
        nodes,
        leaves,
        np.concatenate([_twigs(tree, crown, layout) for tree, crown in zip(trees, crowns, strict=True)]),
        exits,
        np.frombuffer(planes + bytes(64), np.uint8),  # The widest lookup reads 64 bytes wherever it starts.
    ]
    return Program(KERNELS, tables)


def _runs(forest: Forest) -> list[list[Tree]]:
    """The trees that are summed together as floats, deepest first.

    Boosting on a rare class can leave huge leaves that cancel out, and floats would lose what remains. Such a tree
    becomes two, in separate runs: its leaves' whole parts, which sum exactly, and their fractions.
    """
    limit = np.inf
    if LINKS[forest.postprocessor] in ("sigmoid", "softmax") and not forest.averaged:
        limit = LARGE_LEAF / max(abs(forest.sigmoid_alpha), 1)
    wholes, fractions = [], []
    for tree in forest.trees:
        if np.abs(tree.values).max() > limit:
            wholes.append(replace(tree, values=np.rint(tree.values)))
            tree = replace(tree, values=tree.values - wholes[-1].values)
        fractions.append(tree)
    groups = [
        sorted(group, key=lambda tree: -tree.depth)
        for trees in (fractions, wholes)
        for _, group in groupby(sorted(trees, key=lambda tree: tree.output), lambda tree: tree.output)
    ]
    return [group[start : start + RUN_TREES] for group in groups for start in range(0, len(group), RUN_TREES)]


def _words(values: Sequence[Any]) -> NDArray[np.uint32]:
    return np.array(values, "<u4")


def _keys(values: NDArray[np.float32]) -> Integers:
    bits = values.view(np.uint32).astype(np.int64)
    return np.where(bits >> 31, bits ^ 0xFFFFFFFF, bits | 0x80000000)


def _byte_planes(words: NDArray[Any]) -> bytes:
    return np.ascontiguousarray(words).view(np.uint8).reshape(-1, 4).T.tobytes()


class _Layout:
    """Where the kernels keep the key and the bins of each feature."""

    def __init__(self, columns: int, trees: list[Tree], crowns: list[Crown]) -> None:
        self.quads: list[int] = []
        self._place = np.zeros(columns, np.int64)
        """4 * quad + the feature's place in it."""
        for feature in np.unique(np.concatenate([tree.feature[tree.left >= 0] for tree in trees])).tolist():
            if not self.quads or feature >= self.quads[-1] + 4:
                self.quads.append(min(feature, max(columns - 4, 0)))
            self._place[feature] = 4 * (len(self.quads) - 1) + feature - self.quads[-1]

        in_twigs = [
            _split_ids(tree, np.setdiff1d(np.array(crown.splits, np.int64), NO_SPLIT))
            for tree, crown in zip(trees, crowns, strict=True)
        ]
        self._splits = np.unique(np.concatenate(in_twigs))
        rank = np.arange(len(self._splits)) - np.searchsorted(self._splits, self._splits >> 32 << 32)
        self._starts = np.flatnonzero(rank % SEARCH_THRESHOLDS == 0)
        self.searches = np.split(self._splits, self._starts)[1:]

    def key_indexes(self, tree: Tree) -> Integers:
        place = self._place[tree.feature]
        return 4 + 8 * (place // 4) + place % 4 + 4 * ~tree.missing_left

    def bins(self, tree: Tree, nodes: Integers) -> tuple[Integers, Integers]:
        """The column of bins that each split reads, and the highest bin that goes left."""
        position = np.searchsorted(self._splits, _split_ids(tree, nodes))
        search = np.searchsorted(self._starts, position, side="right") - 1
        missing_left = tree.missing_left[nodes]
        return 2 * search + ~missing_left, position - self._starts[search] + missing_left

    def quad_table(self) -> NDArray[np.uint32]:
        counts = np.bincount(self._place[self._splits[self._starts] >> 32] // 4, minlength=len(self.quads))
        return _words(list(zip(self.quads, counts, strict=True)))

    def search_table(self, planes: bytearray) -> NDArray[np.uint32]:
        table = []
        for splits in self.searches:
            levels = (len(splits) + 1).bit_length()
            ordered = np.full(1 << levels, 0xFFFFFFFF, "<u4")
            ordered[: len(splits) + 2] = [0, 0, *splits & 0xFFFFFFFF]  # An unused place, and the threshold of NaN.
            heap = [ordered[:1], *(ordered[1 << below :: 2 << below] for below in reversed(range(levels)))]
            table.append((self._place[splits[0] >> 32] % 4, levels, len(planes)))
            planes += _byte_planes(np.concatenate(heap) ^ np.uint32(0x80808080))
        return _words(table)


def _split_ids(tree: Tree, nodes: Integers) -> Integers:
    """One number for each split, which sorts by feature and then by threshold."""
    return tree.feature[nodes].astype(np.int64) << 32 | _keys(tree.threshold[nodes])


def _walk_tables(trees: list[Tree], layout: _Layout) -> tuple[NDArray[Any], NDArray[np.float32]]:
    parts = []
    for tree in trees:
        split = tree.left >= 0
        jumps = np.where(split, tree.left - np.arange(len(split)), 0)
        if jumps.max() > MAX_JUMP:
            raise DoesNotFit(f"a tree is more than {MAX_JUMP:,} nodes wide")
        part = np.zeros(len(split), NODE)
        part["threshold"] = _keys(tree.threshold) - ~tree.missing_left
        part["key"] = layout.key_indexes(tree) * split
        part["jump"] = jumps
        parts.append(part)
    nodes = np.concatenate(parts)
    values = np.concatenate([tree.values[tree.left < 0] for tree in trees]).astype("<f4")
    _, first, inverse = np.unique(values.view(f"V{values[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    order = np.argsort(first)  # Equal leaves are stored once, and those of one tree stay together.
    nodes["threshold"][nodes["jump"] == 0] = np.argsort(order)[inverse] * values.shape[1]
    return nodes, values[first[order]]


def _twigs(tree: Tree, crown: Crown, layout: _Layout) -> NDArray[Any]:
    twigs = np.zeros(len(crown.splits), TWIG)
    if crown.splits:
        nodes, numbers = np.array(crown.splits), np.array(crown.numbers)
        columns, bins = layout.bins(tree, np.where(nodes == NO_SPLIT, nodes[:, :1], nodes))
        thresholds = np.where(nodes == NO_SPLIT, NEVER, bins) ^ 0x80
        twigs["heap"] = np.hstack([numbers[:, :1], thresholds, numbers[:, 1:]])
        twigs["columns"][:, 1:] = columns * BLOCK_ROWS // 8
    return twigs


def _tree_table(
    trees: list[Tree], crowns: list[Crown], planes: bytearray
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    table, root = [], 0
    exits: list[int] = []
    for tree, crown in zip(trees, crowns, strict=True):
        planes += bytes(-len(planes) % 16)
        first_exit = len(exits) if crown.steps_below else len(planes)
        table.append((root, tree.depth, len(crown.splits), len(crown.exits), first_exit, crown.steps_below))
        if crown.steps_below:
            exits += [root + node for node in crown.exits]
        else:
            values = np.pad(tree.values[crown.exits], ((0, -len(crown.exits) % 16), (0, 0))).astype("<f4")
            planes += b"".join(map(_byte_planes, values.T))
        root += len(tree.left)
    return _words(table), _words(exits)
