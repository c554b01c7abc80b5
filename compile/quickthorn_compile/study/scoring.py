"""Fits and scores one learner on one fold, wherever the work was sent, and sums its folds up."""

import time
from collections import Counter

import msgspec
import numpy as np

from quickthorn_compile.data import Dataset
from quickthorn_compile.learners.fitting import fit
from quickthorn_compile.learners.selection import select_features
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.study import metrics
from quickthorn_compile.study.cost import compile_for
from quickthorn_compile.study.plan import Experiment
from quickthorn_compile.study.results import FoldScore, Result
from quickthorn_compile.study.splits import Fold


def select_on_fold(data: Dataset, fold: Fold, settings: Settings) -> tuple[str, ...]:
    assert settings.selection
    return select_features(data.take(fold.train), settings.selection, settings.top, settings.seed)


def score_fold(
    data: Dataset,
    fold: Fold,
    learner: str,
    settings: Settings,
    epsilon: float | None = None,
    selected: tuple[str, ...] | None = None,
    target: str | None = None,
) -> FoldScore:
    """`selected` is what `select_on_fold` gave, which all learners share. With `target`, the model is compiled too."""
    if selected:
        data, settings = data.with_features(selected), msgspec.structs.replace(settings, select=None, top=None)
    train = data.take(fold.train)
    started = time.process_time()
    trained = fit(train, learner, settings, epsilon)
    fit_seconds = time.process_time() - started
    del train
    test = data.take(fold.test).with_features(trained.features)
    started = time.process_time()
    scores = trained.predict(test.rows)
    predict_seconds = time.process_time() - started

    # A class may be missing from a training fold, and a detector calls every attack an anomaly.
    attacks = np.array([data.classes.index(name) if name in data.classes else 1 for name in trained.classes[1:]])
    likeliest = attacks[0] if scores.ndim == 1 else attacks[scores[:, 1:].argmax(axis=1)]
    attack_scores = scores if scores.ndim == 1 else 1 - scores[:, 0]
    called = np.where(attack_scores >= trained.threshold, likeliest, 0)
    return FoldScore(
        confusion=metrics.confusion_matrix(test.labels, called, len(data.classes)),
        curves=metrics.curves(test.labels > 0, attack_scores),
        features=trained.features,
        importances=trained.importances(),
        fit_seconds=fit_seconds,
        predict_seconds=predict_seconds,
        bundle=compile_for(trained, target) if target and trained.learner.compilable else None,
    )


def summarise(
    scores: list[FoldScore], data: Dataset, attack: str, learner: str, epsilon: float | None, experiment: Experiment
) -> Result:
    """Rates come from the counts of all folds together, so that a fold weighs as much as it has rows."""
    confusion = np.sum([score.confusion for score in scores], axis=0)
    folds = [metrics.figures(score.confusion, score.curves) for score in scores]
    if share := experiment.real_share:
        for fold, score in zip(folds, scores, strict=True):
            fold["f1_at_real_share"] = metrics.f1_at_share(score.confusion, share)
    known = {name: [value for fold in folds if (value := fold[name]) is not None] for name in folds[0]}
    chosen = Counter(name for score in scores for name in score.features)
    count = round(float(np.median([len(score.features) for score in scores])))
    importances: Counter[str] = Counter()
    for score in scores:
        importances.update(score.importances)
    rates = metrics.rates(confusion)
    return Result(
        learner=learner,
        dataset=data.name,
        variation=experiment.name,
        attack=attack,
        features=[name for name, _ in chosen.most_common(count)],
        feature_count=count,
        split=experiment.splitting,
        duplicates=experiment.duplicates,
        epsilon=epsilon,
        rows=len(data),
        accuracy=rates["accuracy"] or 0.0,
        precision=rates["precision"],
        recall=rates["recall"],
        f1=rates["f1"],
        f1_at_real_share=float(np.mean(known["f1_at_real_share"])) if known.get("f1_at_real_share") else None,
        auc=float(np.mean(known["auc"])) if known["auc"] else None,
        false_positives=metrics.false_positives(confusion),
        false_negatives=metrics.false_negatives(confusion),
        fit_seconds=float(np.mean([score.fit_seconds for score in scores])),
        predict_seconds=float(np.mean([score.predict_seconds for score in scores])),
        spread={name: float(np.std(values, ddof=1)) if len(values) > 1 else None for name, values in known.items()},
        folds=folds,
        classes=list(data.classes),
        confusion=confusion.tolist(),
        importances={name: total / len(scores) for name, total in importances.most_common() if total},
    )


def mean_curves(scores: list[FoldScore]) -> metrics.Curves | None:
    curves = [score.curves for score in scores if score.curves]
    return metrics.Curves(*(np.mean(values, axis=0) for values in zip(*curves, strict=True))) if curves else None
