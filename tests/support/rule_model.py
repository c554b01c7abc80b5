"""A bundle whose scores are known by heart, so that tests of what surrounds a model do not hang on its training."""

import numpy as np

from quickthorn_compile.codegen import ModelSource, build_bundle
from quickthorn_compile.codegen.checkpoint import to_treelite
from quickthorn_compile.codegen.forest import Forest, make_tree

FEATURES = ("unproven_10s", "peers_10s", "ports_10s", "syns_10s", "echoes_10s", "loose_size_10s", "one_target")
STEPS = ((30, 6.0), (150, 6.0))
"""From log-odds of -5: over 30 failed flows in about 10 s is barely a scan, and over 150 is surely one."""


def build_rule_bundle(path, **options):
    children, unused = np.array([[1, 2], [-1, -1], [-1, -1]]), np.zeros(3, int)
    trees = tuple(
        make_tree(children, unused, np.full(3, limit, np.float32), unused > 0, np.array([[0], [0], [rise]]))
        for limit, rise in STEPS
    )
    model = to_treelite(Forest(trees, len(FEATURES), np.array([-5.0]), "sigmoid"))
    fields = {"name": "rule", "input": "host", "features": FEATURES, "classes": ("benign", "scan"), "threshold": 0.5}
    build_bundle([ModelSource(model, **fields | options)], path, targets=["x86_64"])
    return path
