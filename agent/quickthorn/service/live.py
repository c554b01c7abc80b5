"""The loop of a live run. It sleeps until a source has something, and otherwise wakes once a second."""

import logging
import math
import select
import signal
import time
from collections.abc import Iterable

import numpy as np

from quickthorn.batch import Batch
from quickthorn.meter.records import Packets
from quickthorn.service.agent import Agent
from quickthorn.service.clock import WallClock
from quickthorn.service.parts import Source
from quickthorn.service.reload import Reloader
from quickthorn.service.systemd import Notifier
from quickthorn.service.threads import guarded

log = logging.getLogger(__name__)

SURVEY_EVERY_TICKS = 10
TICK_MARGIN_S = 0.01


class LiveLoop:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._clock, self._systemd = WallClock(), Notifier()
        self._lag_s = max(source.lag_s for source in agent.sources)
        self._ticks = 0
        self._stop_at = time.monotonic() + (agent.options.duration_s or math.inf)

    def run(self, early_signals: Iterable[int]) -> None:
        """Until SIGTERM, SIGINT or the end of the duration. `early_signals` are those that came during start-up."""
        agent, reloader = self._agent, Reloader(self._agent)
        signal.signal(signal.SIGHUP, lambda *_: agent.call_soon(reloader.begin))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        for early in early_signals:
            signal.raise_signal(early)
        agent.announce()
        self._systemd.send("READY=1")
        tick_at = 0.0
        while time.monotonic() < self._stop_at:
            ready = self._wait(min(tick_at, self._stop_at) - time.monotonic())
            agent.bell.clear()
            if time.monotonic() >= tick_at:
                self._tick()
                # Just after a second of packet time is complete, so that its alerts do not wait for the next tick.
                tick_at = time.monotonic() + 1 - (self._clock.now_s() - self._lag_s) % 1 + TICK_MARGIN_S
            else:
                self._read(ready)
            agent.run_pending()
        self._systemd.send("STOPPING=1")
        time.sleep(min(self._lag_s, 0.25))  # for the packets still in a ring
        self._read(agent.sources)
        for source in agent.sources:
            self._decide(source, source.finish())

    def _stop(self, number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once
        self._stop_at = 0.0
        self._agent.bell.ring()

    def _wait(self, timeout_s: float) -> list[Source]:
        """The sources that have something to read."""
        sources = self._agent.sources
        files = {fileno: source for source in sources if (fileno := source.fileno()) is not None}
        behind = [source for source in sources if source.backlog]
        readable, _, _ = select.select([self._agent.bell.fileno(), *files], [], [], 0 if behind else max(timeout_s, 0))
        return list(dict.fromkeys(behind + [files[fileno] for fileno in readable if fileno in files]))

    def _read(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._decide(source, source.read())

    def _decide(self, source: Source, items: Iterable[Packets | Batch]) -> None:
        for item in items:
            self._follow_clock()
            if isinstance(item, np.ndarray):
                self._clock.restamp(item)
            self._agent.emit(self._agent.decide(item, exported=source.exported))

    def _tick(self) -> None:
        agent = self._agent
        self._follow_clock()
        complete_s = self._clock.now_s() - self._lag_s
        self._read(agent.sources)
        if not self._wait(0) and not self._follow_clock():
            agent.emit(agent.engine.advance(min(complete_s, self._clock.now_s() - self._lag_s)))
        self._ticks += 1
        if self._ticks % SURVEY_EVERY_TICKS == 0:
            guarded(agent.refresh_site)
        for plugin in agent.plugins:
            guarded(plugin.tick)
        self._systemd.feed_watchdog()

    def _follow_clock(self) -> bool:
        if delta_s := self._clock.step_s():
            log.info("The clock was stepped by %+.0f s", delta_s)
            self._agent.engine.step_clock(delta_s)
        return bool(delta_s)
