"""One run of the benchmark over some bundles."""

import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from quickthorn.bench import workload
from quickthorn.bench.device import describe_device, heat_events
from quickthorn.bench.measure import measure_agent, measure_models
from quickthorn.bench.results import BundleResult, Result, read_results
from quickthorn.bench.user_rows import read_rows
from quickthorn.errors import InputError, QuickthornError
from quickthorn.features import missing_features
from quickthorn.model.bundle import Bundle
from quickthorn.model.describe import agent_verdict
from quickthorn.model.manifest import Entry
from quickthorn.shipped import bundle_path
from quickthorn.text import printable

T = TypeVar("T")


def gather_results(names: list[str], saved: list[str], data: Path | None, capture: Path | None) -> list[Result]:
    """Saved results, then a new run. An option takes one word, so the rest of `--compare A B` arrives in `names`."""
    more_saved = [name for name in names if saved and bundle_path(name).suffix != ".qtm"]
    bundles = [name for name in names if name not in more_saved]
    results = [result for name in saved + more_saved for result in read_results(Path(name))]
    if bundles or data or capture or not saved:
        results.append(run_benchmark(bundles or ["default"], data, capture))
    return results


def run_benchmark(bundles: list[str], data: Path | None = None, capture: Path | None = None) -> Result:
    entries = [_entries(bundle) for bundle in bundles]
    if capture and not capture.is_file():
        raise InputError(f"{capture} is not a file: the capture is read several times over")
    heat_before = heat_events()
    with tempfile.TemporaryDirectory(prefix="quickthorn-") as folder:
        captures = cache(lambda: {capture.name: capture} if capture else workload.synthetic_captures(Path(folder)))
        results = [_measure(*pair, data, captures) for pair in zip(bundles, entries, strict=True)]
        device = describe_device(heat_before)
    return Result(
        quickthorn=version("quickthorn"),
        workload=workload.VERSION,
        data=data.name if data else None,
        capture=capture.name if capture else None,
        device=device,
        bundles=results,
    )


def _entries(name: str) -> tuple[Entry, ...]:
    with Bundle(name) as bundle:
        return bundle.manifest.models


def _measure(
    bundle: str, entries: tuple[Entry, ...], data: Path | None, captures: Callable[[], dict[str, Path]]
) -> BundleResult:
    if sys.stderr.isatty():
        print(printable(f"Timing {bundle} ..."), file=sys.stderr)
    specs = [entry.spec for entry in entries]
    rows = [read_rows(data, spec) if data else workload.synthetic_rows(len(spec.features)) for spec in specs]
    load_ms, memory_bytes, models = _in_fresh_process(measure_models, bundle, entries, rows)
    skipped = next((agent_verdict(spec, most=3) for spec in specs if missing_features(spec)), None)
    if not skipped and any(spec.input == "request" for spec in specs):
        skipped = "reads access logs with it, not packets"
    agent, peak_bytes = ([], None) if skipped else _in_fresh_process(measure_agent, bundle, captures())
    return BundleResult(
        bundle=Path(bundle).name,
        load_ms=load_ms,
        memory_bytes=memory_bytes,
        models=models,
        agent=agent,
        agent_peak_rss_bytes=peak_bytes,
        agent_skipped=skipped and f"the agent {skipped}",
    )


def _in_fresh_process(measure: Callable[..., T], bundle: str, *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        try:
            return process.submit(measure, bundle, *arguments).result()
        except BrokenExecutor:
            raise QuickthornError(f"the process that timed {bundle} crashed or ran out of memory") from None
