# cython: boundscheck=True, initializedcheck=False
"""Collects the flows that the meter exports, each with its initiator as `src`."""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import ARP, FLIPPED, FlowArray, FlowPtr
from cython.cimports.quickthorn.meter.tap import Tap
from numpy.typing import NDArray

from quickthorn.meter.layouts import FLOW

BATCH_FLOWS = 4096


@cython.final
@cython.cclass
class FlowRecords(Tap):
    """`on_flows` is given full arrays of IP flows, valid until it returns; `drain` gives it the rest."""

    array: Any
    records: FlowArray
    count: cython.Py_ssize_t
    on_flows: Any

    def __init__(self, on_flows: Callable[[NDArray[Any]], object]) -> None:
        self.array = np.zeros(BATCH_FLOWS, FLOW)
        self.records = self.array
        self.count = 0
        self.on_flows = on_flows

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def export(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        if flow.proto != ARP:
            self.records[self.count] = flow[0]
            if flow.traits & FLIPPED:
                _turn_round(cython.address(self.records[self.count]))
            self.count += 1
            if self.count == len(self.records):
                self.drain()
        return 0

    def drain(self) -> None:
        flows, self.count = self.array[: self.count], 0
        self.on_flows(flows)


@cython.cfunc
def _turn_round(flow: FlowPtr) -> cython.int:
    flow.src_hi, flow.dst_hi = flow.dst_hi, flow.src_hi
    flow.src_lo, flow.dst_lo = flow.dst_lo, flow.src_lo
    flow.src_mac, flow.dst_mac = flow.dst_mac, flow.src_mac
    flow.src_port, flow.dst_port = flow.dst_port, flow.src_port
    flow.sent_packets, flow.back_packets = flow.back_packets, flow.sent_packets
    flow.sent_bytes, flow.back_bytes = flow.back_bytes, flow.sent_bytes
    flow.sent_flags, flow.back_flags = flow.back_flags, flow.sent_flags
    return 0
