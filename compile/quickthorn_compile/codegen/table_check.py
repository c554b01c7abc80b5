"""Compares a library with its trainer on the user's own rows, and measures what rounding them to float32 does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from quickthorn.model.library import Library
from quickthorn.model.manifest import BENIGN, ModelSpec
from quickthorn.model.rows import table_rows
from quickthorn_compile.codegen.check import TOLERANCE, Agreement, Scores, compare, trainer_scores
from quickthorn_compile.codegen.importers.fitted import Fitted


@dataclass(frozen=True)
class TableCheck:
    agreement: Agreement
    """With the trainer, when both get float32 rows."""
    rounded_values: int
    changed_scores: int
    """Rows that the trainer scores differently once they are rounded."""
    largest_change: float
    changed_verdicts: int
    """Rows that rounding takes across the threshold."""


def read_rows(path: Path, spec: ModelSpec, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """The model's features from a table of any format that training reads."""
    from quickthorn_compile.data import Reading, model_columns, read_frame

    frame = read_frame([path], Reading(input=spec.input))
    return table_rows(model_columns(frame, spec.features, spec.preprocessing), spec.features, spec.preprocessing, dtype)


def check_table(fitted: Fitted, spec: ModelSpec, library: Library, path: Path) -> TableCheck:
    exact = read_rows(path, spec, np.float64)
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32)
    rounded_values = np.count_nonzero((exact != rounded) & ~np.isnan(exact))
    if spec.preprocessing:
        exact, rounded = spec.preprocessing.apply(exact), spec.preprocessing.apply(rounded)
    before, after = trainer_scores(fitted, exact), trainer_scores(fitted, rounded)
    changes = np.nan_to_num(np.abs(after - before)).max(axis=1)
    return TableCheck(
        agreement=compare(fitted, library.predict(rounded).reshape(after.shape), after, "table"),
        rounded_values=int(rounded_values),
        changed_scores=int(np.count_nonzero(changes > TOLERANCE)),
        largest_change=float(changes.max()),
        changed_verdicts=int(np.count_nonzero(_verdicts(spec, before) != _verdicts(spec, after))),
    )


def _verdicts(spec: ModelSpec, scores: Scores) -> NDArray[Any]:
    if scores.shape[1] == 1:
        scores = np.hstack([1 - scores, scores])
    if BENIGN not in spec.classes:
        return np.asarray(scores.argmax(axis=1))
    return 1 - scores[:, spec.classes.index(BENIGN)] > spec.threshold
