"""Tells which meter made a table, since the same names mean other things in each."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from quickthorn.meter.cic_names import CIC_FEATURES, REVISION_2017
from quickthorn_compile.data.cells import is_text
from quickthorn_compile.data.names import is_cic_header

FOREIGN = -1
"""The revision of a feature that only shares its name with one of the agent's, which therefore refuses it."""
_WHOLE_NUMBERS = ("flow_duration", "destination_port", "total_fwd_packets", "fwd_packet_length_max", "flow_iat_max")
_SAMPLE_ROWS = 20_000


def cic_revisions(frame: pd.DataFrame) -> dict[str, int]:
    """The revision of each column that is named as the agent's flow feature is, but measured otherwise.

    It takes the whole table, since the columns that tell need not be among a model's features.
    """
    named = [name for name in CIC_FEATURES if name in frame]
    sample = frame[named].iloc[:: len(frame) // _SAMPLE_ROWS + 1]
    numbers = {name: column.to_numpy() for name, column in sample.items() if not is_text(column)}
    if not is_cic_header(frame.columns) or _in_other_units(numbers[name] for name in _WHOLE_NUMBERS if name in numbers):
        return dict.fromkeys(named, FOREIGN)
    of_2017 = dict.fromkeys(numbers, REVISION_2017) if _has_faults_of_2017(numbers) else {}
    return of_2017 | {name: FOREIGN for name in named if name not in numbers}


def _in_other_units(whole_numbers: Iterable[np.ndarray]) -> bool:
    """As in a table that was scaled before it was saved, or whose times are seconds."""
    given = (values[np.isfinite(values) & (values != 0)] for values in whole_numbers)
    return any(2 * np.count_nonzero(values % 1) > len(values) for values in given)


def _has_faults_of_2017(columns: dict[str, np.ndarray]) -> bool:
    marks_no_window = any((columns[name] == -1).any() for name in columns if name.startswith("init_win_bytes"))
    sizes = [columns[name] for name in ("average_packet_size", "packet_length_mean") if name in columns]
    counts_twice = len(sizes) == 2 and (np.abs(sizes[0] - sizes[1]) > 1e-3 * np.abs(sizes[1])).any()
    return bool(marks_no_window or counts_twice)
