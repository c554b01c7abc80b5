# cython: language_level=3
"""Calls a library's quickthorn_predict. Through ctypes, the call alone costs several times what a row does."""

from typing import Any

import cython
import numpy as np

_ARRAY = cython.declare(object, np.ndarray)
_EMPTY: Any = np.empty
_FLOAT32 = cython.declare(object, np.dtype(np.float32))
_CONTIGUOUS_AND_ALIGNED = cython.declare(cython.int, 0x101)
_ROWS_WORTH_RELEASING_THE_GIL = cython.declare(cython.Py_ssize_t, 16)


@cython.cclass
class Call:
    """Keeps `owner` alive, which must keep the function at `address` loaded."""

    def __init__(self, address: cython.size_t, columns: int, outputs: int, owner: object) -> None:
        self._function = cython.cast("predict_function", address)
        self._columns = columns
        self._outputs = outputs
        self._owner = owner

    def scores(self, rows: Any) -> Any:
        """The scores of an aligned, C-contiguous float32 (n, columns) array. None for anything else."""
        if type(rows) is not _ARRAY:
            return None
        source = cython.cast("ArrayPointer", rows)
        if source.ndim != 2 or source.shape[1] != self._columns:
            return None
        if ~source.flags & _CONTIGUOUS_AND_ALIGNED or cython.cast(object, source.dtype) != _FLOAT32:
            return None
        count: cython.Py_ssize_t = source.shape[0]
        scores = _EMPTY(count, _FLOAT32) if self._outputs == 1 else _EMPTY((count, self._outputs), _FLOAT32)
        target = cython.cast("ArrayPointer", scores)
        if count < _ROWS_WORTH_RELEASING_THE_GIL:
            self._function(source.data, count, target.data)
        else:
            with cython.nogil:
                self._function(source.data, count, target.data)
        return scores
