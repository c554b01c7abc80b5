"""Host windows as the models see them."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Finding, Input
from quickthorn.meter.host_features import HOST_FEATURES
from quickthorn.meter.host_findings import describe_window
from quickthorn.meter.layouts import WINDOW
from quickthorn.meter.level_rows import level_ratios
from quickthorn.meter.stations import Stations


class HostBatch:
    """One row for each window and second. `windows["src"]` and `windows["dst"]` say whose traffic it mostly is."""

    input: Input = "host"

    def __init__(self, windows: NDArray[Any], stations: Stations) -> None:
        self.windows = windows
        self.stations = stations

    @property
    def times_s(self) -> NDArray[np.float64]:
        return self.windows["time_s"]

    def rows(self, features: tuple[str, ...]) -> NDArray[np.float32]:
        return level_ratios(self.windows, *_positions(features))

    def finding(self, row: int, kind: str) -> Finding:
        return describe_window(self.windows[row], kind, self.stations)


@cache
def _positions(features: tuple[str, ...]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    numerators, denominators = (
        np.array([_position(HOST_FEATURES[name][side]) for name in features], np.int32) for side in (0, 1)
    )
    return numerators, denominators


def _position(level: str) -> int:
    layout: Any = WINDOW["levels"]
    offset_bytes = 0
    for field in level.split("."):
        layout, field_offset_bytes = layout.fields[field]
        offset_bytes += field_offset_bytes
    return offset_bytes // 4
