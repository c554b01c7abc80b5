"""The supervised learners, each made from a seed. Their libraries are imported on use."""

import os
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

Estimator = Any
"""A scikit-learn-style object: `fit`, `set_params`, and `predict_proba` or `decision_function`."""


def threads() -> int:
    """How many cores one fit may use. joblib and Dask set OMP_NUM_THREADS in their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() and int(limit) else int(joblib.cpu_count())


def probabilities(estimator: Estimator, columns: NDArray[np.float32]) -> NDArray[np.float64]:
    """(n,) for two classes, else (n, classes). A margin becomes a score in 0..1 with its zero at one half."""
    from scipy.special import expit, softmax

    if hasattr(estimator, "coef_") or not hasattr(estimator, "predict_proba"):
        margins = estimator.decision_function(columns)
        return np.asarray(expit(margins) if margins.ndim == 1 else softmax(margins, axis=1))
    scores = np.asarray(estimator.predict_proba(columns), dtype=np.float64)
    return scores[:, 1] if scores.shape[1:] == (2,) else scores


def xgboost(seed: int) -> Estimator:
    from xgboost import XGBClassifier

    return XGBClassifier(random_state=seed, n_jobs=threads())


def lightgbm(seed: int) -> Estimator:
    from lightgbm import LGBMClassifier

    # Without the penalty, a rare class gives leaves of almost no curvature, and training diverges.
    return LGBMClassifier(
        reg_lambda=1.0, random_state=seed, n_jobs=threads(), deterministic=True, force_col_wise=True, verbose=-1
    )


def catboost(seed: int) -> Estimator:
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        iterations=300, random_seed=seed, thread_count=threads(), verbose=False, allow_writing_files=False
    )


def random_forest(seed: int) -> Estimator:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(random_state=seed, n_jobs=threads())


def cart(seed: int) -> Estimator:
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(random_state=seed)


def knn(seed: int) -> Estimator:
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier()


def sgd(seed: int) -> Estimator:
    from sklearn.linear_model import SGDClassifier

    return SGDClassifier(random_state=seed)


def naive_bayes(seed: int) -> Estimator:
    from quickthorn_compile.learners.bayes import NaiveBayes

    return NaiveBayes()


def logistic(seed: int) -> Estimator:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=1000, random_state=seed)


def lda(seed: int) -> Estimator:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    # Flow tables repeat columns, so the covariance is singular without a little shrinkage.
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-6)


def linear_svm(seed: int) -> Estimator:
    from sklearn.svm import LinearSVC

    return LinearSVC(random_state=seed)


def kernel_svm(seed: int) -> Estimator:
    from sklearn.svm import SVC

    return SVC(random_state=seed)


def xgbod(seed: int) -> Estimator:
    """XGBoost over the features and their HBOS scores at three resolutions."""
    from pyod.models.hbos import HBOS
    from pyod.models.xgbod import XGBOD

    detectors = [HBOS(n_bins=bins) for bins in (5, 10, 50)]
    return XGBOD(detectors, [False] * len(detectors), silent=None, random_state=seed, n_jobs=threads())
