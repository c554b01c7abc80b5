"""scikit-learn's trees, forests, gradient boosting and isolation forests."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import treelite
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint import from_treelite
from quickthorn_compile.codegen.importers.fitted import Fitted, text_names

FAMILIES = {
    BaseDecisionTree: "cart",
    ensemble.RandomForestClassifier: "random-forest",
    ensemble.RandomForestRegressor: "random-forest",
    ensemble.ExtraTreesClassifier: "extra-trees",
    ensemble.ExtraTreesRegressor: "extra-trees",
    ensemble.GradientBoostingClassifier: "gradient-boosting",
    ensemble.GradientBoostingRegressor: "gradient-boosting",
    ensemble.HistGradientBoostingClassifier: "gradient-boosting",
    ensemble.HistGradientBoostingRegressor: "gradient-boosting",
    ensemble.IsolationForest: "iforest",
}


def convert(model: Any) -> Fitted:
    family = next((name for kind, name in FAMILIES.items() if isinstance(model, kind)), None)
    if family is None:
        raise InputError(
            f"a {type(model).__name__} cannot be compiled: give one decision tree, forest, "
            "gradient boosting model or isolation forest"
        )
    check_is_fitted(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise InputError("the model predicts several targets at once: fit one model for each")
    if is_classifier(model) and len(model.classes_) < 2:
        raise InputError("the model was fitted on one class only, so it tells nothing apart")
    if _has_text_categories(model):
        raise InputError("the model has categories that are text: fit it on their codes")
    with np.errstate(invalid="ignore"):  # Treelite casts the category NaN to an integer.
        forest = from_treelite(treelite.sklearn.import_model(_as_forest(model) if family == "cart" else model))
    if getattr(model, "loss", None) == "exponential":  # Its trees sum to half the log-odds, which Treelite overlooks.
        forest = replace(forest, sigmoid_alpha=2.0)

    def score(rows: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            if family == "iforest":
                return -model.score_samples(rows)
            return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)

    features = text_names(getattr(model, "feature_names_in_", None))
    threshold = -float(model.offset_) if family == "iforest" else 0.5
    return Fitted(family, forest, score, features, text_names(getattr(model, "classes_", None)), threshold)


def _has_text_categories(model: Any) -> bool:
    if getattr(model, "is_categorical_", None) is None:
        return False
    return any(isinstance(values[0], str) for values in model._preprocessor.named_transformers_["encoder"].categories_)


def _as_forest(tree: Any) -> Any:
    """Treelite takes a decision tree only inside a forest."""
    forest = (ensemble.RandomForestClassifier if is_classifier(tree) else ensemble.RandomForestRegressor)(1)
    forest.estimators_ = [tree]
    for name in ("n_features_in_", "n_outputs_", "n_classes_"):
        setattr(forest, name, getattr(tree, name, None))
    return forest
