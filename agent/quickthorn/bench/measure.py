"""The measurements. Each is meant for a fresh process, so that one bundle's memory is not put down to the next."""

import gc
import time
from pathlib import Path
from statistics import median

import psutil

from quickthorn.bench.results import AgentResult, ModelResult
from quickthorn.bench.timing import time_batches
from quickthorn.bench.workload import BATCH_SIZES
from quickthorn.cost.meter import peak_rss_bytes
from quickthorn.errors import InputError
from quickthorn.model import Model, load_models
from quickthorn.model.library import host_target
from quickthorn.model.manifest import Entry
from quickthorn.model.preprocessing import Rows

AGENT_BUDGET_S = 0.5


def measure_models(bundle: str, entries: tuple[Entry, ...], rows: list[Rows]) -> tuple[float, int, list[ModelResult]]:
    """The time to load in milliseconds, the memory that the models hold, and their timings."""
    process = psutil.Process()
    before_bytes, before_s = process.memory_info().rss, time.perf_counter()
    models = load_models(bundle)
    load_ms = 1e3 * (time.perf_counter() - before_s)
    for model, own_rows in zip(models, rows, strict=True):
        model.predict(own_rows[: max(BATCH_SIZES)])
    memory_bytes = max(0, process.memory_info().rss - before_bytes)
    results = [
        ModelResult(
            label=model.label,
            description=entry.description,
            kernel=model.library.kernel,
            library_bytes=entry.libraries[host_target()].size_bytes,
            batches=[time_batches(model.predict, own_rows, size) for size in BATCH_SIZES],
        )
        for model, entry, own_rows in zip(models, entries, rows, strict=True)
    ]
    return round(load_ms, 2), memory_bytes, results


def measure_agent(bundle: str, captures: dict[str, Path]) -> tuple[list[AgentResult], int]:
    """The rate from file to alerts for each capture, with start-up left out, and the process's peak memory."""
    models = load_models(bundle)
    results = []
    for traffic, path in captures.items():
        costs_s: list[float] = []
        deadline_s = time.process_time() + AGENT_BUDGET_S
        while time.process_time() < deadline_s:
            packets, cpu_s = _replay(models, path)
            costs_s.append(cpu_s)
            gc.collect()  # Or the tables of past replays would count towards the peak.
        if not packets:
            raise InputError(f"{path} holds no packets")
        results.append(
            AgentResult(traffic=traffic, packets=packets, packets_per_cpu_s=round(packets / median(costs_s)))
        )
    return results, peak_rss_bytes()


def _replay(models: list[Model], path: Path) -> tuple[int, float]:
    from quickthorn.engine import Engine
    from quickthorn.sources.capture import Capture

    engine = Engine(models)
    before_s = time.process_time()
    with Capture(path) as capture:
        for packets in capture:
            engine.feed(packets)
        engine.finish()
        return capture.counts.frames, time.process_time() - before_s
