"""Turns what callers have (arrays, lists, data frames, columns of text) into the rows that a model takes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from quickthorn.errors import InputError
from quickthorn.model.preprocessing import Numeric, Preprocessing, Rows, category_code


def unnamed_features(count: int) -> tuple[str, ...]:
    """The names of the features of a model that was fitted on a bare array."""
    return tuple(f"f{index}" for index in range(count))


def category_codes(values: Any) -> NDArray[np.float64]:
    """`category_code` of each value of a column."""
    if hasattr(values, "isna"):
        values = values.astype(object).where(~values.isna(), None)
    values = np.asarray(values, object).tolist()
    codes = {value: category_code(value) for value in set(values)}
    return np.array([codes[value] for value in values], np.float64)


def table_rows(
    table: Any, features: tuple[str, ...], preprocessing: Preprocessing | None = None, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Take the features by name from a data frame or a mapping of columns. Categorical ones may hold text."""
    if missing := [name for name in features if name not in table]:
        raise InputError(f"the table lacks {len(missing)} of the model's features: {', '.join(missing[:8])}")
    rows = np.empty((len(table[features[0]]), len(features)), dtype)
    for index, name in enumerate(features):
        numeric = preprocessing is None or isinstance(preprocessing.steps[index], Numeric)
        try:
            with np.errstate(over="ignore"):
                rows[:, index] = table[name] if numeric else category_codes(table[name])
        except (TypeError, ValueError) as error:
            raise InputError(f"column {name} must hold one number a row: {error}") from None
    return rows


def as_rows(data: Any, features: tuple[str, ...], preprocessing: Preprocessing | None) -> Rows:
    """A C-contiguous float32 (n, features) array. Named columns go by name, if the model has names for them."""
    if hasattr(data, "keys"):
        named = features != unnamed_features(len(features)) and not all(isinstance(key, int) for key in data)
        if named or features[0] in data:
            return table_rows(data, features, preprocessing)
    try:
        with np.errstate(over="ignore"):
            rows = np.require(data, np.float32, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows must be numbers: {error}") from None
    if rows.ndim != 2 or rows.shape[1] != len(features):
        raise InputError(f"the model takes rows of shape (n, {len(features)}), not {rows.shape}")
    return rows
