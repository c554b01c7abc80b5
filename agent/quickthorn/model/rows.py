"""Turns what callers have (arrays, lists, data frames, columns of text) into the rows that a model takes."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from quickthorn.errors import InputError
from quickthorn.meter.cic_names import cic_name
from quickthorn.model.preprocessing import Numeric, Preprocessing, Rows, category_code

LABEL_NAMES = ("label", "class", "target", "y")


def unnamed_features(count: int) -> tuple[str, ...]:
    """The names of the features of a model that was fitted on a bare array."""
    return tuple(f"f{index}" for index in range(count))


def column_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return "_".join(name.casefold().replace("_", " ").replace("-", " ").split())


def find_columns(features: tuple[str, ...], names: Iterable[Any]) -> list[Any]:
    """The column of each feature, in any letter case or any of CICFlowMeter's spellings.

    Unnamed features take the columns in order, less a label, if that leaves as many as there are features.
    """
    names = list(names)
    if (exact := set(names)) >= set(features):
        return list(features)
    by_key = {cic_name(str(name)): name for name in reversed(names)} | {column_key(str(name)): name for name in names}
    by_key.pop(None, None)
    found = [name if name in exact else by_key.get(column_key(name), by_key.get(cic_name(name))) for name in features]
    missing = [name for name, column in zip(features, found, strict=True) if column is None]
    if not missing:
        return found
    if features == unnamed_features(len(features)) or all(isinstance(name, int) for name in names):
        if len(names) > len(features):
            names = [name for name in names if column_key(str(name)) not in LABEL_NAMES]
        if len(names) == len(features):
            return names
        raise InputError(
            f"the model takes {len(features)} columns by position, and the table has {len(names)}: "
            "leave out the others, or name the model's features when you compile it"
        )
    raise InputError(f"the table lacks {len(missing)} of the model's features: {', '.join(missing[:8])}")


def category_codes(values: Any) -> NDArray[np.float64]:
    """`category_code` of each value of a column."""
    if hasattr(values, "isna"):
        values = values.astype(object).where(~values.isna(), None)
    values = np.array(values, object, ndmin=1).tolist()
    codes = {value: category_code(value) for value in set(values)}
    return np.array([codes[value] for value in values], np.float64)


def _column_names(data: Any) -> Any:
    """Of a mapping, a pandas, Arrow or Polars table, or a record array. None for rows without names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names
    if hasattr(data, "keys"):
        return data.keys()
    return getattr(data, "column_names", getattr(data, "columns", None))


def _length(column: Any) -> int:
    """A lone value is a column of one row."""
    return len(column) if isinstance(column, Sized) and not isinstance(column, str) else 1


def table_rows(
    table: Any, features: tuple[str, ...], preprocessing: Preprocessing | None = None, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Take the features by name from a data frame or a mapping of columns. Categorical ones may hold text."""
    names = find_columns(features, _column_names(table))
    columns = [table[name] for name in names]
    rows = np.empty((max(map(_length, columns)), len(features)), dtype)
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        if _length(column) != len(rows):
            raise InputError(f"column {name} has {_length(column)} values, and another has {len(rows)}")
        numeric = preprocessing is None or isinstance(preprocessing.steps[index], Numeric)
        try:
            with np.errstate(over="ignore"):
                rows[:, index] = column if numeric else category_codes(column)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {name} must hold one number a row: {error}") from None
    return rows


def as_rows(data: Any, features: tuple[str, ...], preprocessing: Preprocessing | None) -> Rows:
    """A C-contiguous float32 (n, features) array. Named columns go by name, if the model has names for them."""
    if _column_names(data) is not None:
        return table_rows(data, features, preprocessing)
    try:
        with np.errstate(over="ignore"):
            rows = np.require(data, np.float32, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows must be numbers: {error}") from None
    if rows.ndim != 2 or rows.shape[1] != len(features):
        raise InputError(f"the model takes rows of shape (n, {len(features)}), not {rows.shape}")
    return rows
