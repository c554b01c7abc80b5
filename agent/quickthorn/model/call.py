# cython: language_level=3
"""Calls a library's quickthorn_predict. Through ctypes, the call alone costs several times what a row does."""

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.buffer import (
    PyBUF_RECORDS_RO,
    PyBUF_WRITABLE,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)

_ARRAY = cython.declare(object, np.ndarray)
_EMPTY: Any = np.empty
_FLOAT32 = cython.declare(object, np.dtype(np.float32))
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
        if type(rows) is not _ARRAY or rows.dtype != _FLOAT32:
            return None
        source = cython.declare(cython.Py_buffer)
        target = cython.declare(cython.Py_buffer)
        PyObject_GetBuffer(rows, cython.address(source), PyBUF_RECORDS_RO)
        try:
            if source.ndim != 2 or source.shape[1] != self._columns:
                return None
            if not PyBuffer_IsContiguous(cython.address(source), b"C") or cython.cast(cython.size_t, source.buf) % 4:
                return None
            count: cython.Py_ssize_t = source.shape[0]
            scores = _EMPTY(count, _FLOAT32) if self._outputs == 1 else _EMPTY((count, self._outputs), _FLOAT32)
            PyObject_GetBuffer(scores, cython.address(target), PyBUF_WRITABLE)
            if count < _ROWS_WORTH_RELEASING_THE_GIL:
                self._function(source.buf, count, target.buf)
            else:
                with cython.nogil:
                    self._function(source.buf, count, target.buf)
            PyBuffer_Release(cython.address(target))
            return scores
        finally:
            PyBuffer_Release(cython.address(source))
