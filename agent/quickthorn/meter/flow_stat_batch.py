"""Flows as the models see them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Finding, Input
from quickthorn.meter.flow_stat_findings import describe_flows, flow_groups, turned
from quickthorn.meter.stations import Stations

GROUPS_PER_SECOND = 8
"""The busiest are described. Incidents open far more slowly than this anyway."""


class FlowBatch:
    """One row for each flow. `flows` holds the meter's records, with the first and last time of the row's packets."""

    input: Input = "flow"

    def __init__(
        self,
        flows: NDArray[Any],
        times_s: NDArray[np.float64],
        values: NDArray[np.float64],
        features: tuple[str, ...],
        stations: Stations,
    ) -> None:
        if (times_s[1:] < times_s[:-1]).any():
            order = np.argsort(times_s, kind="stable")
            flows, times_s, values = flows.take(order), times_s[order], values.take(order, axis=0)
        self.flows, self.times_s, self.values, self.features = flows, times_s, values, features
        self._stations = stations
        self._groups: dict[int, NDArray[np.intp]] = {}

    def rows(self, features: tuple[str, ...]) -> NDArray[np.float32]:
        rows = self.values.astype(np.float32)
        return (
            rows if features == self.features else rows.take([self.features.index(name) for name in features], axis=1)
        )

    def representatives(self, flagged: NDArray[np.intp]) -> NDArray[np.intp]:
        """Group each second's flagged rows by the hosts that they share. A group's last row then stands for it."""
        seconds = np.split(flagged, np.flatnonzero(np.diff(np.ceil(self.times_s[flagged]))) + 1)
        groups = [rows[group] for rows in seconds for group in flow_groups(self._as_sent(rows), GROUPS_PER_SECOND)]
        self._groups = {int(group[-1]): group for group in groups}
        return np.array(sorted(self._groups), np.intp)

    def finding(self, row: int, kind: str) -> Finding:
        return describe_flows(self._as_sent(self._groups.get(row, np.array([row]))), self._stations)

    def _as_sent(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        """A host that has sent nothing is never the source, whatever a SYN-ACK says of it."""
        flows = self.flows.take(rows)
        return turned(flows, flows["back_packets"] > 0)
