"""Every learner, by name. A new one is one entry here, and the contract tests pick it up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from quickthorn.errors import InputError
from quickthorn_compile.codegen import DenseModel
from quickthorn_compile.data.prepare import Scale
from quickthorn_compile.learners import detectors, estimators
from quickthorn_compile.learners.estimators import Estimator

MAX_ROWS_PER_TREE = 100_000


@dataclass(frozen=True)
class Learner:
    name: str
    build: Callable[[int], Estimator]
    """From a seed, an estimator to fit to float32 columns and classes counted from 0."""
    compilable: Callable[[Estimator], object] | None
    """From a fitted estimator, what the compiler takes. None for a learner that is for comparison only."""
    learns_from: Literal["labels", "all rows", "benign rows"] = "labels"
    scale: Scale = "log"
    """Counts and durations span many powers of ten. Most classifiers need their logarithm, a detector needs their long
    tail, and trees do not mind."""
    multiclass: bool = True
    max_rows: int | None = None
    """Beyond this many training rows it gets a sample, since its time grows faster than the rows."""
    params_for_rows: Callable[[int], dict[str, object]] | None = None


def as_it_is(estimator: Estimator) -> object:
    return estimator


def as_linear(estimator: Estimator) -> DenseModel:
    return DenseModel.linear(estimator.coef_, estimator.intercept_)


def as_gaussians(estimator: Estimator) -> DenseModel:
    return DenseModel.gaussian_naive_bayes(estimator.theta_, estimator.var_, estimator.class_prior_)


def _own_form(detector: detectors.Detector) -> object:
    return detector.compilable()


def _bounded_trees(rows: int) -> dict[str, object]:
    """A tree grows with its rows, and a gateway has little memory."""
    return {"max_samples": MAX_ROWS_PER_TREE} if rows > MAX_ROWS_PER_TREE else {}


LEARNERS = {
    learner.name: learner
    for learner in (
        Learner("xgboost", estimators.xgboost, as_it_is, scale="none"),
        Learner("lightgbm", estimators.lightgbm, as_it_is, scale="none"),
        Learner("catboost", estimators.catboost, as_it_is, scale="none"),
        Learner("random-forest", estimators.random_forest, as_it_is, scale="none", params_for_rows=_bounded_trees),
        Learner("cart", estimators.cart, as_it_is, scale="none"),
        Learner("knn", estimators.knn, None, max_rows=100_000),
        Learner("sgd", estimators.sgd, as_linear),
        Learner("naive-bayes", estimators.naive_bayes, as_gaussians, scale="min-max"),
        Learner("logistic", estimators.logistic, as_linear),
        Learner("lda", estimators.lda, as_linear),
        Learner("linear-svm", estimators.linear_svm, as_linear),
        Learner("kernel-svm", estimators.kernel_svm, None, max_rows=20_000),
        Learner("iforest", detectors.IsolationForest, _own_form, "all rows", scale="none", multiclass=False),
        Learner("hbos", detectors.Histograms, _own_form, "all rows", scale="min-max", multiclass=False),
        Learner("pca", detectors.PrincipalComponents, _own_form, "benign rows", scale="min-max", multiclass=False),
        Learner("autoencoder", detectors.Autoencoder, _own_form, "benign rows", scale="min-max", multiclass=False),
        Learner("xgbod", estimators.xgbod, None, scale="min-max", multiclass=False),
    )
}


def find_learner(name: str) -> Learner:
    spelled = "-".join(name.lower().replace("_", " ").split())
    if spelled not in LEARNERS:
        raise InputError(f"there is no learner {name!r}: the learners are {', '.join(LEARNERS)}")
    return LEARNERS[spelled]
