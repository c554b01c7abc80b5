"""Replays both stages offline, second by second, with the controller's and the edge agent's own logic."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from time import thread_time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.alert import Alert
from quickthorn.batch import Batch
from quickthorn.engine import Engine
from quickthorn.incidents.flagging import Flag, detectors_of
from quickthorn.meter.records import Packets
from quickthorn.model import Model
from quickthorn.sdn.diversions import Diversions
from quickthorn.sdn.examiner import Examiner
from quickthorn.sdn.screen import Screen
from quickthorn.sdn.settings import DiversionConfig
from quickthorn.site import Site
from quickthorn_compile.two_stage.export import SWITCH, played

EXPORT_DELAY_S = SWITCH.active_s + 1
"""The switch holds a record for its time-out, and the window that it falls in closes up to a second later."""


class Pass(NamedTuple):
    """What the edge agent did with each packet, and what that cost it."""

    seen: NDArray[np.bool_]
    flagged: NDArray[np.bool_]
    alerts: list[Alert]
    cpu_s: float


class _Edge:
    def __init__(self, packets: Packets, models: Sequence[Model], site: Site) -> None:
        self._packets = packets
        self._detectors = [each.model for each in detectors_of(models)]
        self.engine = Engine(models, site)
        self.engine.observers.append(self._score)
        self._rows: list[NDArray[np.intp]] = [np.empty(0, np.intp)]
        self._flagged: list[NDArray[np.bool_]] = [np.empty(0, bool)]
        self._alerts: list[Alert] = []
        self._cpu_s = 0.0

    def feed(self, rows: NDArray[np.intp], until_s: float | None = None) -> list[Alert]:
        self._rows.append(rows)
        packets = self._packets.take(rows)
        self._cpu_s -= thread_time()
        alerts = self.engine.feed(packets) if len(rows) else []
        self._cpu_s += thread_time()
        alerts += self.engine.advance(until_s) if until_s else []
        self._alerts += alerts
        return alerts

    def finish(self) -> Pass:
        rows = np.concatenate(self._rows)
        seen, flagged = np.zeros((2, len(self._packets)), bool)
        seen[rows], flagged[rows] = True, np.concatenate(self._flagged)
        return Pass(seen, flagged, self._alerts + self.engine.finish(), self._cpu_s)

    def _score(self, batch: Batch) -> None:
        """The engine tells only of incidents, so each packet is scored once more, outside the time that is measured."""
        self._cpu_s += thread_time()
        marks = [each.attack_scores(batch.rows(each.features))[0] >= each.spec.threshold for each in self._detectors]
        self._flagged.append(np.any(marks, axis=0))
        self._cpu_s -= thread_time()


def edge_alone(packets: Packets, packet_models: Sequence[Model], site: Site) -> Pass:
    """Every packet goes to the edge agent, a second's worth at a time as in `two_stages`. They are in time order."""
    edge = _Edge(packets, packet_models, site)
    for rows in np.split(np.arange(len(packets)), np.flatnonzero(np.diff(packets["time_ns"] // 10**9)) + 1):
        edge.feed(rows)
    return edge.finish()


def two_stages(packets: Packets, record_models: Sequence[Model], packet_models: Sequence[Model], site: Site) -> Pass:
    """Nothing is blocked, so an attack that goes on is diverted again after each rest. Packets are in time order."""
    flags = _first_stage(packets, record_models, site)
    edge, diversions, examiner = _Edge(packets, packet_models, site), Diversions(DiversionConfig()), Examiner()
    edge.engine.observers.append(examiner.count)
    times_ns, second = np.ascontiguousarray(packets["time_ns"]), 0
    for flagged_second in sorted(flags):
        second = max(second, flagged_second)
        while second in flags or diversions.ends_s:
            for diversion in diversions.consider(flags.pop(second, ()), second):
                examiner.begin(diversion, second)
            first, last = np.searchsorted(times_ns, [second * 10**9, (second + 1) * 10**9])
            second += 1
            if matches := [diversion.suspect.matches(packets[first:last]) for diversion in diversions.ends_s]:
                examiner.hear(edge.feed(first + np.flatnonzero(np.any(matches, axis=0)), second), second)
            for outcome in examiner.decide(second):
                diversions.settle(outcome.diversion, second)
    return edge.finish()


def _first_stage(packets: Packets, models: Sequence[Model], site: Site) -> dict[int, list[Flag]]:
    screen = Screen(models, site)
    screen.pipeline.feed(played(packets, SWITCH, np.random.default_rng(0)))
    screen.pipeline.finish()
    flags = defaultdict(list)
    for flag in screen.take():
        flags[ceil(flag.time_s)].append(flag)
    return flags
