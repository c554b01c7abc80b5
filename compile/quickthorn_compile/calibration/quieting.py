"""Quiets false alarms with one more tree each, which lowers the score a little, inside one box of feature values.

The box is drawn around the false alarm and against a library of synthetic attacks. Boxes never overlap, and each takes
off only what its false alarm needs, so that an attack that is stronger, or of another shape, still raises an alert.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import treelite
from numpy.typing import NDArray

from quickthorn.batch import Batch
from quickthorn.meter.pipeline import Pipeline
from quickthorn.model import Model
from quickthorn.sampling import Rows
from quickthorn.site import Site
from quickthorn_compile.calibration.suspects import Episode, margins
from quickthorn_compile.codegen.checkpoint import from_treelite, to_treelite
from quickthorn_compile.codegen.forest import Tree, make_tree
from quickthorn_compile.labels import LabelledTraffic

HEADROOM = 1.0
"""In log-odds: the same behaviour may score this much higher another day."""
SIDES = 16
MAX_BOXES = 24
_WIDER, _SLACK = 2.0, 0.25
_ROWS_PER_ATTACK = 64


class Side(NamedTuple):
    feature: int
    limit: float
    is_upper: bool

    def admits(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray((rows[:, self.feature] <= np.float32(self.limit)) == self.is_upper)


@dataclass
class Box:
    episodes: list[Episode]
    sides: tuple[Side, ...] = ()

    @property
    def drop(self) -> float:
        return max(episode.margin for episode in self.episodes) + HEADROOM

    def limits(self) -> tuple[Rows, Rows]:
        lowest = np.min([episode.lowest for episode in self.episodes], axis=0)
        highest = np.max([episode.highest for episode in self.episodes], axis=0)
        return lowest / _WIDER - _SLACK, highest * _WIDER + _SLACK

    def holds(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(np.all([side.admits(rows) for side in self.sides], axis=0))


class Reference(NamedTuple):
    """The rows that the model flags in known attacks."""

    rows: Rows
    margins: Rows
    attack: NDArray[np.intp]

    def lost(self, lowered: NDArray[np.floating]) -> int:
        """How many attacks would have no flagged row left, if each row's score were lowered by so much."""
        return len(np.setdiff1d(self.attack, self.attack[self.margins >= lowered]))


def reference_rows(model: Model, attacks: Iterable[LabelledTraffic]) -> Reference:
    flagged = [_flagged_rows(model, attack) for attack in attacks]
    rows = np.concatenate(flagged)
    return Reference(rows, margins(model, rows), np.repeat(np.arange(len(flagged)), [len(part) for part in flagged]))


def _flagged_rows(model: Model, attack: LabelledTraffic) -> Rows:
    parts = [np.empty((0, len(model.features)), np.float32)]

    def keep(batch: Batch) -> None:
        rows = batch.rows(model.features)
        parts.append(rows[margins(model, rows) >= 0])

    pipeline = Pipeline(keep)
    pipeline.configure({"host": model.features}, Site())
    pipeline.feed(attack.packets)
    pipeline.finish()
    rows = np.concatenate(parts)
    return rows[:: max(1, len(rows) // _ROWS_PER_ATTACK)]


def draw_boxes(false_alarms: Sequence[Episode], reference: Reference) -> tuple[list[Box], list[Episode]]:
    """The boxes, and the episodes that get none because it would hide one of the reference attacks."""
    boxes = sorted(_disjoint(false_alarms), key=lambda box: -len(box.episodes))
    drawn, refused = boxes[:MAX_BOXES], boxes[MAX_BOXES:]
    for box in drawn:
        box.sides = _best_sides(box, reference.rows)
    for first, second in combinations(drawn, 2):
        if wall := _wall(first, second):
            first.sides, second.sides = (*first.sides, wall[0]), (*second.sides, wall[1])
    kept, lowered = [], np.zeros(len(reference.rows))
    for box in drawn:
        further = lowered + box.drop * box.holds(reference.rows)
        if reference.lost(further):
            refused.append(box)
        else:
            kept.append(box)
            lowered = further
    return kept, [episode for box in refused for episode in box.episodes]


def _disjoint(episodes: Sequence[Episode]) -> list[Box]:
    boxes: list[Box] = []
    for episode in episodes:
        box = Box([episode])
        while touching := [other for other in boxes if not _wall(box, other)]:
            boxes = [other for other in boxes if all(other is not each for each in touching)]
            box = Box([*box.episodes, *(each for other in touching for each in other.episodes)])
        boxes.append(box)
    return boxes


def _wall(first: Box, second: Box) -> tuple[Side, Side] | None:
    """A side for each, such that no row is in both; None if they overlap."""
    (first_low, first_high), (second_low, second_high) = first.limits(), second.limits()
    if len(below := np.flatnonzero(first_high < second_low)):
        feature = int(below[0])
        return Side(feature, first_high[feature], True), Side(feature, second_low[feature], False)
    if len(above := np.flatnonzero(second_high < first_low)):
        feature = int(above[0])
        return Side(feature, first_low[feature], False), Side(feature, second_high[feature], True)
    return None


def _best_sides(box: Box, attack_rows: Rows) -> tuple[Side, ...]:
    """Greedily, the sides that shut out most attack rows. A row that is out already counts for less each time."""
    lowest, highest = box.limits()
    shut_out = np.concatenate([attack_rows <= lowest, attack_rows > highest], axis=1).astype(np.float32)
    weights, sides = np.ones(len(attack_rows), np.float32), []
    for _ in range(min(SIDES, shut_out.shape[1])):
        best = int((weights @ shut_out).argmax())
        is_upper, feature = divmod(best, len(lowest))
        sides.append(Side(feature, (highest if is_upper else lowest)[feature], bool(is_upper)))
        weights *= 1 - 0.9 * shut_out[:, best]
        shut_out[:, best] = 0
    return tuple(dict.fromkeys(sides))


def can_be_quieted(source: object) -> bool:
    """Only boosted trees with one score add up in log-odds."""
    if not isinstance(source, treelite.Model):
        return False
    forest = from_treelite(source)
    return forest.postprocessor == "sigmoid" and forest.outputs == 1 and not forest.averaged


def with_boxes(source: treelite.Model, boxes: Sequence[Box]) -> treelite.Model:
    forest = from_treelite(source)
    trees = (_tree(box.sides, -box.drop / forest.sigmoid_alpha) for box in boxes)
    return to_treelite(replace(forest, trees=(*forest.trees, *trees)))


def _tree(sides: Sequence[Side], inside: float) -> Tree:
    """A chain: node 2i tests side i, node 2i + 1 is the leaf outside it, and the last node is the inside."""
    count = 2 * len(sides) + 1
    children, values = np.full((count, 2), -1), np.zeros((count, 1))
    feature, threshold = np.zeros(count, int), np.zeros(count, np.float32)
    for node, side in zip(range(0, count, 2), sides, strict=False):
        children[node] = (node + 2, node + 1) if side.is_upper else (node + 1, node + 2)
        feature[node], threshold[node] = side.feature, side.limit
    values[-1] = inside
    return make_tree(children, feature, threshold, np.zeros(count, bool), values)
