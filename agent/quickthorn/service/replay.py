"""The loop of a run that reads files to their end."""

import signal
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Batch
from quickthorn.meter.records import Packets
from quickthorn.service.agent import Agent
from quickthorn.service.progress import Progress

Item = Packets | Batch


class _Stopped(BaseException):
    """Breaks out of a read that may never return, as from a silent pipe."""


class ReplayLoop:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._reading = False
        self.stopped = False
        """Whether a signal ended it early."""

    def run(self) -> None:
        agent = self._agent
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, self._stop)
        duration_s = agent.options.duration_s
        if duration_s and agent.options.capture == "-":
            signal.setitimer(signal.ITIMER_REAL, duration_s)
        # One after the other, since the engine keeps a log's time apart from that of the packets.
        files = (source.read() for source in agent.sources)
        items = chain.from_iterable(_first_seconds(file, duration_s) if duration_s else file for file in files)
        item = self._next(items)
        agent.announce()  # only now, so that a file that cannot be read gets its one line and no other
        with Progress(agent.sources) as progress:
            while item is not None:
                if alerts := agent.decide(item):
                    progress.erase()
                    agent.emit(alerts)
                agent.run_pending()
                progress.update()
                item = self._next(items)

    def _next(self, items: Iterator[Item]) -> Item | None:
        try:
            self._reading = True
            item = None if self.stopped else next(items, None)
            self._reading = False
        except _Stopped:
            return None
        return item

    def _stop(self, number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once
        self.stopped = True
        if self._reading:
            self._reading = False
            raise _Stopped


def _times_s(item: Item) -> NDArray[np.float64]:
    return item["time_ns"] / 1e9 if isinstance(item, np.ndarray) else item.times_s


def _first_seconds(items: Iterator[Item], duration_s: float) -> Iterator[Item]:
    """A batch of rows cannot be cut, so the one that crosses the end is given whole."""
    end_s = None
    for item in items:
        if len(times_s := _times_s(item)):
            end_s = end_s or times_s[0] + duration_s
            if (late := times_s >= end_s).any():
                yield item[: late.argmax()] if isinstance(item, np.ndarray) else item
                return
            yield item
