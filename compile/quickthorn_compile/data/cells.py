"""What a cell means: a number, however it is spelled, a time, text, or nothing."""

import logging
import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quickthorn.errors import InputError

log = logging.getLogger(__name__)

MISSING = ["", "-", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "#DIV/0!"]


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '\u00a0\u202f][0-9]{{3}})+|[0-9]+"
    return rf"[-+\u2212]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_PATTERNS = {".": re.compile(_number_pattern(".", ",")), ",": re.compile(_number_pattern(",", "."))}
NUMBER = re.compile("|".join(pattern.pattern for pattern in _PATTERNS.values()))
_WORDS = {"true": 1.0, "false": 0.0, "nan": np.nan} | {
    sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "\u221e")
}
_TO_PLAIN = {
    decimal: str.maketrans({decimal: ".", "\u2212": "-"} | dict.fromkeys(thousands + " '\u00a0\u202f", ""))
    for decimal, thousands in (".,", ",.")
}


def decimal_mark(sample: Iterable[str], separator: str) -> str:
    """Whether a file writes one and a half as 1.5 or as 1,5."""
    unclear, votes = None, {".": 0, ",": 0}
    for cell in set(map(str.strip, sample)):
        marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
        if len(marks) == 1 and marks[0] in cell:
            votes[marks[0]] += 1
        elif len(marks) == 2 and "," in cell:
            unclear = cell
    if unclear and not any(votes.values()) and separator != ",":
        raise InputError(f"{unclear!r} may have a decimal comma or a thousands separator: save numbers as 1234.5")
    return "," if votes[","] > votes["."] else "."


def parse_number(text: str, decimal: str = ".") -> float | None:
    if _PATTERNS[decimal].fullmatch(text):
        return float(text.translate(_TO_PLAIN[decimal]))
    return _WORDS.get(text.lower())


def is_text(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column)


def as_text(column: pd.Series) -> pd.Series:
    """A column as text, with whole numbers written without a fraction."""
    if is_text(column):
        return column
    return column.map({value: f"{value:.15g}" for value in column.dropna().unique()}).astype("string")


def _typed_column(column: pd.Series, decimal: str) -> pd.Series:
    if not is_text(column):
        return column.astype("float64")
    text = column.astype("string").str.strip()
    text = text.mask(text.isin(MISSING))
    codes, values = pd.factorize(text)
    numbers = []
    for value in values.tolist():
        if (number := parse_number(value, decimal)) is None:
            return text
        numbers.append(number)
    return pd.Series(np.array([*numbers, np.nan])[codes], index=column.index)


def typed(frame: pd.DataFrame, decimal: str = ".") -> pd.DataFrame:
    """The frame without its empty rows, and with each column float64 if all of it is numbers, or else text."""
    columns = {name: _typed_column(column, decimal) for name, column in frame.items()}
    return pd.DataFrame(columns, copy=False).dropna(how="all")


def join_chunks(chunks: list[pd.DataFrame]) -> pd.DataFrame:
    """The rows of all chunks, which it empties. A column that is text in any chunk is text in all."""
    if not chunks:
        return pd.DataFrame()
    names = list(chunks[0].columns)
    if any(list(chunk.columns) != names for chunk in chunks):  # Zeek's JSON leaves unset fields out
        names = list(dict.fromkeys(name for chunk in chunks for name in chunk.columns))
        chunks[:] = [chunk.reindex(columns=names) for chunk in chunks]
    pieces = [[chunk.iloc[:, at] for chunk in chunks] for at in range(len(names))]
    chunks.clear()
    columns = {}
    for at in range(len(names)):
        parts = pieces.pop(0)
        columns[at] = pd.concat(map(as_text, parts) if any(map(is_text, parts)) else parts, ignore_index=True)
    return pd.DataFrame(columns, copy=False).set_axis(names, axis=1)


def parse_times(column: pd.Series) -> NDArray[np.float64]:
    """A column of times as numbers in the same order: seconds since the epoch, where it is text."""
    if not is_text(column):
        return np.asarray(column, dtype=np.float64)
    codes, values = pd.factorize(column)
    seconds = _seconds(values, format="ISO8601")
    if np.isnan(seconds).any():
        seconds = _local_dates(values, str(column.name))
    return np.asarray(np.append(seconds, np.nan)[codes])


def _seconds(values: pd.Index, **options: object) -> NDArray[np.float64]:
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(values, utc=True, errors="coerce", **options)
    return np.asarray((times - pd.Timestamp(0, tz="UTC")).total_seconds(), dtype=np.float64)


def _local_dates(values: pd.Index, name: str) -> NDArray[np.float64]:
    """Dates such as 14/02/2018, where the other dates must settle which number is the day."""
    leading = values.str.extract(r"^(\d{1,2})[/.-](\d{1,2})[/.-]").astype("float64")
    day_first, month_first = (leading > 12).any()
    seconds = _seconds(values, format="mixed", dayfirst=bool(day_first))
    if np.isnan(seconds).any():
        raise InputError(f"column {name!r} holds {values[np.isnan(seconds)][0]!r}, which is not a time")
    if day_first == month_first and leading.notna().any(axis=None):
        other = _seconds(values, format="mixed", dayfirst=not day_first)
        if day_first or (np.argsort(other, kind="stable") != np.argsort(seconds, kind="stable")).any():
            raise InputError(f"column {name!r} does not show which is the day in {values[0]!r}: write 2024-02-01")
        log.warning(
            "column %r: read %r with the month first; the rows are in the same order either way", name, values[0]
        )
    return seconds
