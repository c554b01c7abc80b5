"""Compares a built library with the model's trainer. A mismatch fails the build."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import treelite
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model.library import Library
from quickthorn.model.manifest import ModelSpec, SelfTest
from quickthorn.model.preprocessing import Rows
from quickthorn_compile.codegen.checkpoint import to_treelite
from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.importers.fitted import Fitted
from quickthorn_compile.codegen.probes import probe_rows

TOLERANCE = 1e-5
SELF_TEST_ROWS = 16

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Agreement:
    rows: int
    largest_difference: float
    reference: str
    """What the library was compared with: the trainer or, where that is not at hand, the source model."""


def check_probes(fitted: Fitted, spec: ModelSpec, library: Library) -> tuple[Agreement, SelfTest]:
    """Check on synthetic rows, with every kernel that this CPU can run, and keep a few for the gateway to score."""
    rows = probe_rows(fitted.model)
    if spec.preprocessing:
        rows = rows[~(np.isinf(rows) if spec.preprocessing.passes_missing else ~np.isfinite(rows)).any(axis=1)]
    scores = library.predict(rows).reshape(len(rows), -1)
    expected = trainer_scores(fitted, rows)
    agreement = compare(fitted, scores, expected, "synthetic")
    while library.step_down():
        compare(fitted, library.predict(rows).reshape(len(rows), -1), expected, "synthetic")
    kept = np.flatnonzero(np.isfinite(scores).all(axis=1))[:SELF_TEST_ROWS]
    return agreement, SelfTest(rows[kept].astype("<f4").tobytes(), scores[kept].astype("<f4").tobytes())


def compare(fitted: Fitted, scores: Rows, expected: Scores, kind: str) -> Agreement:
    """Scores from 0 to 1 must agree to TOLERANCE, and larger ones to that share of their size."""
    magnitude = np.abs(expected)
    if not isinstance(fitted.model, DenseModel):  # A small sum of large leaves carries the leaves' rounding.
        magnitude = np.max(magnitude, initial=0, where=np.isfinite(magnitude))
    with np.errstate(over="ignore", invalid="ignore"):
        same = (scores == expected.astype(np.float32)) | (np.isnan(scores) & np.isnan(expected))
        differences = np.where(same, 0, np.abs(scores - expected) / np.maximum(magnitude, 1))
    if (wrong := ~(differences <= TOLERANCE)).any():
        row, output = np.argwhere(wrong)[0]
        raise InputError(
            f"the model cannot be compiled exactly: on {wrong.any(axis=1).sum():,} of {len(scores):,} {kind} rows the "
            f"library differs from the {fitted.reference}, "
            f"as in {scores[row, output]:.7g} for {expected[row, output]:.7g}"
        )
    return Agreement(len(scores), float(differences.max(initial=0)), fitted.reference)


def trainer_scores(fitted: Fitted, rows: NDArray[Any]) -> Scores:
    """(n, outputs). Where a trainer refuses NaN or infinity, the source model's own evaluator stands in."""
    if isinstance(fitted.model, DenseModel):
        rows = rows.astype(np.float64)
    scores = np.empty((len(rows), fitted.model.outputs))
    infinite = np.isinf(rows).any(axis=1)
    missing = np.isnan(rows).any(axis=1) & ~infinite
    for group, refusable in ((~infinite & ~missing, False), (missing, True), (infinite, True)):
        if not group.any():
            continue
        with np.errstate(all="ignore"):
            try:
                given = fitted.score(rows[group]) if fitted.score else _source_scores(fitted, rows[group])
            except ValueError:
                if not refusable:
                    raise
                given = _source_scores(fitted, rows[group])
        given = np.reshape(given, (group.sum(), -1))
        if given.shape[1] not in ((1, 2) if fitted.model.outputs == 1 else (fitted.model.outputs,)):
            raise InputError(f"the trainer gives {given.shape[1]} scores a row, and the model {fitted.model.outputs}")
        scores[group] = given[:, -fitted.model.outputs :]
    return scores


def _source_scores(fitted: Fitted, rows: NDArray[Any]) -> Any:
    if isinstance(fitted.model, DenseModel):
        return fitted.model.predict(rows)
    return treelite.gtil.predict(to_treelite(fitted.model), rows.astype(np.float64), nthread=1)
