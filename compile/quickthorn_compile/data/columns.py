"""Decides which columns a learner may see."""

import pandas as pd

from quickthorn.errors import InputError
from quickthorn_compile.data.cells import NUMBER, is_text
from quickthorn_compile.data.identifiers import identifier_kind
from quickthorn_compile.data.labels import Labels, label_columns, restates_label
from quickthorn_compile.data.names import find_column
from quickthorn_compile.data.reading import Reading

NOT_ASKED_FOR = "not asked for"
_FEWEST_FREE_TEXTS = 50


def choose_features(frame: pd.DataFrame, labels: Labels, reading: Reading) -> tuple[tuple[str, ...], dict[str, str]]:
    """The features, and every other column with the reason that it is not one."""

    def columns(*names: str | None) -> list[str]:
        return list(dict.fromkeys(find_column(name, frame.columns) for name in names if name))

    label = labels.column
    only, kept = columns(*reading.features), columns(*reading.keep)
    if label in only + kept:
        raise InputError(f"{label!r} is the label, so it cannot be a feature too")
    restated = [name for name, column in frame.items() if restates_label(column, labels)]
    reasons = dict.fromkeys(label_columns(frame) + restated, "a second label")
    reasons |= dict.fromkeys(columns(reading.group, reading.time), "what the folds go by")
    left_out = {}
    for name, column in frame.items():
        if name not in only + kept:
            left_out[name] = reasons.get(name) or identifier_kind(column) or _unusable(column)
            left_out[name] = left_out[name] or (NOT_ASKED_FOR if only else "")
    left_out |= dict.fromkeys(columns(*reading.ignore), "ignored")
    left_out = {name: "the label" if name == label else why for name, why in left_out.items() if why or name == label}
    features = tuple(name for name in dict.fromkeys(only + kept if only else frame.columns) if name not in left_out)
    if not features:
        raise InputError("no column is left to learn from: all are labels, addresses, times, ids or free text")
    for name in features:
        _refuse_stray_text(frame[name])
    return features, left_out


def _numbers(column: pd.Series) -> pd.Series:
    """Of the cells of a text column that are not empty, whether each is a number."""
    values = column.dropna()
    return values.isin([value for value in values.unique() if NUMBER.fullmatch(value)])


def _unusable(column: pd.Series) -> str:
    if column.isna().all():
        return "empty"
    if is_text(column) and column.nunique() > max(_FEWEST_FREE_TEXTS, column.count() / 2):
        return "free text" if _numbers(column).mean() <= 0.5 else ""
    return ""


def _refuse_stray_text(column: pd.Series) -> None:
    """One word among numbers must not turn a measurement into categories."""
    if is_text(column) and (numbers := _numbers(column)).mean() > 0.5:
        row = (~numbers).idxmax()
        raise InputError(
            f"column {column.name!r} holds numbers, but data row {row + 1:,} has {column[row][:40]!r}: "
            "correct it, or leave the column out with --ignore"
        )
