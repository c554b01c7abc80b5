"""Scores a model's decisions on held-out rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

METRICS = ("accuracy", "precision", "recall", "f1", "auc")
GRID = np.concatenate([[0], np.geomspace(1e-4, 0.01, 21)[:-1], np.linspace(0.01, 1, 199)])
"""Where the curves are sampled: false-positive rates for ROC, recalls for precision against recall."""


class Curves(NamedTuple):
    auc: float
    recall_by_false_positive_rate: NDArray[np.float64]
    precision_by_recall: NDArray[np.float64]


def confusion_matrix(truth: NDArray[np.integer], called: NDArray[np.integer], classes: int) -> NDArray[np.int64]:
    """Counts by true class (rows) and predicted class (columns). Class 0 is benign."""
    return np.bincount(truth.astype(np.int64) * classes + called, minlength=classes**2).reshape(classes, classes)


def rates(confusion: NDArray[np.int64]) -> dict[str, float | None]:
    """Accuracy, and precision, recall and F1: of the attack class, or of several classes as their plain mean."""
    hits, true, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    judged = true > 0
    judged[0] &= len(confusion) > 2
    quotients = {"precision": (hits, called), "recall": (hits, true), "f1": (2 * hits, true + called)}
    return {"accuracy": float(hits.sum() / true.sum())} | {
        name: float(np.mean((above / np.maximum(below, 1))[judged])) if judged.any() else None
        for name, (above, below) in quotients.items()
    }


def false_positives(confusion: NDArray[np.int64]) -> int:
    """Benign rows taken for any attack."""
    return int(confusion[0, 1:].sum())


def false_negatives(confusion: NDArray[np.int64]) -> int:
    """Attack rows taken for benign."""
    return int(confusion[1:, 0].sum())


def f1_at_share(confusion: NDArray[np.int64], share: float) -> float | None:
    """Of attack against benign, at the same recall and false-positive rate, if attacks were this share of the rows."""
    benign, attacks = int(confusion[0].sum()), int(confusion[1:].sum())
    if not (benign and attacks):
        return None
    found = share * (1 - false_negatives(confusion) / attacks)
    return 2 * found / (found + share + (1 - share) * false_positives(confusion) / benign)


def curves(is_attack: NDArray[np.bool_], scores: NDArray[np.floating]) -> Curves | None:
    """Attack against benign at every threshold, or None where the rows are all one or the other."""
    if is_attack.all() or not is_attack.any():
        return None
    false_rate, true_rate, _ = roc_curve(is_attack, scores)
    precision, recall, _ = precision_recall_curve(is_attack, scores)
    reached = np.searchsorted(recall[-2::-1], GRID).clip(max=len(recall) - 2)
    return Curves(
        float(roc_auc_score(is_attack, scores)), np.interp(GRID, false_rate, true_rate), precision[-2::-1][reached]
    )


def figures(confusion: NDArray[np.int64], curve: Curves | None) -> dict[str, float | None]:
    """Every figure of one test, with None for those that its rows leave undefined."""
    errors = {"false_positives": false_positives(confusion), "false_negatives": false_negatives(confusion)}
    return rates(confusion) | {"auc": curve.auc if curve else None} | errors
