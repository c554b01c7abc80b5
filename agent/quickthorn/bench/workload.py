"""The fixed synthetic rows and traffic that make results from two devices comparable."""

from pathlib import Path

import numpy as np

from quickthorn.model.preprocessing import Rows

VERSION = 1
"""Raise it with any change to what this module or the synthetic traffic gives."""
BATCH_SIZES = (1, 16, 64, 4096)
ROWS = 8192
MAX_ROW_VALUES = 1 << 22
PACKETS = 300_000


def synthetic_rows(features: int) -> Rows:
    """In equal parts zeros, shares from 0 to 1, small signed values, and counts up to a million."""
    random = np.random.RandomState(VERSION)  # Unlike a Generator's, its stream is the same in every NumPy release.
    rows = np.empty((min(ROWS, MAX_ROW_VALUES // features), features), np.float32)
    for column in rows.T:
        unit = random.random_sample(len(rows))
        column[:] = np.choose(random.randint(4, size=len(rows)), [0 * unit, unit, 6 * unit - 3, np.rint(1e6**unit)])
    return rows


def synthetic_captures(folder: Path) -> dict[str, Path]:
    from quickthorn.synthetic import flood, mixed, write_capture

    captures = {}
    for traffic in (mixed, flood):
        captures[traffic.__name__] = path = folder / f"{traffic.__name__}.pcap"
        write_capture(path, traffic(PACKETS), headers_only=True)
    return captures
