# cython: boundscheck=True, initializedcheck=False
"""Turns copies of windows into rows of features."""

from typing import Any

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import FloatMatrix, IndexArray, Levels, WindowView
from numpy.typing import NDArray


def level_ratios(windows: Any, numerators: Any, denominators: Any) -> NDArray[np.float32]:
    """For each window, one level over another; a denominator below 1 counts as 1. Levels are named by position."""
    view: WindowView = windows
    above: IndexArray = numerators
    below: IndexArray = denominators
    levels = cython.declare(Levels)
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    count: cython.int = cython.sizeof(Levels) // cython.sizeof(cython.float)
    for column in range(len(above)):
        if not (0 <= above[column] < count and 0 <= below[column] < count):
            raise IndexError("no such level")
    result = np.empty((len(view), len(above)), np.float32)
    matrix: FloatMatrix = result
    values: cython.p_float = cython.cast(cython.p_float, cython.address(levels))
    one: cython.float = 1
    for row in range(len(view)):
        levels = view[row].levels
        for column in range(len(above)):
            matrix[row, column] = values[above[column]] / max(values[below[column]], one)
    return result
