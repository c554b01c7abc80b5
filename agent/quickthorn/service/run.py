"""One run of the agent, from its options to its summary."""

import logging
import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec

from quickthorn.config.schema import load_config
from quickthorn.cost.meter import peak_rss_bytes
from quickthorn.errors import QuickthornError
from quickthorn.service.agent import Agent
from quickthorn.service.options import Options
from quickthorn.service.parts import Telemetry
from quickthorn.service.replay import ReplayLoop
from quickthorn.text import counted

log = logging.getLogger(__name__)


def run_agent(options: Options) -> None:
    early_signals: list[int] = []
    for number in (signal.SIGHUP, signal.SIGTERM) if options.live else ():
        signal.signal(number, lambda number, _: early_signals.append(number))
    config = load_config(options.config, options.mqtt)
    # The outer one ends last, so that a summary on standard output follows every alert.
    with ExitStack() as last, ExitStack() as cleanup:
        agent = Agent(options, config, cleanup)
        cut_short = _watch(agent, early_signals)
        agent.emit(agent.engine.finish())
        try:
            if agent.publisher:
                agent.publisher.finish()
        finally:
            if options.summary:
                last.callback(_write_summary, options.summary, agent.telemetry(whole_run=True))
        closing_words = _closing_words(agent)
    if cut_short:
        raise QuickthornError(f"stopped before the end, after {closing_words}")
    log.info("%s", closing_words)


def _watch(agent: Agent, early_signals: list[int]) -> bool:
    """Run the loop, and say whether a signal kept it from the end of a file. A pipe has no other end."""
    if agent.live:
        from quickthorn.service.live import LiveLoop

        LiveLoop(agent).run(early_signals)
        return False
    replay = ReplayLoop(agent)
    replay.run()
    return replay.stopped and agent.options.capture != "-"


def _write_summary(path: Path, fields: Telemetry) -> None:
    """Our own output, as /dev/stdout is, gets one more line. To open it again would empty a file that it goes to."""
    summary = msgspec.json.encode(fields)
    for stream in (sys.stdout, sys.stderr):
        if path.exists() and os.path.samestat(path.stat(), os.fstat(stream.fileno())):
            stream.buffer.write(summary + b"\n")
            stream.flush()
            return
    path.write_bytes(msgspec.json.format(summary) + b"\n")


def _closing_words(agent: Agent) -> str:
    counts, stats = agent.counts(), agent.engine.stats()
    del counts["ip_packets"]
    totals = {**counts, "flows": stats.flows}
    parts = [f"{count:,} {name.replace('_', ' ')}" for name, count in totals.items() if count]
    parts.append(counted(stats.incidents, "incident"))
    return f"{', '.join(parts)}; {time.process_time():.2f} s of CPU, {peak_rss_bytes() / 1e6:.0f} MB at most"
