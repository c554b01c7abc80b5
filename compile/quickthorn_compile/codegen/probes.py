"""Synthetic rows that try a model where a compiler goes wrong. They come from the model alone, never from data."""

import numpy as np
from numpy.typing import NDArray

from quickthorn.model.preprocessing import FLOAT32_MAX, Rows
from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.forest import Forest, Tree

RANDOM_ROWS = 512
MAX_EDGE_VALUES = 12_000_000
MAX_EDGE_WALKS = 20_000_000
"""Past so many values or rows times trees, only a sample of the splits get rows of their own."""
SPECIAL_VALUES = np.array([0.0, -0.0, 1e-45, -1e-45, 1.0, -1.0, FLOAT32_MAX, -FLOAT32_MAX, np.inf, -np.inf], np.float32)


def probe_rows(model: Forest | DenseModel) -> Rows:
    """The first RANDOM_ROWS are a random mix, and those after them aim at one thing each."""
    random = np.random.RandomState(0)  # Unlike a Generator's, its stream is the same in every NumPy release.
    if isinstance(model, DenseModel):
        return _dense_rows(model.columns, random)
    plain = _near_thresholds(model, random)
    special = np.append(SPECIAL_VALUES, np.float32("nan"))
    mixed = plain.copy()
    for rows, values in ((mixed[1::4], special[-1:]), (mixed[2::4], special[:-3]), (mixed[3::8], special)):
        chosen = random.random_sample(rows.shape) < 0.15
        rows[chosen] = random.choice(values, chosen.sum())
    uniform = np.repeat(special[:, None], model.columns, axis=1)
    rows = np.concatenate([mixed, uniform, _sweep(model), *_edges(model, plain, random)])
    categorical = list(_largest_categories(model))
    rows[:, categorical] = np.trunc(rows[:, categorical])  # Categories are whole numbers.
    return rows


def _dense_rows(columns: int, random: np.random.RandomState) -> Rows:
    shape = (RANDOM_ROWS // 4, columns)
    sizes = 10.0 ** random.uniform(-4, 6, (shape[0], 1))
    unit, normal = random.random_sample(shape), random.standard_normal(shape)
    kinds = np.stack([unit, normal, normal * sizes, (unit < 0.1) * sizes], axis=1).reshape(-1, columns)
    return np.vstack([kinds, np.zeros(columns), np.ones(columns)]).astype(np.float32)


def _step(values: Rows, direction: NDArray[np.integer] | int) -> Rows:
    """One ulp down, nowhere, or one ulp up, but not to infinity."""
    with np.errstate(over="ignore"):
        goal = np.where(np.equal(direction, 0), values, np.multiply(direction, FLOAT32_MAX)).astype(np.float32)
        return np.nextafter(values, goal).clip(-FLOAT32_MAX, FLOAT32_MAX)


def _most_rows(forest: Forest) -> int:
    return MAX_EDGE_VALUES // (forest.columns + forest.outputs)


def _thresholds(forest: Forest) -> dict[int, Rows]:
    """The distinct thresholds of each feature that has any."""
    feature = np.concatenate([tree.feature[tree.left >= 0] for tree in forest.trees])
    threshold = np.concatenate([tree.threshold[tree.left >= 0] for tree in forest.trees])
    return {int(column): np.unique(threshold[feature == column]) for column in np.unique(feature)}


def _sweep(forest: Forest) -> Rows:
    """Each feature goes through every threshold that it has, and one ulp either side."""
    thresholds = _thresholds(forest)
    count = min(max(map(len, thresholds.values()), default=0), _most_rows(forest))
    rows = np.zeros((count, forest.columns), np.float32)
    for column, values in thresholds.items():
        rows[:, column] = np.resize(values, count)
    return np.concatenate([_step(rows, direction) for direction in (-1, 0, 1)])


def _near_thresholds(forest: Forest, random: np.random.RandomState) -> Rows:
    """Rows in which each value is at or next to a threshold of its feature, or is a category."""
    rows = np.zeros((RANDOM_ROWS, forest.columns), np.float32)
    for column, values in _thresholds(forest).items():
        rows[:, column] = _step(random.choice(values, RANDOM_ROWS), random.randint(-1, 2, RANDOM_ROWS))
    for column, largest in _largest_categories(forest).items():
        rows[:, column] = random.randint(-1, largest + 3, RANDOM_ROWS)
    return rows


def _largest_categories(forest: Forest) -> dict[int, int]:
    largest: dict[int, int] = {}
    for tree in forest.trees:
        for node, members in tree.categories.items():
            column = int(tree.feature[node])
            largest[column] = max(largest.get(column, 0), int(members.max(initial=0)))
    return largest


def _edges(forest: Forest, plain: Rows, random: np.random.RandomState) -> list[Rows]:
    """For each split, rows that reach it and hold its threshold, one ulp below, one ulp above and NaN."""
    most_rows = min(_most_rows(forest), MAX_EDGE_WALKS // len(forest.trees))
    share = most_rows / (4 * sum(tree.leaves for tree in forest.trees))
    edges = []
    for tree in forest.trees:
        nodes = np.flatnonzero((tree.left >= 0) & (random.random_sample(len(tree.left)) < share))
        reaching = _steer(tree, nodes, plain[random.randint(len(plain), size=len(nodes))])
        at = tree.threshold[nodes]
        below, above = _step(at, -1), _step(at, 1)
        categorical = np.isin(nodes, list(tree.categories))
        below[categorical], above[categorical] = -1, 1
        for values in (_step(at, 0), below, above, np.nan):
            rows = reaching.copy()
            rows[np.arange(len(nodes)), tree.feature[nodes]] = values
            edges.append(rows)
    return edges


def _steer(tree: Tree, nodes: NDArray[np.intp], rows: Rows) -> Rows:
    """Change each row just enough that it passes the numeric splits on the way to its node."""
    splits = np.flatnonzero(tree.left >= 0)
    numeric = ~np.isin(np.arange(len(tree.left)), list(tree.categories))
    index = np.arange(len(nodes))
    while (climbing := nodes > 0).any():
        index, child = index[climbing], nodes[climbing]
        nodes = splits[(child - 1) // 2]
        values, at = rows[index, tree.feature[nodes]], tree.threshold[nodes]
        steered = np.where(child % 2, np.minimum(values, _step(at, 0)), np.maximum(values, _step(at, 1)))
        rows[index, tree.feature[nodes]] = np.where(numeric[nodes], steered, values)
    return rows
