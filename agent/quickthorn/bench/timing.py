"""Times a scoring function as its callers meet it: from Python, on one thread, on rows that keep changing."""

import gc
import time
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np

from quickthorn.bench.results import BatchTiming
from quickthorn.model.preprocessing import Rows

MAX_DISTINCT_BATCHES = 16_384
MAX_TIMED_CALLS = 50_000
FEWEST_CALLS = 3


def time_batches(predict: Callable[[Rows], object], rows: Rows, batch_size: int, budget_s: float = 0.1) -> BatchTiming:
    """Latency is by the clock, and rows/s by CPU time. Each takes about `budget_s`."""
    if len(rows) < batch_size:
        rows = np.resize(rows, (batch_size, rows.shape[1]))
    starts = range(0, len(rows) - batch_size + 1, batch_size)[:MAX_DISTINCT_BATCHES]
    batches = cycle([rows[start : start + batch_size] for start in starts])
    predict(next(batches))

    collecting = gc.isenabled()
    gc.disable()
    try:
        latencies_ns: list[int] = []
        clock = time.perf_counter_ns
        deadline_ns = clock() + budget_s * 1e9
        for batch in islice(batches, MAX_TIMED_CALLS):
            before_ns = clock()
            predict(batch)
            after_ns = clock()
            latencies_ns.append(after_ns - before_ns)
            if after_ns > deadline_ns and len(latencies_ns) >= FEWEST_CALLS:
                break
        median_ns, p99_ns = np.percentile(latencies_ns, [50, 99]).tolist()

        calls = max(FEWEST_CALLS, int(budget_s * 1e9 / max(median_ns, 100)))
        before_s = time.process_time()
        for batch in islice(batches, calls):
            predict(batch)
        cpu_s = time.process_time() - before_s
    finally:
        if collecting:
            gc.enable()
    return BatchTiming(
        batch_size=batch_size,
        median_us=round(median_ns / 1e3, 3),
        p99_us=round(p99_ns / 1e3, 3),
        rows_per_s=round(calls * batch_size / cpu_s, 1),
    )
