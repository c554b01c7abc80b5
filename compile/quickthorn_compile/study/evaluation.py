"""`quickthorn evaluate` on labelled tables: how the compiled models judge each row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model import Model
from quickthorn_compile.data import Reading, model_columns, read_frame
from quickthorn_compile.data.labels import UNLABELLED, Labels, read_labels
from quickthorn_compile.evaluation.command import Job, Result
from quickthorn_compile.report import Block, Facts, Table
from quickthorn_compile.study import metrics
from quickthorn_compile.study.summary import METRIC_NAMES, fraction


def evaluate_tables(job: Job) -> Result:
    """A row is flagged if any model flags it, as on a gateway."""
    models = [model for model in job.models if not model.spec.explains]
    frame = read_frame(job.paths, Reading(input=models[0].spec.input, label=job.label))
    margins = np.array([_margins(model, frame) for model in models])
    labels = _labels(frame, job, models[0].spec.training.get("labels", {}))
    labelled = labels.codes != UNLABELLED
    codes, margins = labels.codes[labelled], margins[:, labelled]
    if not len(codes):
        raise InputError(f"column {labels.column!r} labels no row")
    flagged = margins.max(axis=0) >= 0
    figures = _figures(codes > 0, margins.max(axis=0)) | {
        "rows": len(codes),
        "unlabelled_rows": int((~labelled).sum()),
        "by_class": {
            name: {"rows": int((codes == code).sum()), "flagged": int(flagged[codes == code].sum())}
            for code, name in enumerate(labels.classes)
        },
        "by_model": {model.label: _figures(codes > 0, each) for model, each in zip(models, margins, strict=True)},
    }
    return Result(f"{', '.join(model.label for model in models)} on {len(codes):,} rows", figures, [*_blocks(figures)])


def _margins(model: Model, frame: pd.DataFrame) -> NDArray[np.float64]:
    """By how much each row's score passes the model's threshold. A gateway flags a row that just reaches it."""
    scores, _ = model.attack_scores(model_columns(frame, model.features, model.spec.preprocessing))
    return scores.astype(np.float64) - float(np.float32(model.spec.threshold))


def _labels(frame: pd.DataFrame, job: Job, trained_on: Any) -> Labels:
    """What the user said at training need not be said again. A bundle's notes are free JSON, so they are checked."""
    trained_on = trained_on if isinstance(trained_on, dict) else {}
    column = str(trained_on.get("column"))
    known: dict[str, Sequence[str]] = {
        side: list(map(str, names)) for side in ("benign", "attacks") if isinstance(names := trained_on.get(side), list)
    }
    return read_labels(
        frame,
        job.label or (column if column in frame.columns else None),
        Reading.parse({"benign": job.benign}).benign,
        known_benign=known.get("benign", ()),
        known_attacks=known.get("attacks", ()),
    )


def _figures(is_attack: NDArray[np.bool_], margins: NDArray[np.float64]) -> dict[str, Any]:
    confusion = metrics.confusion_matrix(is_attack.astype(np.intp), (margins >= 0).astype(np.intp), 2)
    return metrics.figures(confusion, metrics.curves(is_attack, margins))


def _blocks(figures: dict[str, Any]) -> Iterator[Block]:
    named = list(zip(METRIC_NAMES, metrics.METRICS, strict=True))
    facts = [(name, fraction(figures[key]), "") for name, key in named if figures[key] is not None]
    errors = [("False positives", "false_positives"), ("False negatives", "false_negatives")]
    yield Facts(facts + [(name, f"{figures[key]:,}", "") for name, key in errors])
    rows = [
        [name, f"{each['rows']:,}", f"{each['flagged']:,}", f"{each['flagged'] / each['rows']:.2%}"]
        for name, each in figures["by_class"].items()
        if each["rows"]
    ]
    unlabelled = f"{figures['unlabelled_rows']:,} rows have no label." if figures["unlabelled_rows"] else ""
    yield Table(("Class", "Rows", "Flagged", "Share"), rows, unlabelled)
    if len(figures["by_model"]) > 1:
        rows = [[label, *(fraction(each[key]) for _, key in named)] for label, each in figures["by_model"].items()]
        yield Table(("Model", *METRIC_NAMES), rows, "Each model alone, against all attacks.")
