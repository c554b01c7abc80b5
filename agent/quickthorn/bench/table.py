"""Results for people: one column for each bundle on each device."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from quickthorn.bench.results import BundleResult, ModelResult, Result
from quickthorn.text import printable, size_text

UNKNOWN = "not reported"
PIPE_WIDTH = 400

Cells = dict[tuple[str, str], str]
"""One column, by section and row."""


def print_results(results: list[Result]) -> None:
    runs = [(result, bundle) for result in results for bundle in result.bundles]
    columns = [_cells(result, bundle) for result, bundle in runs]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(no_wrap=True)
    for _, bundle in runs:
        table.add_column(_inert(bundle.bundle), justify="right", overflow="fold")
    rows = list(dict.fromkeys(key for cells in columns for key in cells))
    sections = sorted(dict.fromkeys(section for section, _ in rows), key=lambda section: section == "Whole agent")
    for section in sections:
        if table.row_count:
            table.add_row()
        table.add_row(Text(section, style="bold"))
        for key in (key for key in rows if key[0] == section):
            table.add_row(_inert(f"  {key[1]}"), *(_inert(cells.get(key, "")) for cells in columns))
    console = Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)
    console.print(table)
    for note in _notes(results):
        console.print(_inert(note))


def _inert(text: str) -> Text:
    return Text(printable(text))


def _cells(result: Result, bundle: BundleResult) -> Cells:
    device = result.device
    synthetic = f"synthetic, version {result.workload}"
    sections = {
        "Device": {
            "name": device.name,
            "CPU": device.cpu,
            "cores": f"{device.cores} x {device.target}",
            "frequency": f"{device.frequency_mhz:,.0f} MHz" if device.frequency_mhz else UNKNOWN,
            "temperature": UNKNOWN if device.temperature_c is None else f"{device.temperature_c:.0f} C",
            "throttling": UNKNOWN if device.throttling is None else ", ".join(device.throttling) or "none",
            "Quickthorn": result.quickthorn,
        },
        "Bundle": {
            "load time": f"{bundle.load_ms:,.1f} ms",
            "memory": size_text(bundle.memory_bytes),
            "rows": result.data or synthetic,
        },
        **{f"Model {n}" if n > 1 else "Model": _model_cells(model) for n, model in enumerate(bundle.models, 1)},
    }
    if bundle.agent:
        sections["Whole agent"] = {
            "traffic": result.capture or synthetic,
            **{f"packets/CPU-s, {agent.traffic}": _count(agent.packets_per_cpu_s) for agent in bundle.agent},
            "peak memory": size_text(bundle.agent_peak_rss_bytes or 0),
        }
    return {(section, row): text for section, rows in sections.items() for row, text in rows.items()}


def _model_cells(model: ModelResult) -> dict[str, str]:
    return {
        "name": model.label,
        "kernel": model.kernel,
        "library": size_text(model.library_bytes),
        **{f"rows/s, batch {batch.batch_size}": _count(batch.rows_per_s) for batch in model.batches},
        **{
            f"median / p99 us, batch {batch.batch_size}": f"{_short(batch.median_us)} / {_short(batch.p99_us)}"
            for batch in model.batches
        },
    }


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _count(value: float) -> str:
    return f"{_short(value / 1e6)} M" if value >= 1e6 else f"{_short(value / 1e3)} k" if value >= 1e3 else _short(value)


def _notes(results: list[Result]) -> list[str]:
    notes = [
        f"{bundle.bundle} has no whole-agent figure: {bundle.agent_skipped}."
        for result in results
        for bundle in result.bundles
        if bundle.agent_skipped
    ]
    if len({(result.workload, result.data, result.capture) for result in results}) > 1:
        notes.append("These runs had different rows or traffic, so their figures are not comparable.")
    return ["", *dict.fromkeys(notes)] if notes else []
