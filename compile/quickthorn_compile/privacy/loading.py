"""Reads a table so that what becomes of a row depends on that row alone, and the features on the header alone.

The ordinary loader drops columns by their values and infers which classes are benign. There, one row can change the
list of features or turn every label over, which no noise would hide.
"""

import logging
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model.preprocessing import Numeric, Preprocessing
from quickthorn.model.rows import column_key, table_rows
from quickthorn.text import printable
from quickthorn.weblog.names import REQUEST_FEATURES
from quickthorn_compile.data import Dataset, read_frame
from quickthorn_compile.data.cells import as_text, is_text, parse_number
from quickthorn_compile.data.files import first_bytes, table_paths
from quickthorn_compile.data.identifiers import identifier_kind
from quickthorn_compile.data.labels import BENIGN_WORD, UNLABELLED_WORDS, folded_label, label_columns, read_labels
from quickthorn_compile.data.names import find_column, input_of, listed, snake_case
from quickthorn_compile.learners.training import Job
from quickthorn_compile.privacy.bounds import public_steps
from quickthorn_compile.privacy.fitting import CLASSES, text_refusal

log = logging.getLogger(__name__)

_ROUNDED_FROM = 1e15
"""The reader keeps 15 digits of a number."""


def load_row_by_row(job: Job) -> Dataset:
    frame = _read_quietly(job)
    computed = "input" in frame.attrs  # The features of requests, whose names and types no row can change.
    if computed and (shared := [n for n in job.features + job.keep if n in REQUEST_FEATURES and n not in frame]):
        raise InputError(f"{shared[0]!r} has no private form, since it depends on the client's other requests")
    header = frame.head(0) if computed else _public_header(frame.head(0), job)
    label = _label_column(header, job)
    candidates, measured = _candidates(header, label, job)
    steps = public_steps(candidates, job)
    if lacking := [name for name in candidates if name not in steps]:
        log.warning("left out for want of a public range, which --bounds gives: %s", printable(listed(lacking)))
    for name, step in steps.items():
        if is_text(frame[name]) and not computed:
            _refuse_mixed(frame[name])
        if is_text(frame[name]) and isinstance(step, Numeric):
            raise text_refusal(name)
    is_benign, is_attack = _classes(frame, label, job)
    data = Dataset(
        name="the table",
        input=job.input or frame.attrs.get("input") or input_of(measured),
        features=tuple(steps),
        rows=table_rows(frame, tuple(steps), Preprocessing(tuple(steps.values()))),
        labels=is_attack.astype(np.int32),
        classes=CLASSES,
        groups=_devices(frame[find_column(job.group, frame.columns)]) if job.group else None,
        left_out=dict.fromkeys(header.columns.difference(list(steps)), "not a feature"),
    )
    return data.take(np.flatnonzero(is_benign | is_attack))


def _read_quietly(job: Job) -> pd.DataFrame:
    """The readers' remarks come from the rows: they quote a date, or say that a client made no request."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        return read_frame(job.paths, job)
    finally:
        logging.disable(before)


def _public_header(header: pd.DataFrame, job: Job) -> pd.DataFrame:
    """In JSON lines one row can add a column, so only those that the user names are known, and the label."""
    starts = {path: first_bytes(path).lstrip(b"\xef\xbb\xbf \t\r\n") for path in table_paths(job.paths)}
    if not (headless := [path for path, start in starts.items() if start.startswith(b"{")]):
        return header
    if not job.features:
        raise InputError(f"{headless[0]} has no header, so its rows would decide the features: give --features")
    named = (*job.features, *job.keep, *job.ignore, job.label or "label", job.group)
    return header[list(dict.fromkeys(find_column(name, header.columns) for name in named if name))]


def _label_column(header: pd.DataFrame, job: Job) -> str:
    if job.label:
        return find_column(job.label, header.columns)
    names = label_columns(header)
    names = [name for name in names if snake_case(name) == "label"] or names
    if len(names) != 1:
        raise InputError("private training does not guess the label from the rows: name its column with --label")
    return names[0]


def _candidates(header: pd.DataFrame, label: str, job: Job) -> tuple[list[str], set[str]]:
    """The columns to learn from, and all that could be.

    A repeated column is in neither: the reader keeps it, as `name.1`, only if some row makes it differ.
    """

    def columns(*names: str | None) -> list[str]:
        return [find_column(name, header.columns) for name in names if name]

    asked = columns(*job.features, *job.keep)
    if label in asked:
        raise InputError(f"{label!r} is the label, so it cannot be a feature too")
    repeats = {f"{column_key(name)}.1" for name in header.columns}
    unfit = {label, *label_columns(header), *columns(job.group), *(n for n in header if column_key(n) in repeats)}
    fit = [name for name in header.columns if name in asked or not (name in unfit or identifier_kind(header[name]))]
    names = [name for name in dict.fromkeys(asked if job.features else fit) if name not in columns(*job.ignore)]
    if not names:
        raise InputError("no column is left to learn from: all are labels, addresses, times or ids")
    return names, set(fit)


def _refuse_mixed(column: pd.Series) -> None:
    """One word makes a whole column text, and would change how the numbers of other rows are read."""
    words = column.map({cell: parse_number(cell) is None for cell in column.dropna().unique()}).dropna()
    if not words.all():
        row = words.astype(bool).idxmax()
        raise InputError(
            f"column {column.name!r} holds numbers, but data row {row + 1:,} has text: "
            "correct it, or leave the column out with --ignore"
        )


def _classes(frame: pd.DataFrame, label: str, job: Job) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows are benign and which are attacks, each by its own cell. The others have no label, or are unwanted."""
    inferred = read_labels(frame, label, job.benign).codes == 0
    places, cells = pd.factorize(as_text(frame[label]))
    names = list(map(folded_label, cells))
    given, patterns = set(map(folded_label, job.benign)), list(map(folded_label, job.attacks))
    benign = [
        name in given if given else bool(name in ("0", "no") or BENIGN_WORD.fullmatch(snake_case(name)))
        for name in names
    ]
    wanted = [
        name not in UNLABELLED_WORDS and (name in patterns or any(fnmatchcase(name, p) for p in patterns or "*"))
        for name in names
    ]
    is_benign, is_wanted = (np.array([*each, False])[places] for each in (benign, wanted))  # An empty cell is -1.
    if (is_benign != inferred).any():
        raise InputError(f"private training does not infer which classes of {label!r} are benign: give --benign")
    if not (is_attack := is_wanted & ~is_benign).any():
        raise InputError("the table has no attack rows" + " of the classes in --attacks" * bool(patterns))
    return is_benign, is_attack


def _devices(column: pd.Series) -> NDArray[np.intp]:
    """One device under two names would get two caps, and two under one name would push out each other's rows."""
    if not is_text(column) and (column.abs() >= _ROUNDED_FROM).any():
        raise InputError(f"the numbers in {column.name!r} are too long to tell apart: put a letter before each")
    text = as_text(column)
    return np.asarray(pd.factorize(text.map({cell: _device_name(cell) for cell in text.dropna().unique()}))[0])


def _device_name(cell: str) -> str:
    """A serial number such as 12e45678 is no number here, and a long one keeps all its digits."""
    number = parse_number(cell)
    return folded_label(cell) if number is None or abs(number) < _ROUNDED_FROM else cell.casefold()
