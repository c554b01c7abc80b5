"""Fits a learner privately, with every step from raw rows to the bundle's notes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quickthorn.errors import InputError
from quickthorn.model.manifest import BENIGN
from quickthorn.model.preprocessing import Numeric, Preprocessing
from quickthorn_compile.data.dataset import Dataset
from quickthorn_compile.learners.catalogue import Learner
from quickthorn_compile.learners.fitting import Trained
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.privacy.base import PrivateClassifier
from quickthorn_compile.privacy.bounds import public_steps
from quickthorn_compile.privacy.learners import private_form

CLASSES = (BENIGN, "attack")
"""The table's own names stay out: a rare one would show that its rows are there."""
DEVICE_ROWS = 10


def check_private(learner: str, settings: Settings) -> None:
    """Refuse what has no private form."""
    if unknown := settings.params_of(learner).keys() - set(private_form(learner).params):
        raise InputError(f"private {learner} has no parameter {min(unknown)!r}")
    if settings.task != "binary":
        raise InputError(f"--task {settings.task} has no private form, since it would publish which attacks were seen")
    if settings.selection:
        raise InputError("--select and --top have no private form: private learners choose features within the budget")
    if settings.threshold_at_share:
        raise InputError("threshold_at_share has no private form: give --threshold, or leave it to the learner")
    if settings.unit == "device" and not settings.group:
        raise InputError("--unit device needs --group COLUMN, to say which device each row belongs to")
    if settings.device_rows and settings.unit != "device":
        raise InputError("--device-rows applies only with --unit device")


def fit_private(data: Dataset, learner: Learner, settings: Settings, epsilon: float) -> Trained:
    """Of `data`, only the features' names and which of them are text reach the result without noise."""
    check_private(learner.name, settings)
    form = private_form(learner.name)
    steps = public_steps(data.features, settings)
    if text := [name for name, step in steps.items() if isinstance(step, Numeric) and name in data.categories]:
        raise text_refusal(text[0])
    rows_per_unit = settings.device_rows or DEVICE_ROWS if settings.unit == "device" else 1
    if settings.unit == "device":
        data = capped(data, rows_per_unit)
    preprocessing = Preprocessing(tuple(steps.values()))
    estimator = form.estimator(
        epsilon / rows_per_unit, bounds=(0, 1), class_weight="balanced" if settings.undersample else None
    ).set_params(**settings.params_of(learner.name))
    try:
        estimator.fit(preprocessing.apply(data.with_features(tuple(steps)).rows), (data.labels > 0).astype(np.intp))
    except ValueError as error:
        raise InputError(f"private {learner.name} could not be fitted: {error}") from None
    return Trained(
        learner=replace(learner, compilable=form.compilable),
        estimator=estimator,
        features=tuple(steps),
        preprocessing=preprocessing,
        classes=CLASSES,
        threshold=settings.threshold or 0.5,
        training={"learner": learner.name} | _notes(estimator, settings, epsilon, rows_per_unit),
    )


def text_refusal(name: str) -> InputError:
    return InputError(f"column {name!r} holds text: list its values as --bounds '{name}=A|B', or --ignore it")


def capped(data: Dataset, most: int) -> Dataset:
    """At most so many rows of each device, drawn regardless of the others. Rows of no device are left out."""
    assert data.groups is not None
    order = np.random.default_rng().permutation(np.flatnonzero(data.groups >= 0))
    ranks = pd.Series(order).groupby(data.groups[order]).cumcount().to_numpy()
    return data.take(order[ranks < most])


def _notes(estimator: PrivateClassifier, settings: Settings, epsilon: float, rows_per_unit: int) -> dict[str, Any]:
    """No count, score, file name or seed, not even a noisy one."""
    return {
        "epsilon": epsilon,
        "delta": 0,
        "unit": settings.unit,
        **({"device_rows": rows_per_unit} if settings.unit == "device" else {}),
        "mechanism": estimator.mechanism,
        "budget": {purpose: float(f"{spent * rows_per_unit:.6g}") for purpose, spent in estimator.spent_.items()},
    }
