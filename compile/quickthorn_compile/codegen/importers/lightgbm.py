"""LightGBM boosters and their scikit-learn wrappers."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import treelite

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint import from_treelite
from quickthorn_compile.codegen.forest import Tree
from quickthorn_compile.codegen.importers.fitted import Fitted, text_names

ZERO = np.float32(1e-35)
"""LightGBM reads any value within this of zero as zero."""
MISSING_TYPE_MASK, ZERO_IS_MISSING = 0b1100, 0b0100


def load(path: Path) -> Any:
    text = path.read_text(encoding="utf-8")
    if "\nend of trees" not in text:
        raise ValueError("the file is cut short")
    # With the sizes, LightGBM parses in threads, where a damaged tree aborts the process instead of raising.
    return lightgbm.Booster(model_str=re.sub(r"^tree_sizes=.*\n", "", text, flags=re.MULTILINE))


def convert(model: Any) -> Fitted:
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    text = booster.model_to_string()
    if "\nis_linear=1" in text:
        raise InputError("the model has linear models in its leaves: fit it without linear_tree")
    decisions = " ".join(re.findall(r"^decision_type=(.*)", text, flags=re.MULTILINE)).split()
    if any(int(decision) & MISSING_TYPE_MASK == ZERO_IS_MISSING for decision in decisions):
        raise InputError("the model takes zero for a missing value: fit it without zero_as_missing")
    forest = from_treelite(treelite.frontend.from_lightgbm(booster))
    forest = replace(forest, trees=tuple(map(_read_tiny_values_as_zero, forest.trees)))
    features = text_names(booster.feature_name())
    if features == tuple(f"Column_{index}" for index in range(forest.columns)):
        features = None
    classes = text_names(getattr(model, "classes_", None))
    return Fitted("lightgbm", forest, booster.predict, features, classes, categories=_categories(booster, text))


def _categories(booster: Any, text: str) -> dict[int, list[object]]:
    """LightGBM keeps the values of a data frame's categorical columns in order, but not which columns they were."""
    if not (values := booster.pandas_categorical):
        return {}
    listed = "".join(re.findall(r"^\[categorical_feature: ([\d,]*)\]", text, flags=re.MULTILINE))
    columns = sorted(map(int, filter(None, listed.split(","))))
    seen = re.findall(r"^feature_infos=(.*)", text, flags=re.MULTILINE)[0].split()  # Such as -1:3:0 for categories.
    if len(columns) != len(values) or any(
        int(code) >= len(names)
        for column, names in zip(columns, values, strict=True)
        for code in re.findall(r"-?\d+", seen[column])
    ):
        raise InputError(
            "the model does not record which columns held the data frame's categories: fit it with unordered "
            "categories and no categorical_feature, or on their codes"
        )
    return dict(zip(columns, values, strict=True))


def _read_tiny_values_as_zero(tree: Tree) -> Tree:
    tiny = (np.abs(tree.threshold) <= ZERO) & (tree.left >= 0)
    tiny[list(tree.categories)] = False
    edge = np.where(tree.threshold < 0, np.nextafter(-ZERO, np.float32(-1)), ZERO)
    return replace(tree, threshold=np.where(tiny, edge, tree.threshold))
