"""XGBoost boosters and their scikit-learn wrappers."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import treelite
import xgboost
from scipy.special import softmax

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint import from_treelite
from quickthorn_compile.codegen.importers.fitted import Fitted, text_names


def load(path: Path) -> Any:
    return xgboost.Booster(model_file=bytearray(path.read_bytes()))  # From bytes, it ignores the file's suffix.


def convert(model: Any) -> Fitted:
    if isinstance(model, xgboost.XGBModel):
        if model.missing is not None and not np.isnan(model.missing):
            raise InputError(f"the model takes {model.missing} for a missing value: fit it with missing=NaN")
        model = model.get_booster()
    learner = json.loads(model.save_config())["learner"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise InputError("a gblinear model has no trees: fit it with booster=gbtree")
    features = text_names(model.feature_names)
    if (best := model.attr("best_iteration")) is not None:
        model = model[: int(best) + 1]

    def score(rows: Any) -> Any:
        if learner["objective"]["name"] == "multi:softmax":  # It predicts a class, and a bundle gives scores.
            return softmax(model.inplace_predict(rows, predict_type="margin", validate_features=False), axis=1)
        return model.inplace_predict(rows, validate_features=False)

    if "c" not in (model.feature_types or ()):
        return Fitted("xgboost", from_treelite(treelite.frontend.from_xgboost(model)), score, features)
    export = json.loads(model.save_raw("json"))
    booster = export["learner"]["gradient_booster"]
    stored = booster.get("gbtree", booster)["model"].pop("cats", {"enc": []})  # Treelite refuses a model with them.
    categories = {column: _values(entry) for column, entry in enumerate(stored["enc"]) if entry["values"]}
    forest = from_treelite(treelite.frontend.from_xgboost_json(json.dumps(export)))
    return Fitted("xgboost", forest, score, features, categories=categories)


def _values(stored: dict[str, Any]) -> list[object]:
    """The categories of one column: numbers as they are, and text as signed bytes with the start of each name."""
    if "offsets" not in stored:
        return list(stored["values"])
    text = bytes(value % 256 for value in stored["values"])
    if not text.isascii():  # XGBoost counts the offsets in characters, and so loses the last names' bytes.
        raise InputError("XGBoost does not store category names outside ASCII whole: fit the model on their codes")
    return [text[start:end].decode() for start, end in pairwise(stored["offsets"])]
