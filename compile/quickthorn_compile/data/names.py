"""Column names: one spelling for each, and finding the column that a user or a model means."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import pandas as pd

from quickthorn.batch import Input
from quickthorn.errors import InputError
from quickthorn.features import FEATURES
from quickthorn.meter.cic_names import cic_name
from quickthorn.model.rows import column_key, find_columns
from quickthorn.text import some_of

UNNAMED = "unnamed"


def snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_cic_header(names: Iterable[str]) -> bool:
    known = [cic_name(name) is not None for name in names]
    return 2 * sum(known) >= len(known)


def input_of(measured: set[str]) -> Input:
    """What most of a table's measurements belong to. One column called `size` does not make its rows packets."""
    return next((name for name, known in FEATURES.items() if 2 * len(measured & known.keys()) > len(measured)), "flow")


def name_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each column a name of its own, and drop exact repeats and spreadsheet padding.

    CICFlowMeter's names are applied only to a table that is mostly its columns: another meter's
    "Flow Duration" has other units.
    """
    spellings = [" ".join(str(name).split()) for name in frame.columns]
    is_cic = is_cic_header(spellings)
    columns: dict[str, pd.Series] = {}
    taken: dict[str, str] = {}
    for spelling, (_, column) in zip(spellings, frame.items(), strict=True):
        name = (cic_name(spelling) if is_cic else None) or spelling or UNNAMED
        twin = taken.get(column_key(name))
        if (not spelling and column.isna().all()) or (twin and columns[twin].equals(column)):
            continue
        while column_key(name) in taken:
            name += ".1"
        taken[column_key(name)] = name
        columns[name] = column
    return pd.DataFrame(columns, copy=False)


def find_column(wanted: str, names: Iterable[str]) -> str:
    """The column that a user means, in any letter case or any of CICFlowMeter's spellings."""
    names = list(names)
    try:
        return str(find_columns((wanted,), names)[0])
    except InputError:
        close = get_close_matches(wanted, names, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"its columns are {listed(names)}"
        raise InputError(f"the table has no column {wanted!r}: {hint}") from None


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names for a one-line message."""
    return some_of([repr(name[:60]) for name in names], most)
