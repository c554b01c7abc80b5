"""A capture's two-way flows, as columns or as CSV."""

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.meter.cic_columns import CIC_HEADER, cic_columns, cic_lines
from quickthorn.meter.cic_names import CIC_FEATURES
from quickthorn.meter.flow_records import FlowRecords
from quickthorn.meter.flow_stat_batch import FlowBatch
from quickthorn.meter.flow_stat_tap import FlowStatistics
from quickthorn.meter.flow_text import CSV_HEADER, address_column, csv_lines
from quickthorn.meter.layouts import FLOW
from quickthorn.meter.meter import Meter
from quickthorn.meter.pipeline import Pipeline
from quickthorn.meter.tap import Tap
from quickthorn.service.progress import Progress
from quickthorn.site import Site
from quickthorn.sources.capture import Capture


def read_flows(path: str | os.PathLike[str], *, cic: bool = False) -> dict[str, NDArray[Any]]:
    """The flows of a pcap or pcapng file in order of their start, as columns that `pandas.DataFrame` accepts.

    With `cic`, the flows and the columns are CICFlowMeter's.
    """
    if cic:
        return _read_cic_flows(path)
    parts = [np.empty(0, FLOW)]
    with Capture(path) as capture:
        _meter_flows(capture, lambda flows: parts.append(flows.copy()))
    flows = np.concatenate(parts, dtype=FLOW)
    flows = flows.take(np.argsort(flows["first_ns"], kind="stable"))

    def column(*fields: str) -> NDArray[np.int64]:
        """Signed and wide, so that sums and differences of columns cannot wrap."""
        return sum((flows[field].astype(np.int64) for field in fields[1:]), flows[fields[0]].astype(np.int64))

    return {
        "start": column("first_ns").view("datetime64[ns]"),
        "end": column("last_ns").view("datetime64[ns]"),
        "src_ip": address_column(flows, of_source=True),
        "dest_ip": address_column(flows, of_source=False),
        "src_port": column("src_port"),
        "dest_port": column("dst_port"),
        "proto": column("proto"),
        "packets": column("sent_packets", "back_packets"),
        "bytes": column("sent_bytes", "back_bytes"),
        "src_packets": column("sent_packets"),
        "src_bytes": column("sent_bytes"),
        "dest_packets": column("back_packets"),
        "dest_bytes": column("back_bytes"),
        "src_tcp_flags": column("sent_flags"),
        "dest_tcp_flags": column("back_flags"),
    }


def export_flows(path: str, output: Path | None, *, cic: bool = False) -> None:
    """Write each flow as it ends, in bounded memory, to a CSV file or to standard output."""
    with Capture(path) as capture:
        if output and output.exists() and path != "-" and output.samefile(path):
            raise InputError(f"{output} is the capture itself: name another file to write")
        with output.open("wb") if output else nullcontext(sys.stdout.buffer) as file, Progress([capture]) as progress:
            file.write(CIC_HEADER if cic else CSV_HEADER)
            if cic:
                _meter_cic_flows(capture, lambda batch: file.write(cic_lines(batch)), progress.update)
            else:
                _meter_flows(capture, lambda flows: file.write(csv_lines(flows)), progress.update)


def _read_cic_flows(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    parts: list[tuple[NDArray[Any], NDArray[Any]]] = [(np.empty(0, FLOW), np.empty((0, len(CIC_FEATURES))))]
    with Capture(path) as capture:
        _meter_cic_flows(capture, lambda batch: parts.append((batch.flows.copy(), batch.values.copy())))
    flows = np.concatenate([flows for flows, _ in parts], dtype=FLOW)
    values = np.concatenate([values for _, values in parts])
    parts.clear()
    order = np.argsort(flows["first_ns"], kind="stable")
    return {name: column[order] for name, column in cic_columns(flows, values).items()}


def _meter_flows(
    capture: Capture, on_flows: Callable[[NDArray[Any]], object], on_progress: Callable[[], None] = lambda: None
) -> None:
    records = FlowRecords(on_flows)
    _run(capture, lambda meter: records, on_progress)
    records.drain()


def _meter_cic_flows(
    capture: Capture, on_batch: Callable[[FlowBatch], object], on_progress: Callable[[], None] = lambda: None
) -> None:
    _run(capture, lambda meter: FlowStatistics(CIC_FEATURES, meter, on_batch, early=False), on_progress)


def _run(capture: Capture, make_tap: Callable[[Meter], Tap], on_progress: Callable[[], None]) -> None:
    pipeline = Pipeline(lambda batch: None)
    pipeline.configure({}, Site(), [make_tap(pipeline.meter)])
    for packets in capture:
        pipeline.feed(packets)
        on_progress()
    pipeline.finish()
