"""Tells which release of CICFlowMeter made a table, since the same names mean other things in each."""

import numpy as np

from quickthorn.meter.cic_names import CIC_FEATURES, REVISION_2017
from quickthorn_compile.data.dataset import Dataset


def cic_revisions(data: Dataset, features: tuple[str, ...]) -> dict[str, int] | None:
    """The revisions for a model of these features if the data has the faults of the 2017 release, else None."""
    if not set(features) <= set(CIC_FEATURES):
        return None
    columns = dict(zip(data.features, data.rows.T, strict=True))
    marks_no_window = any((columns[name] == -1).any() for name in columns if name.startswith("init_win_bytes"))
    sizes = [columns[name] for name in ("average_packet_size", "packet_length_mean") if name in columns]
    counts_twice = len(sizes) == 2 and not np.allclose(sizes[0], sizes[1], rtol=1e-3, equal_nan=True)
    return dict.fromkeys(features, REVISION_2017) if marks_no_window or counts_twice else None
