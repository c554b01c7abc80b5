"""From files to a data set: which rows, which columns, and which label."""

import os
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from pkgutil import resolve_name

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model.manifest import BENIGN
from quickthorn.model.preprocessing import Numeric, Preprocessing, category_code
from quickthorn.model.rows import find_columns
from quickthorn_compile.data.cells import as_text, is_text, parse_times
from quickthorn_compile.data.cic_release import cic_revisions
from quickthorn_compile.data.columns import NOT_ASKED_FOR, choose_features
from quickthorn_compile.data.dataset import Dataset
from quickthorn_compile.data.files import read_tables
from quickthorn_compile.data.identifiers import TIME, identifier_numbers
from quickthorn_compile.data.labels import UNLABELLED, Labels, label_columns, read_labels
from quickthorn_compile.data.names import find_column, input_of, listed
from quickthorn_compile.data.reading import Reading

READERS = ("quickthorn_compile.weblog.frames:read_requests", "quickthorn_compile.data.captures:read_windows")
"""Readers that compute features from other kinds of data, as "module:function", imported on use.

Each takes the paths and the Reading, and gives a data frame of float64 or text columns, or None if the data is not
of its kind. The frame is then treated as any table is. Its `attrs` may name its "input", the "group" column
that folds go by unless the user chooses otherwise, an "identity" column that is equal for identical records, and a
"note" for the user.
"""


def read_frame(paths: Sequence[Path], reading: Reading | None = None) -> pd.DataFrame:
    """The data as one table, unrounded, with every column."""
    for reader in READERS:
        if (frame := resolve_name(reader)(list(paths), reading or Reading())) is not None:
            return frame
    return read_tables(paths)


def model_columns(
    frame: pd.DataFrame, features: Sequence[str], preprocessing: Preprocessing | None = None
) -> pd.DataFrame:
    """A model's features under the model's names, however the table spells them."""
    found = find_columns(tuple(features), frame.columns)
    columns = {name: frame[column] for name, column in zip(features, found, strict=True)}
    for index, name in enumerate(features):
        if not preprocessing or isinstance(preprocessing.steps[index], Numeric):
            columns[name] = identifier_numbers(columns[name])
    return pd.DataFrame(columns, copy=False)


def load_dataset(
    paths: Sequence[Path], reading: Reading | None = None, *, seed: int = 0, needs_labels: bool = True
) -> Dataset:
    """Without `needs_labels`, every row of a table that has no label column is taken for benign."""
    reading = reading or Reading()
    data = from_frame(read_frame(paths, reading), reading, _name(paths), seed=seed, needs_labels=needs_labels)
    pa.default_memory_pool().release_unused()
    return data


def from_frame(
    frame: pd.DataFrame, reading: Reading, name: str, *, seed: int = 0, needs_labels: bool = True
) -> Dataset:
    reading = msgspec.structs.replace(reading, group=reading.group or frame.attrs.get("group"))
    notes = [frame.attrs["note"]] if "note" in frame.attrs else []
    if needs_labels or reading.label or label_columns(frame):
        labels = read_labels(frame, reading.label, reading.benign)
    else:
        labels = Labels("", np.zeros(len(frame), np.int32), (BENIGN,))
        notes.append("The table has no label column, so every row is taken for benign.")
    features, left_out = choose_features(frame, labels, reading)
    measured = {*features, *(name for name, why in left_out.items() if why == NOT_ASKED_FOR)}
    rows, categories = _matrix(frame, features)
    data = Dataset(
        name=name,
        input=reading.input or frame.attrs.get("input") or input_of(measured),
        features=features,
        rows=rows,
        categories=categories,
        labels=labels.codes,
        classes=labels.classes,
        groups=pd.factorize(frame[find_column(reading.group, frame.columns)])[0] if reading.group else None,
        times=_times(frame, reading.time, left_out),
        identities=frame[frame.attrs["identity"]].to_numpy() if "identity" in frame.attrs else None,
        revisions={} if "input" in frame.attrs else cic_revisions(frame),
        left_out=left_out,
    )
    return _choose_rows(data, reading, seed, notes)


def _name(paths: Sequence[Path]) -> str:
    if len(paths) == 1:
        return paths[0].resolve().name
    return Path(os.path.commonpath([path.resolve() for path in paths])).name or f"{len(paths)} files"


def _times(frame: pd.DataFrame, wanted: str | None, left_out: dict[str, str]) -> NDArray[np.float64] | None:
    """An empty name asks for the table's first time column."""
    if wanted is None:
        return None
    name = find_column(wanted, frame.columns) if wanted else next((n for n in left_out if left_out[n] == TIME), None)
    return parse_times(frame[name]) if name else None


def _matrix(frame: pd.DataFrame, features: tuple[str, ...]) -> tuple[NDArray[np.float32], dict[str, dict[float, str]]]:
    rows = np.empty((len(frame), len(features)), np.float32)
    categories = {}
    for index, name in enumerate(features):
        values = identifier_numbers(frame[name])
        if is_text(values):
            places, texts = pd.factorize(as_text(values))
            codes = np.array([*map(category_code, texts), np.nan], np.float32)
            categories[name] = dict(zip(codes[:-1].tolist(), texts, strict=True))
            values = codes[places]
        with np.errstate(over="ignore"):
            rounded = np.asarray(values, np.float32)
        # Rows that differ only in the sign of a zero or in how a value is missing are the same to a learner.
        rows[:, index] = np.where(np.isfinite(rounded), rounded + np.float32(0), np.nan)
    return rows, categories


def _wanted_attacks(classes: tuple[str, ...], patterns: tuple[str, ...]) -> list[int]:
    wanted = set()
    for pattern in patterns:
        folded = pattern.casefold()
        matches = {
            code
            for code, name in enumerate(map(str.casefold, classes))
            if code and (name == folded or fnmatchcase(name, folded))
        }
        if not matches:
            raise InputError(f"no attack class is called {pattern!r}: there are {listed(classes[1:])}")
        wanted |= matches
    return sorted(wanted)


def _at_share(labels: NDArray[np.int32], share: float, seed: int) -> NDArray[np.bool_]:
    """As many rows as can be kept with attacks at this share."""
    random = np.random.default_rng(seed)
    benign, attacks = (random.permutation(np.flatnonzero(side)) for side in (labels == 0, labels > 0))
    total = min(len(benign) / (1 - share), len(attacks) / share)
    kept = np.zeros(len(labels), np.bool_)
    kept[benign[: round(total * (1 - share))]] = kept[attacks[: round(total * share)]] = True
    return kept


def _choose_rows(data: Dataset, reading: Reading, seed: int, notes: list[str]) -> Dataset:
    def keep(rows: NDArray[np.bool_], why_not: str) -> Dataset:
        if rows.all():
            return data
        notes.append(f"Left out {np.count_nonzero(~rows):,} of {len(rows):,} rows, {why_not}.")
        return data.take(np.flatnonzero(rows))

    data = keep(data.labels != UNLABELLED, "which have no label, or one such as Background")
    if reading.attacks:
        data = keep(np.isin(data.labels, [0, *_wanted_attacks(data.classes, reading.attacks)]), "of other attacks")
    if reading.duplicates == "drop" or (data.identities is not None and reading.scores_records_once):
        repeated = pd.DataFrame({"twins": data.twins(), "label": data.labels}).duplicated()
        data = keep(~repeated.to_numpy(), "which repeat an earlier one")
    if reading.attack_share:
        share = reading.attack_share
        data = keep(_at_share(data.labels, share, seed), f"drawn at random to make attacks {share:.1%} of the rest")
    if not (data.labels == 0).any():
        raise InputError(f"{data.name} has no benign rows: add a table that has some")
    return replace(data.without_empty_classes(), notes=tuple(notes))
