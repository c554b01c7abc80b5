# cython: boundscheck=True
"""NumPy dtypes of the structs in records.pxd, read from the structs themselves so that the two cannot differ."""

from typing import Any

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import (
    Activity,
    ActivityArray,
    Flow,
    FlowArray,
    Fragmented,
    FragmentedArray,
    Sighting,
    SightingArray,
    Station,
    StationArray,
    Window,
    WindowArray,
)


def _dtypes() -> list[np.dtype[Any]]:
    flow = cython.declare(Flow[1])
    activity = cython.declare(Activity[1])
    window = cython.declare(Window[1])
    sighting = cython.declare(Sighting[1])
    fragmented = cython.declare(Fragmented[1])
    station = cython.declare(Station[1])
    flows: FlowArray = flow
    activities: ActivityArray = activity
    windows: WindowArray = window
    sightings: SightingArray = sighting
    fragments: FragmentedArray = fragmented
    stations: StationArray = station
    views: list[Any] = [flows, activities, windows, sightings, fragments, stations]
    return [np.asarray(view).dtype for view in views]


FLOW, ACTIVITY, WINDOW, SIGHTING, FRAGMENTED, STATION = _dtypes()
