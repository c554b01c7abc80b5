"""Fits imputation, scaling and encoding to training rows. The result travels in the bundle."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from quickthorn.model.preprocessing import Lookup, Numeric, OneHot, Preprocessing, Step, category_code
from quickthorn_compile.data.dataset import Dataset

MAX_ONE_HOT = 5
RARE_BELOW = 5
"""A category with fewer rows counts as unseen: its mean is noise, and its text would put a training row in a bundle."""
SMOOTHING_ROWS = 10
UNSET = "(unset)"
UNSET_FROM = 0.1
"""Text that is missing this often is no gap but a finding, as when Zeek recognises no service."""

Scale = Literal["none", "min-max", "log"]


def fit_preprocessing(data: Dataset, scale: Scale, *, use_labels: bool = True) -> Preprocessing:
    """Without `use_labels`, a category beyond one-hot's reach stands for how rare it is, not for its attack share."""
    is_attack = data.labels > 0 if use_labels else None
    steps: list[Step] = []
    for name, values in zip(data.features, data.rows.T, strict=True):
        if name in data.categories:
            steps.append(_encoding(values, data.categories[name], is_attack))
        else:
            steps.append(_numeric(np.ascontiguousarray(values), scale))
    return Preprocessing(tuple(steps))


def column_features(preprocessing: Preprocessing) -> NDArray[np.intp]:
    """For each column that a learner sees, the index of the feature that it comes from."""
    widths = [len(step.categories) if isinstance(step, OneHot) else 1 for step in preprocessing.steps]
    return np.repeat(np.arange(len(widths)), widths)


def _numeric(values: NDArray[np.float32], scale: Scale) -> Numeric:
    values = values[np.isfinite(values)]
    if not len(values):
        return Numeric(fill=0.0)
    median = float(np.median(values))
    if scale == "none":
        return Numeric(fill=median)
    ends = np.array([values.min(), values.max()], np.float64)
    low, high = (np.copysign(np.log1p(np.abs(ends)), ends) if scale == "log" else ends).tolist()
    span = high - low or 1.0
    return Numeric(fill=median, log=scale == "log", scale=1 / span, offset=-low / span)


def _encoding(values: NDArray[np.float32], texts: dict[float, str], is_attack: NDArray[np.bool_] | None) -> Step:
    unset = np.isnan(values).mean() > UNSET_FROM
    if unset:
        values = np.where(np.isnan(values), np.float32(category_code(UNSET)), values)
        texts = texts | {category_code(UNSET): UNSET}
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    fill = UNSET if unset else texts[float(codes[counts.argmax()])]
    if len(codes) <= MAX_ONE_HOT:
        return OneHot(tuple(sorted(texts[code] for code in codes.tolist())), fill=fill)
    places = np.where(np.isnan(values), counts.argmax(), np.searchsorted(codes, values))
    counts = np.bincount(places)
    if is_attack is None:
        numbers, unseen = 1 - np.log(counts) / np.log(len(values)), 1.0
    else:
        unseen = float(is_attack.mean())
        numbers = (np.bincount(places, is_attack) + SMOOTHING_ROWS * unseen) / (counts + SMOOTHING_ROWS)
    common = counts >= RARE_BELOW
    categories = tuple(texts[code] for code in codes[common].tolist())
    return Lookup(categories, tuple(numbers[common].tolist()), unseen, fill=fill if fill in categories else None)
