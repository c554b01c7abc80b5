"""Cuts a data set into folds so that no test row has a twin among the training rows."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn_compile.data.dataset import Dataset

Split = Literal["stratified", "shuffled", "group", "time"]
Rows = NDArray[np.intp]
TEST_SHARE = 0.2
"""Of a shuffled split."""


class Fold(NamedTuple):
    train: Rows
    test: Rows


def _stratified(data: Dataset, twins: Rows, folds: int, seed: int) -> Iterator[Fold]:
    """Deal the sets of identical rows to the folds, class by class and largest first."""
    _, first, sizes = np.unique(twins, return_index=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), -sizes, data.labels[first]))
    fold_of = np.empty(len(first), dtype=np.intp)
    fold_of[order] = np.arange(len(first)) % folds
    for fold in range(folds):
        held_out = fold_of[twins] == fold
        yield Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def _shuffled(data: Dataset, twins: Rows, folds: int, seed: int) -> Iterator[Fold]:
    random = np.random.default_rng(seed)
    for _ in range(folds):
        order = random.permutation(twins.max() + 1)
        held_out = order[twins] < TEST_SHARE * len(order)
        yield Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def _by_group(data: Dataset, twins: Rows, folds: int, seed: int) -> Iterator[Fold]:
    """Each group goes whole to the fold that has least of its commonest class so far."""
    if data.groups is None:
        raise InputError("a split by group needs --group COLUMN")
    _, groups = np.unique(data.groups, return_inverse=True)
    counts = np.zeros((groups.max() + 1, len(data.classes)), dtype=np.int64)
    np.add.at(counts, (groups, data.labels), 1)
    if len(counts) < 2:
        raise InputError("a split by group needs at least two groups, and all rows are in one")
    filled = np.zeros((min(folds, len(counts)), len(data.classes)), dtype=np.int64)
    fold_of = np.empty(len(counts), dtype=np.intp)
    for group in np.lexsort((np.random.default_rng(seed).random(len(counts)), -counts.sum(axis=1))):
        fold_of[group] = np.lexsort((filled.sum(axis=1), filled[:, counts[group].argmax()]))[0]
        filled[fold_of[group]] += counts[group]
    for fold in range(len(filled)):
        held_out = fold_of[groups] == fold
        yield Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def _by_time(data: Dataset, twins: Rows, folds: int, seed: int) -> Iterator[Fold]:
    """Train on the past and test on what came next, moving forward."""
    if data.times is None:
        raise InputError("a split by time needs a time column: name it with --time")
    if missing := int(np.isnan(data.times).sum()):
        raise InputError(f"a split by time needs a time in every row, and {missing:,} have none")
    edges = [*np.quantile(data.times, np.arange(1, folds + 1) / (folds + 1), method="higher"), np.inf]
    for start, end in pairwise(edges):
        yield Fold(np.flatnonzero(data.times < start), np.flatnonzero((data.times >= start) & (data.times < end)))


_SPLITTERS: dict[Split, Callable[[Dataset, Rows, int, int], Iterator[Fold]]] = {
    "stratified": _stratified,
    "shuffled": _shuffled,
    "group": _by_group,
    "time": _by_time,
}


def make_folds(data: Dataset, split: Split, folds: int, seed: int, *, straddle: bool = False) -> list[Fold]:
    """The folds that have rows to test, and both benign rows and attacks to train on. None, if none tests an attack.

    Where groups or times put identical rows on both sides, the training side gives its copies up.
    `straddle` treats identical rows as unrelated, as most papers do.
    """
    twins = np.arange(len(data)) if straddle else data.twins()
    usable = []
    for train, test in _SPLITTERS[split](data, twins, folds, seed):
        tested = np.zeros(len(data), dtype=np.bool_)
        tested[twins[test]] = True
        train = train[~tested[twins[train]]]
        if len(test) and 0 < np.count_nonzero(data.labels[train]) < len(train):
            usable.append(Fold(train, test))
    return usable if any(data.labels[fold.test].any() for fold in usable) else []
