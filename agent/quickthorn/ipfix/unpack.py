# cython: boundscheck=True, initializedcheck=False
"""Reads the records of a data set into rows of integers."""

from typing import Any

import cython
from cython.cimports.quickthorn.ipfix.unpack import Datagram, Layout, ValueRows

VARIABLE = cython.declare(cython.int, 0xFFFF)
LONG_FORM = cython.declare(cython.int, 0xFF)


def unpack(body: Any, layout: Any, least_bytes: cython.Py_ssize_t, rows: Any) -> tuple[int, int]:
    """Fill `rows` from the top. Returns how many were filled, and how many bytes they took.

    `layout` has (length, column) for each field, where a negative column skips it. What is left when less than
    `least_bytes` remain is padding. It stops early at a record that is cut off, or when `rows` is full.
    """
    data: Datagram = body
    fields: Layout = layout
    values: ValueRows = rows
    at: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t = 0
    while len(data) - at >= least_bytes and row < values.shape[0]:
        end: cython.Py_ssize_t = _record(data, at, fields, values, row)
        if end <= at:
            break
        at = end
        row += 1
    return row, at


@cython.cfunc
@cython.inline
@cython.exceptval(-2, check=True)
def _record(
    data: Datagram, at: cython.Py_ssize_t, fields: Layout, values: ValueRows, row: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    """Where the record ends, or -1."""
    field: cython.Py_ssize_t
    index: cython.Py_ssize_t
    for index in range(values.shape[1]):
        values[row, index] = 0
    for field in range(fields.shape[0]):
        length: cython.Py_ssize_t = fields[field, 0]
        if length == VARIABLE:
            if at >= len(data) or (data[at] == LONG_FORM and at + 3 > len(data)):
                return -1
            length = data[at + 1] << 8 | data[at + 2] if data[at] == LONG_FORM else data[at]
            at += 3 if data[at] == LONG_FORM else 1
        if at + length > len(data):
            return -1
        if fields[field, 1] >= 0:
            value: cython.ulonglong = 0
            for index in range(at, at + length):
                value = value << 8 | data[index]
            values[row, fields[field, 1]] = value
        at += length
    return at
