"""Between Treelite models and Forests. What comes back holds splits and leaves only, no counts from training."""

from dataclasses import replace
from typing import Any

import numpy as np
import treelite
from numpy.typing import NDArray
from treelite import model_builder

from quickthorn.errors import InputError
from quickthorn.model.manifest import MAX_CLASSES
from quickthorn_compile.codegen.forest import LINKS, Forest, Tree, make_tree, round_down

LEAF, NUMERIC_TEST, CATEGORY_TEST = 0, 1, 2
LESS, AT_MOST, GREATER, AT_LEAST = 2, 3, 4, 5


def from_treelite(model: treelite.Model) -> Forest:
    """Refuses what it cannot represent exactly. A model with two class scores keeps only the second."""
    header = model.get_header_accessor().get_field
    if header("num_target")[0] != 1:
        raise InputError("the model predicts several targets at once: fit one model for each")
    try:
        width = int(header("leaf_vector_shape")[1])
        if not 0 < width <= MAX_CLASSES:
            raise ValueError("leaves of an impossible size")
        outputs = np.maximum(header("class_id"), 0).tolist()
        trees = [_read_tree(model.get_tree_accessor(i).get_field, width, outputs[i]) for i in range(model.num_tree)]
    except InputError:
        raise
    except (IndexError, ValueError, treelite.TreeliteError) as error:
        raise InputError(f"the model is damaged: {error}") from None
    forest = Forest(
        tuple(trees),
        columns=int(header("num_feature")[0]),
        base=np.array(header("base_scores"), np.float64),
        postprocessor=header("postprocessor"),
        averaged=bool(header("average_tree_output")[0]),
        sigmoid_alpha=float(header("sigmoid_alpha")[0]),
        ratio_c=float(header("ratio_c")[0]),
    )
    return one_score_for_two_classes(forest)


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


def _read_tree(field: Any, width: int, output: int) -> Tree:
    kind, operator = field("node_type"), field("cmp")
    numeric = kind == NUMERIC_TEST
    if not np.isin(operator[numeric], (LESS, AT_MOST, GREATER, AT_LEAST)).all():
        raise InputError("the model has splits on equality, which cannot be compiled")
    exact = field("threshold").astype(np.float64)
    strict = numeric & np.isin(operator, (LESS, AT_LEAST))
    if (strict & (exact == -np.inf)).any():
        raise InputError("the model has a split below minus infinity, which cannot be compiled")
    threshold = round_down(np.where(strict, np.nextafter(exact, -np.inf), exact))

    swapped = np.where(numeric, operator >= GREATER, field("category_list_right_child") > 0)
    children = np.column_stack([field("cleft"), field("cright")])
    children = np.where(swapped[:, None], children[:, ::-1], children)
    children[kind == LEAF] = -1
    missing_left = (field("default_left") > 0) ^ swapped

    values = field("leaf_value").astype(np.float64)[:, None]
    if len(vectors := field("leaf_vector")):
        starts = np.where(kind == LEAF, field("leaf_vector_begin"), 0).astype(np.int64)
        values = vectors.astype(np.float64)[starts[:, None] + np.arange(width)]
    members, begin, end = field("category_list"), field("category_list_begin"), field("category_list_end")
    categories = {int(node): members[begin[node] : end[node]] for node in np.flatnonzero(kind == CATEGORY_TEST)}
    return make_tree(children, field("split_index"), threshold, missing_left, values, output, categories)


def to_treelite(forest: Forest) -> treelite.Model:
    model = _stumps(forest)
    for index, tree in enumerate(forest.trees):
        accessor = model.get_tree_accessor(index)
        for name, values in _tree_fields(tree).items():
            if len(values):
                accessor.set_field(name, values)
    return model


def _stumps(forest: Forest) -> treelite.Model:
    """The model with a single leaf for each tree. Filling in whole arrays is far faster than adding each node."""
    task = "kBinaryClf" if LINKS[forest.postprocessor] == "sigmoid" else "kRegressor"
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(
            num_feature=forest.columns,
            task_type="kMultiClf" if forest.outputs > 1 else task,
            average_tree_output=forest.averaged,
            num_target=1,
            num_class=[forest.outputs],
            leaf_vector_shape=(1, forest.width),
        ),
        tree_annotation=model_builder.TreeAnnotation(
            num_tree=len(forest.trees),
            target_id=[0] * len(forest.trees),
            class_id=[tree.output if forest.width == 1 else -1 for tree in forest.trees],
        ),
        postprocessor=model_builder.PostProcessorFunc(forest.postprocessor, forest.sigmoid_alpha, forest.ratio_c),
        base_scores=forest.base.tolist(),
    )
    for _ in forest.trees:
        builder.start_tree()
        builder.start_node(0)
        builder.leaf(0.0 if forest.width == 1 else [0.0] * forest.width)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _tree_fields(tree: Tree) -> dict[str, NDArray[Any]]:
    nodes, leaf = len(tree.left), tree.left < 0
    kind = np.where(leaf, LEAF, NUMERIC_TEST).astype(np.int8)
    kind[list(tree.categories)] = CATEGORY_TEST
    members = np.zeros(nodes, np.uint64)
    members[list(tree.categories)] = [len(categories) for categories in tree.categories.values()]
    scalar = tree.values.shape[1] == 1
    lengths = (leaf * (0 if scalar else tree.values.shape[1])).astype(np.uint64)
    return {
        "num_nodes": np.array([nodes], np.int32),
        "has_categorical_split": np.array([bool(tree.categories)], np.uint8),
        "node_type": kind,
        "cleft": tree.left,
        "cright": np.where(leaf, -1, tree.left + 1).astype(np.int32),
        "split_index": np.where(leaf, -1, tree.feature).astype(np.int32),
        "default_left": tree.missing_left.astype(np.uint8),
        "threshold": tree.threshold.astype(np.float64),
        "cmp": np.where(kind == NUMERIC_TEST, AT_MOST, 0).astype(np.int8),
        "leaf_value": tree.values[:, 0] if scalar else np.zeros(nodes),
        "leaf_vector": np.zeros(0) if scalar else tree.values[leaf].ravel(),
        "leaf_vector_begin": np.cumsum(lengths) - lengths,
        "leaf_vector_end": np.cumsum(lengths),
        "category_list": np.concatenate([np.zeros(0, np.uint32), *tree.categories.values()]),
        "category_list_right_child": np.zeros(nodes, np.uint8),
        "category_list_begin": np.cumsum(members) - members,
        "category_list_end": np.cumsum(members),
    }
