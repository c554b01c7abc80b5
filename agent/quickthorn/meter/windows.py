# cython: boundscheck=True, initializedcheck=False
"""Host windows: what each host did across flows, in the last second and with 10, 60 and 300 s of memory.

A host has a window as a source and one as a target, and narrower ones for each peer and service that it keeps
returning to. An attack fills some narrow window on its own, so a device's normal work can neither hide nor mimic it.

    scope                          what fills it
    BY_SRC                         sweeps over many ports, floods at many targets
    BY_DST                         floods from many sources
    BY_SRC | BY_DST                port scans, floods at many ports
    BY_SRC | BY_SERVICE            sweeps of one port
    BY_DST | BY_SERVICE            reflection, floods and guessing from many sources
    BY_SRC | BY_DST | BY_SERVICE   password guessing, slow attacks, floods from one source
"""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import (
    ARP,
    BUSY_PACKETS,
    BY_DST,
    BY_SERVICE,
    BY_SRC,
    ENDED,
    GROUP,
    NONE,
    PROVEN,
    SCOPES,
    SYN_OPENED,
    CountsPtr,
    FlowPtr,
    ScopeOrder,
    WindowPtr,
    mix,
)
from cython.cimports.quickthorn.meter.window import begin_second, describe, fold, service_of, take_in, worth_scoring
from cython.cimports.quickthorn.meter.window_table import WindowTable
from numpy.typing import NDArray

from quickthorn.meter.layouts import WINDOW

BATCH_ROWS = 512
CROWD_PEERS = cython.declare(cython.float, 256)  # new in one second: past this, only a sample of them is remembered
CROWD_SAMPLE = cython.declare(cython.uint, 16)
KEY_ORDER = cython.declare(ScopeOrder, [2, 6, 1, 5, 3, 7])  # every scope, the target's first


class HostWindows:
    """`on_rows` is given copies of the windows that are worth scoring, in time order, valid until it returns."""

    def __init__(self, per_scope: int, key: int, on_rows: Callable[[NDArray[Any]], None]) -> None:
        self.table = WindowTable(per_scope)
        self.touched = np.zeros(SCOPES * per_scope, np.int32)
        self.row_array = np.zeros(BATCH_ROWS, WINDOW)
        self.rows = self.row_array
        self.on_rows = on_rows
        self.key = key
        self.keys = [0, 0, 0, 0, 0, 0, 0, 0]
        self.found = [0, 0, 0, 0, 0, 0, 0, 0]
        self.touched_count = self.row_count = self.sampler = 0
        self.every_window = False

    def flush(self) -> None:
        if self.row_count:
            rows, self.row_count = self.row_array[: self.row_count], 0
            self.on_rows(rows)

    def add(self, flow: FlowPtr, counts: CountsPtr, tick: cython.uint) -> cython.int:
        """Add what a flow has done lately to each of its windows."""
        busy: cython.float = counts.loose_packets + counts.echoes + counts.requests + counts.pushes
        weight: cython.int = cython.cast(cython.int, min(max(counts.flows + busy / BUSY_PACKETS, 0), 1000))
        self._make_keys(flow)
        novel: cython.int = self._find_windows(flow, tick, weight)
        if self.every_window and flow.traits & PROVEN and self.found[BY_SRC] == NONE:
            self.table.sight(BY_SRC, self.keys[BY_SRC], tick, 1, True)  # one connection is enough to have a normal
        if not counts.flows or flow.traits & GROUP:
            novel = 0
        if counts.icmp_errors:
            self._credit_refusals(flow, counts.icmp_errors)
        holds: cython.bint = flow.traits & (SYN_OPENED | PROVEN | ENDED) == SYN_OPENED | PROVEN
        if not holds:
            self.release(flow)
        scope: cython.int
        for scope in KEY_ORDER:
            if self.found[scope] != NONE:
                self._add_to(self.found[scope], flow, counts, novel)
                if holds and not flow.held_in >> scope & 1:
                    self.table.windows[self.found[scope]].levels.held += 1
                    flow.held_in |= 1 << scope
        return 0

    def release(self, flow: FlowPtr) -> cython.int:
        """The flow is no longer an open connection."""
        if not flow.held_in:
            return 0
        self._make_keys(flow)
        scope: cython.int
        for scope in KEY_ORDER:
            index: cython.int = self.table.window_of(self.table.find(scope, self.keys[scope]))
            if index != NONE and flow.held_in >> scope & 1 and self.table.windows[index].levels.held > 0:
                self.table.windows[index].levels.held -= 1
        flow.held_in = 0
        return 0

    def close_second(self, tick: cython.uint, time_s: cython.double) -> cython.int:
        """Fold this second into the windows that it touched. The others decay when they are next touched."""
        position: cython.Py_ssize_t
        for position in range(self.touched_count):
            window: WindowPtr = cython.address(self.table.windows[self.touched[position]])
            fold(window, tick, time_s)
            window.routine = not worth_scoring(window)
            if not window.routine or (self.every_window and window.scope == BY_SRC):
                describe(window)
                self.rows[self.row_count] = window[0]
                self.row_count += 1
                if self.row_count == len(self.rows):
                    self.flush()
            begin_second(window)
        self.touched_count = 0
        return 0

    def _source_key(self, hi: cython.ulonglong, lo: cython.ulonglong) -> cython.ulonglong:
        return cython.cast(cython.ulonglong, mix(mix(self.key, hi), lo))

    def _target_key(self, hi: cython.ulonglong, lo: cython.ulonglong) -> cython.ulonglong:
        return cython.cast(cython.ulonglong, mix(mix(~self.key, hi), lo))

    def _make_keys(self, flow: FlowPtr) -> cython.int:
        src: cython.ulonglong = self._source_key(flow.src_hi, flow.src_lo)
        dst: cython.ulonglong = self._target_key(flow.dst_hi, flow.dst_lo)
        service: cython.ulonglong = service_of(flow)
        self.keys[BY_SRC], self.keys[BY_DST], self.keys[BY_SRC | BY_DST] = src, dst, src + dst
        self.keys[BY_SRC | BY_SERVICE] = mix(src, service)
        self.keys[BY_DST | BY_SERVICE] = mix(dst, service)
        self.keys[BY_SRC | BY_DST | BY_SERVICE] = mix(src + dst, service)
        return 0

    def _find_windows(self, flow: FlowPtr, tick: cython.uint, weight: cython.int) -> cython.int:
        """Fill `found` for the present keys. Returns a bit for each scope in which the key is new."""
        novel: cython.int = 0
        # Nobody is the target of a multicast, and ARP says something only about the host that asks.
        skipped: cython.int = BY_DST | BY_SERVICE if flow.traits & GROUP else BY_DST if flow.proto == ARP else 0
        scope: cython.int
        for scope in KEY_ORDER:
            if scope == BY_SRC and weight <= 1 and not flow.traits & PROVEN and self._lost_in_crowd():
                skipped = BY_SRC
            if scope & skipped:
                self.found[scope] = NONE
                if flow.proto == ARP and scope & BY_SRC:  # a sighting alone, to tell new targets from known ones
                    self.table.sight(scope, self.keys[scope], tick, 1, False)
                novel |= (self.table.novel if flow.proto == ARP else True) << scope
            else:
                self.found[scope] = self.table.sight(scope, self.keys[scope], tick, weight, True)
                novel |= self.table.novel << scope
        return novel

    def _lost_in_crowd(self) -> cython.bint:
        """Whether to forget an unknown source of a flooded target, so that the flood does not erase all the others."""
        target: cython.int = self.found[BY_DST]
        if target == NONE or self.table.windows[target].levels.now.peers < CROWD_PEERS:
            return False
        self.sampler += 1
        return cython.cast(
            cython.bint,
            mix(self.key, self.sampler) % CROWD_SAMPLE != 0 and self.table.find(BY_SRC, self.keys[BY_SRC]) == NONE,
        )

    def _credit_refusals(self, flow: FlowPtr, errors: cython.float) -> cython.int:
        """An ICMP error refuses something that went the other way between the same two hosts."""
        src: cython.ulonglong = self._source_key(flow.dst_hi, flow.dst_lo)
        dst: cython.ulonglong = self._target_key(flow.src_hi, flow.src_lo)
        index: cython.int = self.table.window_of(self.table.find(BY_SRC | BY_DST, src + dst))
        if index != NONE:
            self.table.windows[index].levels.now.refused += errors
        return 0

    def _add_to(self, index: cython.int, flow: FlowPtr, counts: CountsPtr, novel: cython.int) -> cython.int:
        window: WindowPtr = cython.address(self.table.windows[index])
        if not window.touched:
            window.touched = True
            self.touched[self.touched_count] = index
            self.touched_count += 1
        return take_in(window, flow, counts, novel)
