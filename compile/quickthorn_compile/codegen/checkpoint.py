"""Between Treelite models and Forests. What comes back holds splits and leaves only, no counts from training."""

from dataclasses import replace
from typing import Any

import numpy as np
import treelite
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint_format import Fields, parse, serialise
from quickthorn_compile.codegen.forest import LINKS, Forest, Tree, make_tree, round_down

LEAF, NUMERIC_TEST, CATEGORY_TEST = 0, 1, 2
LESS, AT_MOST, GREATER, AT_LEAST = 2, 3, 4, 5
BINARY, REGRESSION, MULTI_CLASS = 0, 1, 2
NODE_FIELDS = (
    *("node_type", "cleft", "cright", "split_index", "default_left", "leaf_value", "threshold", "cmp"),
    *("leaf_vector_begin", "leaf_vector_end", "category_list_right_child", "category_list_begin", "category_list_end"),
)


def from_treelite(model: treelite.Model) -> Forest:
    return from_checkpoint(model.serialize_bytes())


def to_treelite(forest: Forest) -> treelite.Model:
    return treelite.Model.deserialize_bytes(to_checkpoint(forest))


def from_checkpoint(data: bytes) -> Forest:
    """Refuses what it cannot represent exactly. A model with two class scores keeps only the second."""
    try:
        return one_score_for_two_classes(_read_forest(*parse(data)))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the Treelite model is damaged: {error}") from None


def _read_forest(header: Fields, trees: list[Fields]) -> Forest:
    if header["num_target"][0] != 1:
        raise InputError("the model predicts several targets at once: fit one model for each")
    outputs = len(header["base_scores"])
    targets, width = header["leaf_vector_shape"].tolist()
    if (
        (targets, header["num_class"].tolist(), len(header["target_id"])) != (1, [outputs], len(trees))
        or width not in (1, outputs)
        or not np.isin(header["target_id"], (-1, 0)).all()
        or header["class_id"].min(initial=0) < -1
        or (outputs > 1 and ((header["class_id"] < 0) != (width > 1)).any())
    ):
        raise ValueError("its classes do not add up")
    first_outputs = np.maximum(header["class_id"], 0).tolist()
    return Forest(
        tuple(_read_tree(tree, width, output) for tree, output in zip(trees, first_outputs, strict=True)),
        columns=int(header["num_feature"][0]),
        base=np.array(header["base_scores"]),
        postprocessor=header["postprocessor"].tobytes().decode(),
        averaged=bool(header["average_tree_output"][0]),
        sigmoid_alpha=float(header["sigmoid_alpha"][0]),
        ratio_c=float(header["ratio_c"][0]),
    )


def one_score_for_two_classes(forest: Forest) -> Forest:
    if forest.outputs != 2:
        return forest
    contrast = forest.postprocessor == "softmax"  # softmax(a, b)[1] = sigmoid(b - a)
    weights = np.array([[-1.0 if contrast else 0.0], [1.0]])
    trees = tuple(
        replace(tree, values=tree.values @ weights[tree.output : tree.output + forest.width], output=0)
        for tree in forest.trees
        if contrast or tree.output + forest.width == 2
    )
    if contrast and forest.averaged:
        scale = forest.affine()[:, 0]
        pairs = zip(trees, forest.trees, strict=True)
        trees = tuple(replace(tree, values=tree.values * scale[old.output]) for tree, old in pairs)
    link = {"softmax": "sigmoid", "multiclass_ova": "sigmoid", "identity_multiclass": "identity"}
    return replace(
        forest,
        trees=trees,
        base=forest.base @ weights,
        postprocessor=link.get(forest.postprocessor, forest.postprocessor),
        averaged=forest.averaged and not contrast,
        sigmoid_alpha=1.0 if contrast else forest.sigmoid_alpha,
    )


def _read_tree(fields: Fields, width: int, output: int) -> Tree:
    kind, operator = fields["node_type"], fields["cmp"]
    if {len(fields[name]) for name in NODE_FIELDS} != {fields["num_nodes"][0]} or not len(kind):
        raise ValueError("a tree's arrays differ in length")
    if (
        not np.isin(kind, (LEAF, NUMERIC_TEST, CATEGORY_TEST)).all()
        or ((kind == LEAF) != (fields["cleft"] == -1)).any()
    ):
        raise ValueError("a node is neither a leaf nor a split")
    numeric = kind == NUMERIC_TEST
    if not np.isin(operator[numeric], (LESS, AT_MOST, GREATER, AT_LEAST)).all():
        raise InputError("the model has splits on equality, which cannot be compiled")
    with np.errstate(all="ignore"):
        exact = fields["threshold"].astype(np.float64)
        strict = numeric & np.isin(operator, (LESS, AT_LEAST))
        threshold = round_down(np.where(strict, np.nextafter(exact, -np.inf), exact))
    if (strict & (exact == -np.inf)).any():
        raise InputError("the model has a split below minus infinity, which cannot be compiled")

    swapped = np.where(numeric, operator >= GREATER, fields["category_list_right_child"] > 0)
    children = np.column_stack([fields["cleft"], fields["cright"]])
    children = np.where(swapped[:, None], children[:, ::-1], children)
    children[kind == LEAF] = -1
    missing_left = (fields["default_left"] > 0) ^ swapped
    tests = np.flatnonzero(kind == CATEGORY_TEST)
    starts, ends = _spans(fields, "category_list", tests)
    categories = {int(n): fields["category_list"][a:b] for n, a, b in zip(tests, starts, ends, strict=True)}
    values = _leaf_values(fields, width)
    return make_tree(children, fields["split_index"], threshold, missing_left, values, output, categories)


def _spans(fields: Fields, name: str, nodes: NDArray[np.intp]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where each node's part of a shared array starts and ends."""
    starts, ends = fields[f"{name}_begin"][nodes], fields[f"{name}_end"][nodes]
    if (starts > ends).any() or max(ends.max(initial=0), (ends - starts).sum()) > len(fields[name]):
        raise ValueError(f"a node points outside its tree's {name}")
    return starts.astype(np.intp), ends.astype(np.intp)


def _leaf_values(fields: Fields, width: int) -> NDArray[np.float64]:
    leaves = np.flatnonzero(fields["node_type"] == LEAF)
    starts, ends = _spans(fields, "leaf_vector", leaves)
    if width == 1 and (starts == ends).all():
        return fields["leaf_value"].astype(np.float64)[:, None]
    if (ends - starts != width).any() or 2 * len(leaves) < len(fields["node_type"]):
        raise ValueError("a leaf lacks values")
    values = np.zeros((len(fields["node_type"]), width))
    values[leaves] = fields["leaf_vector"][starts[:, None] + np.arange(width)]
    return values


def to_checkpoint(forest: Forest) -> bytes:
    task = BINARY if LINKS[forest.postprocessor] == "sigmoid" else REGRESSION
    header = {
        "num_tree": len(forest.trees),
        "num_feature": forest.columns,
        "task_type": MULTI_CLASS if forest.outputs > 1 else task,
        "average_tree_output": forest.averaged,
        "num_target": 1,
        "num_class": [forest.outputs],
        "leaf_vector_shape": [1, forest.width],
        "target_id": [0] * len(forest.trees),
        "class_id": [tree.output if forest.width == 1 else -1 for tree in forest.trees],
        "postprocessor": list(forest.postprocessor.encode()),
        "sigmoid_alpha": forest.sigmoid_alpha,
        "ratio_c": forest.ratio_c,
        "base_scores": forest.base,
        "attributes": list(b"{}"),
    }
    return serialise(header, list(map(_tree_fields, forest.trees)))


def _tree_fields(tree: Tree) -> dict[str, Any]:
    nodes, leaf = len(tree.left), tree.left < 0
    kind = np.where(leaf, LEAF, NUMERIC_TEST)
    kind[list(tree.categories)] = CATEGORY_TEST
    members = np.zeros(nodes, np.int64)
    members[list(tree.categories)] = [len(categories) for categories in tree.categories.values()]
    scalar = tree.values.shape[1] == 1
    lengths = leaf * (0 if scalar else tree.values.shape[1])
    return {
        "num_nodes": nodes,
        "has_categorical_split": bool(tree.categories),
        "node_type": kind,
        "cleft": tree.left,
        "cright": np.where(leaf, -1, tree.left + 1),
        "split_index": np.where(leaf, -1, tree.feature),
        "default_left": tree.missing_left,
        "threshold": tree.threshold,
        "cmp": np.where(kind == NUMERIC_TEST, AT_MOST, 0),
        "leaf_value": tree.values[:, 0] if scalar else np.zeros(nodes),
        "leaf_vector": [] if scalar else tree.values[leaf].ravel(),
        "leaf_vector_begin": np.cumsum(lengths) - lengths,
        "leaf_vector_end": np.cumsum(lengths),
        "category_list": np.concatenate([[], *tree.categories.values()]),
        "category_list_right_child": np.zeros(nodes),
        "category_list_begin": np.cumsum(members) - members,
        "category_list_end": np.cumsum(members),
    }
