"""The first tables of every library, as kernels/model.h reads them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn_compile.codegen.forest import LINKS, Forest

FUNCTIONS = (
    *("identity", "sigmoid", "softmax", "exp", "softplus", "signed_square", "step"),
    *("relu", "tanh", "square", "sqrt", "log"),
)
"""In the order of `enum function` in kernels/functions.h."""


def shape_table(columns: int, outputs: int, function: str = "identity") -> NDArray[np.uint32]:
    return np.array([columns, outputs, FUNCTIONS.index(function)], "<u4")


def forest_tables(forest: Forest) -> list[NDArray[Any]]:
    return [shape_table(forest.columns, forest.outputs, LINKS[forest.postprocessor]), forest.affine().astype("<f8")]
