"""CatBoost models, which Treelite does not read, by way of their JSON export."""

import json
import tempfile
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint import one_score_for_two_classes
from quickthorn_compile.codegen.forest import Forest, Tree, make_tree
from quickthorn_compile.codegen.importers.fitted import Fitted, text_names

POSTPROCESSORS = {
    "Logloss": "sigmoid",
    "CrossEntropy": "sigmoid",
    "Focal": "sigmoid",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "multiclass_ova",
    "Poisson": "exponential",
    "Tweedie": "exponential",
}
PREDICTION_TYPES = {"identity": "RawFormulaVal", "exponential": "Exponent"}

Node = dict[str, Any]


def load(path: Path) -> Any:
    content = path.read_bytes()
    if not (binary := content.startswith(b"CBM1")):
        json.loads(content)  # CatBoost would take the trees of a file that is cut short for the whole model.
    return catboost.CatBoost().load_model(str(path), format="cbm" if binary else "json")


def convert(model: Any) -> Fitted:
    if not model.is_fitted():
        raise InputError("the model is not fitted yet")
    if model.get_cat_feature_indices() or model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise InputError(
            "CatBoost's own categorical, text and embedding features cannot be compiled: encode them first"
        )
    with tempfile.TemporaryDirectory(prefix="quickthorn-") as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        export = json.loads(path.read_bytes())

    loss = export["model_info"].get("params", {}).get("loss_function", {}).get("type")
    scale, base = export["scale_and_bias"]
    if loss is None:
        raise InputError("the model does not record its loss function, so its scores are not defined")
    if len(base) > 1 and not loss.startswith("MultiClass"):
        raise InputError(f"the loss {loss} predicts several targets at once: fit one model for each")
    if 1 < len(base) < len(model.classes_):
        raise InputError("some of the model's classes had no training rows: fit it without classes_count")
    postprocessor = POSTPROCESSORS.get(loss, "identity")
    columns = export["features_info"]["float_features"]
    missing_left = np.array([column["nan_value_treatment"] != "AsTrue" for column in columns])
    trees = [_symmetric_tree(tree, missing_left, scale) for tree in export.get("oblivious_trees", [])]
    trees += [_nested_tree(tree, missing_left, scale, len(base)) for tree in export.get("trees", [])]
    forest = Forest(tuple(trees), len(columns), np.array(base, np.float64), postprocessor)

    def score(rows: Any) -> Any:
        kind = PREDICTION_TYPES.get(postprocessor, "Probability")
        return catboost.CatBoost.predict(model, rows, prediction_type=kind)

    features = text_names(model.feature_names_)
    if features == tuple(map(str, range(forest.columns))):
        features = None
    return Fitted("catboost", one_score_for_two_classes(forest), score, features, text_names(model.classes_))


def _symmetric_tree(tree: Node, missing_left: Any, scale: float) -> Tree:
    """Each level has one split. The first listed gives the lowest bit of a leaf's index, so it goes last."""
    splits = (tree["splits"] or [])[::-1]
    leaves = 1 << len(splits)
    level = np.repeat(np.arange(len(splits) + 1), 1 << np.arange(len(splits) + 1))
    feature = np.array([*(split["float_feature_index"] for split in splits), 0])[level]
    threshold = np.array([*(split["border"] for split in splits), 0], np.float32)[level]
    children = np.where(level[:, None] < len(splits), 2 * np.arange(len(level))[:, None] + [1, 2], -1)
    values = np.pad(scale * np.reshape(tree["leaf_values"], (leaves, -1)).astype(float), ((leaves - 1, 0), (0, 0)))
    return make_tree(children, feature, threshold, missing_left[feature], values)


def _nested_tree(root: Node, missing_left: Any, scale: float, width: int) -> Tree:
    nodes, children = [root], []
    for node in nodes:
        children.append((len(nodes), len(nodes) + 1) if "split" in node else (-1, -1))
        if "split" in node:
            nodes += [node["left"], node["right"]]
    splits = [node.get("split", {"float_feature_index": 0, "border": 0}) for node in nodes]
    feature = np.array([split["float_feature_index"] for split in splits])
    threshold = np.array([split["border"] for split in splits], np.float32)
    values = scale * np.array([np.broadcast_to(node.get("value", 0), width) for node in nodes], np.float64)
    return make_tree(np.array(children), feature, threshold, missing_left[feature], values)
