"""Fewer training rows, drawn at random class by class."""

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.data.dataset import Dataset


def _drawn(data: Dataset, counts: NDArray[np.integer], seed: int) -> Dataset:
    random = np.random.default_rng(seed)
    rows = [random.permutation(np.flatnonzero(data.labels == code))[:count] for code, count in enumerate(counts)]
    return data.take(np.sort(np.concatenate(rows)))


def undersampled(data: Dataset, seed: int) -> Dataset:
    """As many rows of each class as the smallest has."""
    counts = np.bincount(data.labels)
    return _drawn(data, counts.clip(max=counts[counts > 0].min()), seed)


def at_most(data: Dataset, rows: int | None, seed: int) -> Dataset:
    """About this many rows, in the same proportions and with no class lost."""
    if rows is None or len(data) <= rows:
        return data
    return _drawn(data, np.ceil(np.bincount(data.labels) * rows / len(data)).astype(np.intp), seed)
