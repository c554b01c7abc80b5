"""The tables of kernels/dense.c."""

import numpy as np

from quickthorn_compile.codegen.backends.shape import FUNCTIONS, shape_table
from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.toolchain import Program


def generate(model: DenseModel) -> Program:
    units, numbers = [], []
    for layer in model.layers:
        for weights, bias in zip(layer.weights, layer.bias, strict=True):
            used = np.flatnonzero(weights)
            first, end = (used[0], used[-1] + 1) if len(used) else (0, 0)
            units.append((first, end - first))
            numbers += [weights[first:end], [bias]]
    layers = [(len(layer.bias), FUNCTIONS.index(layer.activation), layer.minus_row) for layer in model.layers]
    widest = max(max(layer.weights.shape) for layer in model.layers)
    tables = [
        shape_table(model.columns, model.outputs),
        np.array([len(layers), widest], "<u4"),
        np.array(layers, "<u4"),
        np.array(units, "<u4"),
        np.concatenate(numbers).astype("<f8"),
    ]
    return Program(("model.c", "dense.c"), tables)
