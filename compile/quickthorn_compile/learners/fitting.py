"""Fits a learner to a data set: sampling, selection, preprocessing, the estimator, and its threshold."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model.manifest import BENIGN
from quickthorn.model.preprocessing import Preprocessing, Rows
from quickthorn_compile.codegen import ModelSource
from quickthorn_compile.data.dataset import Dataset
from quickthorn_compile.data.prepare import column_features, fit_preprocessing
from quickthorn_compile.learners.catalogue import Learner, find_learner
from quickthorn_compile.learners.estimators import Estimator, probabilities
from quickthorn_compile.learners.sampling import at_most, undersampled
from quickthorn_compile.learners.selection import select_features
from quickthorn_compile.learners.settings import Settings

FALSE_ALARM_SHARE = 0.01
"""Of its benign training rows, an anomaly detector flags at most this share unless told otherwise."""
_PREDICTED_ROWS = 65_536

FITTERS = {
    "plain": "quickthorn_compile.learners.fitting:fit_plain",
    "private": "quickthorn_compile.privacy.fitting:fit_private",
}
"""Each is called as (data, learner, settings), with epsilon too if private, and gives a Trained."""


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A fitted model that scores raw rows exactly as its bundle will."""

    learner: Learner
    estimator: Estimator
    features: tuple[str, ...]
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    threshold: float = 0.5
    training: dict[str, Any] = field(default_factory=dict)
    """What the bundle says of how it was trained."""

    def predict(self, rows: Rows) -> NDArray[np.float64]:
        """(n,) for two classes, else (n, classes)."""
        blocks = np.array_split(rows, len(rows) // _PREDICTED_ROWS + 1)
        return np.concatenate([self.score_columns(self.preprocessing.apply(block)) for block in blocks])

    def score_columns(self, columns: Rows) -> NDArray[np.float64]:
        with warnings.catch_warnings(action="ignore"):
            return probabilities(self.estimator, _for(self.learner, columns))

    def importances(self) -> dict[str, float]:
        """Each feature's share, for learners that tell: the trees' own measure, or the size of a linear weight."""
        weights = getattr(self.estimator, "feature_importances_", None)
        if weights is None and hasattr(self.estimator, "coef_"):
            weights = np.abs(np.atleast_2d(self.estimator.coef_)).sum(axis=0)
        if weights is None or not np.sum(weights) > 0:
            return {}
        shares = np.bincount(column_features(self.preprocessing), weights) / np.sum(weights)
        return dict(zip(self.features, shares.tolist(), strict=True))

    def source(self, name: str | None = None, **options: Any) -> ModelSource:
        """What the compiler takes. The options are ModelSource's."""
        options.setdefault("training", self.training)
        return ModelSource(
            deployable(self.learner)(self.estimator),
            name=name or self.learner.name,
            features=self.features,
            classes=self.classes,
            threshold=self.threshold,
            preprocessing=self.preprocessing,
            score=self.score_columns,
            **options,
        )


def deployable(learner: Learner) -> Any:
    """The learner's way to a compilable model, or a refusal."""
    if learner.compilable is None:
        raise InputError(
            f"{learner.name} is for comparison only, since it does not compile for a gateway: "
            "use it with `quickthorn compare`, or train another learner"
        )
    return learner.compilable


def check_task(learner: Learner, settings: Settings) -> None:
    """Refuse, before any data is read, what the settings ask of a learner that it cannot do."""
    settings.params_of(learner.name)
    if settings.task == "multiclass" and not learner.multiclass:
        raise InputError(f"{learner.name} only tells attack from benign: use --task binary or per-attack")


def tasks(data: Dataset, settings: Settings) -> Iterator[tuple[str, Dataset]]:
    """The data of each model that the settings ask for, and the attack that it is about."""
    if settings.task == "per-attack" and len(data.classes) > 1:
        yield from ((attack, data.against_benign(attack)) for attack in data.classes[1:])
    else:
        attack = data.classes[1] if len(data.classes) == 2 and data.classes[1] != "attack" else "all"
        yield attack, data if settings.task == "multiclass" else data.binary()


def fit(data: Dataset, learner: str, settings: Settings, epsilon: float | None = None) -> Trained:
    fitter = resolve_name(FITTERS["plain" if epsilon is None else "private"])
    trained: Trained = fitter(data, find_learner(learner), settings, *([] if epsilon is None else [epsilon]))
    return trained


def fit_plain(data: Dataset, learner: Learner, settings: Settings) -> Trained:
    supervised = learner.learns_from == "labels"
    data = data.without_empty_classes()
    if len(data.classes) < 2 and (supervised or settings.selection or settings.threshold_at_share):
        raise InputError(f"{data.name} has no attack rows: add some, or train pca, autoencoder, iforest or hbos alone")
    if settings.selection:
        data = data.with_features(select_features(data, settings.selection, settings.top, settings.seed))
    seen = _rows_to_fit(data, learner, settings)
    scale = learner.scale if learner.scale == "none" else settings.scale or learner.scale
    preprocessing = fit_preprocessing(seen, scale, use_labels=supervised)
    with _explaining(learner):
        estimator = learner.build(settings.seed)
        sized = learner.params_for_rows(len(seen)) if learner.params_for_rows else {}
        _set_params(estimator, sized | settings.params_of(learner.name))
        estimator.fit(_for(learner, preprocessing.apply(seen.rows)), seen.labels if supervised else None)
    parts: dict[str, Any] = {
        "learner": learner,
        "estimator": estimator,
        "features": data.features,
        "preprocessing": preprocessing,
        "classes": data.classes if supervised else (BENIGN, "anomaly"),
        "training": _summary(seen, learner, settings),
    }
    threshold = settings.threshold or (0.5 if supervised else _anomaly_threshold(Trained(**parts), data, settings))
    return Trained(**parts, threshold=threshold)


def _for(learner: Learner, columns: Rows) -> Any:
    """Trees compare float32 values. The others do arithmetic, which the dense kernel does in float64."""
    return columns if learner.scale == "none" else columns.astype(np.float64)


def _rows_to_fit(data: Dataset, learner: Learner, settings: Settings) -> Dataset:
    if learner.learns_from == "benign rows":
        data = data.take(np.flatnonzero(data.labels == 0))
    elif learner.learns_from == "labels" and settings.undersample:
        data = undersampled(data, settings.seed)
    return at_most(data, learner.max_rows, settings.seed)


def _set_params(estimator: Estimator, params: dict[str, object]) -> None:
    """The boosters take any name and ignore what they do not know, so a slip would pass unseen."""

    known = {name for kind in type(estimator).__mro__[:-1] for name in inspect.signature(kind).parameters}
    if hasattr(estimator, "get_params") and (unknown := params.keys() - known - estimator.get_params().keys()):
        raise ValueError(f"it has no parameter {min(unknown)!r}")
    estimator.set_params(**params)


@contextmanager
def _explaining(learner: Learner) -> Iterator[None]:
    """Each library has its own errors for a bad parameter or too few rows, and its own chatter about convergence."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"{learner.name} could not be fitted: {cause}") from error


def _anomaly_threshold(trained: Trained, data: Dataset, settings: Settings) -> float:
    """Just above a training row's score, so that rounding in the compiled model cannot flag a run of equal rows."""
    if settings.threshold_at_share:
        rows, share = data.rows, float(np.mean(data.labels > 0))
    else:
        rows, share = data.rows[data.labels == 0], FALSE_ALARM_SHARE
    score = float(np.quantile(trained.predict(rows), 1 - share, method="lower"))
    return score + 1e-5 * min(score, 1 - score) + 1e-7


def _summary(data: Dataset, learner: Learner, settings: Settings) -> dict[str, Any]:
    chosen = {
        "selection": settings.selection,
        "undersampled": settings.undersample,
        "params": {name: str(value) for name, value in settings.params_of(learner.name).items()},
    }
    counts = {name: count for name, count in data.class_counts().items() if count}
    summary = {"learner": learner.name, "data": data.name, "rows": len(data), "classes": counts, "seed": settings.seed}
    return summary | {name: value for name, value in chosen.items() if value}
