"""Cuts the top of a tree into twigs: pieces of up to three levels, which the block kernel takes one at a time."""

from dataclasses import dataclass

import numpy as np

from quickthorn_compile.codegen.forest import Tree

TWIG_LEVELS = 3
MAX_EXITS = 256
"""An exit's number is one byte. A tree with no more leaves than this is all twigs."""
DEEP_TREE_LEVELS = 6
"""Further down a larger tree, so few rows of a block reach a twig that walking them is cheaper."""
NO_SPLIT = -1


@dataclass(frozen=True)
class Crown:
    """The part of a tree that twigs cover."""

    exits: list[int]
    """The nodes at its edge, from left to right."""
    steps_below: int
    splits: list[list[int]]
    """For each twig, parents first: the nodes at places 1 to 7 of its heap, or NO_SPLIT where a row goes left."""
    numbers: list[list[int]]
    """For each twig: its own number, and that of each of its 8 exits."""


def cut_crown(tree: Tree) -> Crown:
    levels = tree.depth if tree.leaves <= MAX_EXITS else DEEP_TREE_LEVELS
    inside = tree.depths <= levels
    left: list[int] = np.where(tree.depths < levels, tree.left, -1)[inside].tolist()
    number, exits = _number_by_leftmost_exit(left)
    cost = _fewest_twigs(left)

    roots, splits, numbers = [0] if left[0] >= 0 else [], [], []
    for root in roots:
        level, heap = [(root, True)], []
        for spare in reversed(range(TWIG_LEVELS)):
            heap += [node if splitting else NO_SPLIT for node, splitting in level]
            children = [
                (left[node] + side if splitting else node, splitting) for node, splitting in level for side in (0, 1)
            ]
            level = [(node, inner and cost[node][spare] < cost[node][0]) for node, inner in children]
        ends = [node for node, _ in level]
        roots += [node for node in dict.fromkeys(ends) if left[node] >= 0]
        splits.append(heap)
        numbers.append([number[node] for node in (root, *ends)])
    return Crown(exits, tree.depth - levels, splits, numbers)


def _number_by_leftmost_exit(left: list[int]) -> tuple[list[int], list[int]]:
    number, pending = [0] * len(left), [0]
    exits: list[int] = []
    while pending:
        node = pending.pop()
        number[node] = len(exits)
        if left[node] < 0:
            exits.append(node)
        else:
            pending += [left[node] + 1, left[node]]
    return number, exits


def _fewest_twigs(left: list[int]) -> list[list[int]]:
    """[node][spare]: how many twigs its subtree needs, if the twig above has that many levels to spare."""
    cost = [[0] * TWIG_LEVELS for _ in left]
    for node in reversed(range(len(left))):
        if left[node] >= 0:
            below = [a + b for a, b in zip(cost[left[node]], cost[left[node] + 1], strict=True)]
            own = 1 + below[-1]
            cost[node] = [own, *(min(own, shared) for shared in below[:-1])]
    return cost
