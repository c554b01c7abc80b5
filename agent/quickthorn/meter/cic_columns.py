"""Rows of CICFlowMeter's features as the columns of a table, and as CSV."""

import re
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from quickthorn.meter.cic_names import CIC_FEATURES
from quickthorn.meter.flow_stat_batch import FlowBatch
from quickthorn.meter.flow_stat_findings import turned
from quickthorn.meter.flow_text import address_column

CIC_HEADER = ",".join(("start", "end", "src_ip", "dest_ip", "src_port", *CIC_FEATURES)).encode() + b"\n"
_FRACTIONAL = {name for name in CIC_FEATURES if re.search(r"(_s|mean|std|variance|ratio|_size)$", name)}


def cic_columns(flows: NDArray[Any], values: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Beside the features there is only what `train` leaves out by itself: times, addresses and the source port."""
    flows = turned(flows.copy())
    return {
        "start": flows["first_ns"].astype("datetime64[ns]"),
        "end": flows["last_ns"].astype("datetime64[ns]"),
        "src_ip": address_column(flows, of_source=True),
        "dest_ip": address_column(flows, of_source=False),
        "src_port": flows["src_port"].astype(np.int64),
    } | {
        name: column.astype(np.float64 if name in _FRACTIONAL else np.int64)
        for name, column in zip(CIC_FEATURES, values.T, strict=True)
    }


def cic_lines(batch: FlowBatch) -> bytes:
    """A JSON array of numbers, times and addresses is a line of CSV, but for its brackets and quotes."""
    columns = cic_columns(batch.flows, batch.values)
    columns |= {name: np.datetime_as_string(columns[name], "us", "UTC") for name in ("start", "end")}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return msgspec.json.Encoder().encode_lines(rows).translate(None, b'[]"')
