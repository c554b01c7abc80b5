# cython: boundscheck=True
"""NumPy dtypes of the structs in flow_stat_records.pxd, and where each feature lies in a row."""

from collections.abc import Iterator
from typing import Any

import cython
import numpy as np
from cython.cimports.quickthorn.meter.flow_stat_records import (
    Bulks,
    BulksArray,
    Flags,
    FlagsArray,
    Note,
    NoteArray,
    Part,
    PartArray,
    Pauses,
    PausesArray,
    Row,
    RowArray,
    Spreads,
    SpreadsArray,
    Totals,
    TotalsArray,
)


def _dtypes() -> list[np.dtype[Any]]:
    one_note = cython.declare(Note[1])
    one_part = cython.declare(Part[1])
    one_totals = cython.declare(Totals[1])
    one_spreads = cython.declare(Spreads[1])
    one_flags = cython.declare(Flags[1])
    one_bulks = cython.declare(Bulks[1])
    one_pauses = cython.declare(Pauses[1])
    one_row = cython.declare(Row[1])
    note: NoteArray = one_note
    part: PartArray = one_part
    totals: TotalsArray = one_totals
    spreads: SpreadsArray = one_spreads
    flags: FlagsArray = one_flags
    bulks: BulksArray = one_bulks
    pauses: PausesArray = one_pauses
    row: RowArray = one_row
    views: list[Any] = [note, part, totals, spreads, flags, bulks, pauses, row]
    return [np.asarray(view).dtype for view in views]


def _paths(layout: Any, prefix: str = "") -> Iterator[str]:
    for name in layout.names:
        yield from _paths(layout[name], f"{prefix}{name}_") if layout[name].names else [prefix + name]


NOTE, PART, TOTALS, SPREADS, FLAGS, BULKS, PAUSES, ROW = _dtypes()
ROW_NAMES = tuple(_paths(ROW))
