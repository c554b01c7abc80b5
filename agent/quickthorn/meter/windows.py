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
from cython.cimports.libc.math import expf
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.records import (
    ARP,
    BY_DST,
    BY_SERVICE,
    BY_SRC,
    ENDED,
    GROUP,
    HELD,
    NONE,
    PROVEN,
    REPLY,
    REPLY_SERVICE,
    SCOPES,
    SYN_OPENED,
    TCP,
    UDP,
    Counts,
    CountsPtr,
    FlowPtr,
    ScopeOrder,
    VotePtr,
    WindowPtr,
    mix,
)
from cython.cimports.quickthorn.meter.services import LOGIN_PORT, REFLECTOR_PORT, SHELL_PORT, WEB_PORT, port_class
from cython.cimports.quickthorn.meter.window_table import WindowTable
from numpy.typing import NDArray

from quickthorn.meter.layouts import WINDOW

BATCH_ROWS = 512
SHORT_S = cython.declare(cython.float, 10)
MEDIUM_S = cython.declare(cython.float, 60)
LONG_S = cython.declare(cython.float, 300)
CROWD_PEERS = cython.declare(cython.float, 256)  # new in one second: past this, only a sample of them is remembered
CROWD_SAMPLE = cython.declare(cython.uint, 16)
BUSY_PACKETS = cython.declare(cython.float, 10)  # in one second, these weigh as much as a new flow
TRACEROUTE_PORT = cython.declare(cython.uint, 33434)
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
                    flow.traits |= HELD
        return 0

    def release(self, flow: FlowPtr) -> cython.int:
        """The flow is no longer an open connection."""
        if not flow.traits & HELD:
            return 0
        self._make_keys(flow)
        scope: cython.int
        for scope in KEY_ORDER:
            index: cython.int = self.table.window_of(self.table.find(scope, self.keys[scope]))
            if index != NONE and flow.held_in >> scope & 1 and self.table.windows[index].levels.held > 0:
                self.table.windows[index].levels.held -= 1
        flow.held_in = 0
        flow.traits &= ~HELD
        return 0

    def close_second(self, tick: cython.uint, time_s: cython.double) -> cython.int:
        """Fold this second into the windows that it touched. The others decay when they are next touched."""
        position: cython.Py_ssize_t
        for position in range(self.touched_count):
            window: WindowPtr = cython.address(self.table.windows[self.touched[position]])
            _fold(window, tick, time_s)
            window.routine = not _worth_scoring(window)
            if not window.routine or (self.every_window and window.scope == BY_SRC):
                _describe(window)
                self.rows[self.row_count] = window[0]
                self.row_count += 1
                if self.row_count == len(self.rows):
                    self.flush()
            _fade_votes(window)
            memset(cython.address(window.levels.now), 0, cython.sizeof(Counts))
            window.touched = False
        self.touched_count = 0
        return 0

    def _make_keys(self, flow: FlowPtr) -> cython.int:
        src: cython.ulonglong = mix(mix(self.key, flow.src_hi), flow.src_lo)
        dst: cython.ulonglong = mix(mix(~self.key, flow.dst_hi), flow.dst_lo)
        service: cython.ulonglong = _service(flow)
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
        return mix(self.key, self.sampler) % CROWD_SAMPLE != 0 and self.table.find(BY_SRC, self.keys[BY_SRC]) == NONE

    def _credit_refusals(self, flow: FlowPtr, errors: cython.float) -> cython.int:
        """An ICMP error refuses something that went the other way between the same two hosts."""
        src: cython.ulonglong = mix(mix(self.key, flow.dst_hi), flow.dst_lo)
        dst: cython.ulonglong = mix(mix(~self.key, flow.src_hi), flow.src_lo)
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
        now: CountsPtr = cython.address(window.levels.now)
        _accumulate(now, 1, counts)
        scope: cython.int = window.scope
        if scope & (BY_SRC | BY_DST) != BY_SRC | BY_DST and novel >> (scope | BY_SRC | BY_DST) & 1:
            peer: cython.ulonglong = flow.dst_hi ^ flow.dst_lo if scope & BY_SRC else flow.src_hi ^ flow.src_lo
            now.peers += 1
            now.neighbours += (peer ^ window.last_peer) >> 8 == 0
            now.residents += flow.src_mac != window.last_peer_mac and window.last_peer_mac != 0
            window.last_peer, window.last_peer_mac = peer, flow.src_mac
        if not scope & BY_SERVICE:
            now.ports += novel >> (scope | BY_SERVICE) & 1
        if counts.ended:
            now.lookalikes += _alike(flow.sent_payload, window.last_sent) and _alike(
                flow.back_payload, window.last_back
            )
            window.last_sent, window.last_back = flow.sent_payload, flow.back_payload
        weight: cython.float = counts.flows + max(counts.loose_packets, counts.echoes) + counts.requests / 4
        if weight > 0 or not window.votes:
            _cast_votes(window, flow, max(weight, 0.01))
        return 0


@cython.cfunc
@cython.inline
def _service(flow: FlowPtr) -> cython.uint:
    port: cython.uint = flow.src_port | REPLY_SERVICE if flow.traits & REPLY else flow.dst_port
    if flow.proto == UDP and TRACEROUTE_PORT < port < TRACEROUTE_PORT + 256:  # it takes the next port for each probe
        port = TRACEROUTE_PORT
    service: cython.uint = flow.proto << 16 | port
    return service


@cython.cfunc
@cython.inline
def _alike(size: cython.longlong, other: cython.longlong) -> cython.bint:
    return size > 0 and abs(size - other) <= 16 + size // 16 if size or other else False


@cython.cfunc
@cython.inline
def _accumulate(total: CountsPtr, kept: cython.float, added: CountsPtr) -> cython.int:
    """total = total * kept + added, for every count."""
    totals: cython.p_float = cython.cast(cython.p_float, total)
    values: cython.p_float = cython.cast(cython.p_float, added)
    index: cython.size_t
    for index in range(cython.sizeof(Counts) // cython.sizeof(cython.float)):
        totals[index] = totals[index] * kept + values[index]
    return 0


@cython.cfunc
@cython.inline
def _settle(total: CountsPtr) -> cython.int:
    """Take-backs can overshoot a count that has decayed; and denormal floats are slow."""
    totals: cython.p_float = cython.cast(cython.p_float, total)
    least: cython.float = 1e-3
    index: cython.size_t
    for index in range(cython.sizeof(Counts) // cython.sizeof(cython.float)):
        totals[index] = totals[index] if totals[index] > least else 0
    return 0


@cython.cfunc
@cython.inline
def _fold(window: WindowPtr, tick: cython.uint, time_s: cython.double) -> cython.int:
    elapsed_s: cython.float = min(tick - window.tick, 10_000)
    now: CountsPtr = cython.address(window.levels.now)
    if elapsed_s > MEDIUM_S or _pressure(now) > 4 * _pressure(cython.address(window.levels.short_term)):
        window.started_s = max(time_s - 1, window.started_s if elapsed_s == 0 else 0)
    _accumulate(cython.address(window.levels.short_term), expf(-min(elapsed_s / SHORT_S, 40)), now)
    _accumulate(cython.address(window.levels.medium_term), expf(-min(elapsed_s / MEDIUM_S, 40)), now)
    _accumulate(cython.address(window.levels.long_term), expf(-elapsed_s / LONG_S), now)
    _settle(now)
    _settle(cython.address(window.levels.short_term))
    _settle(cython.address(window.levels.medium_term))
    _settle(cython.address(window.levels.long_term))
    window.tick, window.time_s = tick, time_s
    window.weight = _pressure(cython.address(window.levels.long_term)) + window.levels.held
    return 0


@cython.cfunc
@cython.inline
def _pressure(counts: CountsPtr) -> cython.float:
    pressure: cython.float = counts.flows + (counts.loose_packets + counts.echoes + counts.requests) / BUSY_PACKETS
    return pressure


@cython.cfunc
def _worth_scoring(window: WindowPtr) -> cython.bint:
    """Whether this second added enough, of the sort that this scope is for, to be part of any attack.

    These floors are far below the model's own. They spare it the normal bulk, and let an incident end when the
    attack does and not when the windows have forgotten it.
    """
    now: CountsPtr = cython.address(window.levels.now)
    recent: CountsPtr = cython.address(window.levels.short_term)
    long_term: CountsPtr = cython.address(window.levels.long_term)
    worth: cython.bint = now.loose_packets >= 20 or now.echoes >= 20
    if window.scope == BY_SRC | BY_DST | BY_SERVICE:
        worth |= now.flows + now.ended > 0 and long_term.flows >= 4
        worth |= now.requests + now.pushes >= 50 or window.levels.held >= 20
    elif window.scope == BY_SRC | BY_DST:
        worth |= now.ports > 0 and now.unproven > 0 and long_term.ports >= 8 and long_term.unproven >= 8
    elif window.scope == BY_SRC | BY_SERVICE:
        worth |= now.peers > 0 and now.unproven > 0 and long_term.peers >= 8 and long_term.unproven >= 8
    elif window.scope == BY_DST | BY_SERVICE:
        worth |= now.flows > 0 and recent.flows >= 20 and long_term.peers >= 2
        worth |= long_term.peers >= 2 and (now.requests + now.pushes >= 200 or window.levels.held >= 50)
    else:
        worth |= now.unproven >= 3 and recent.unproven >= 30
    return worth


@cython.cfunc
def _describe(window: WindowPtr) -> cython.int:
    """Fill the levels that say what the window is about."""
    proto: cython.int = window.service.lo >> 16 & 0xFF
    known: cython.bint = proto in (TCP, UDP) and window.service.lead > window.votes / 2
    classes: cython.int = port_class(window.service.lo & 0xFFFF) if known else 0
    window.levels.one_source = (window.scope & BY_SRC) != 0
    window.levels.one_target = (window.scope & BY_DST) != 0
    window.levels.one_service = (window.scope & BY_SERVICE) != 0
    window.levels.arp = proto == ARP and window.service.lead > window.votes / 2
    window.levels.login_port = (classes & LOGIN_PORT != 0) + (classes & SHELL_PORT != 0) if proto == TCP else 0
    window.levels.web_port = classes & WEB_PORT != 0
    window.levels.reflector_port = classes & REFLECTOR_PORT != 0 and proto == UDP
    window.levels.one = 1
    return 0


@cython.cfunc
@cython.inline
def _cast_votes(window: WindowPtr, flow: FlowPtr, weight: cython.float) -> cython.int:
    window.votes += weight
    _vote(cython.address(window.src), flow.src_hi, flow.src_lo, flow.src_mac, weight)
    _vote(cython.address(window.dst), flow.dst_hi, flow.dst_lo, flow.dst_mac, weight)
    _vote(cython.address(window.sender), 0, flow.src_mac, 0, weight)
    _vote(cython.address(window.service), 0, _service(flow), flow.src_port << 16 | flow.dst_port, weight)
    _vote(cython.address(window.proto), 0, flow.proto, 0, weight)
    return 0


@cython.cfunc
@cython.inline
def _vote(
    vote: VotePtr, hi: cython.ulonglong, lo: cython.ulonglong, detail: cython.ulonglong, weight: cython.float
) -> cython.int:
    if vote.lo == lo and vote.hi == hi:
        vote.lead += weight
        vote.detail = detail
    elif vote.lead > weight:
        vote.lead -= weight
    else:
        vote.hi, vote.lo, vote.detail, vote.lead = hi, lo, detail, weight - vote.lead
    return 0


@cython.cfunc
@cython.inline
def _fade_votes(window: WindowPtr) -> cython.int:
    kept: cython.float = 0.8 if window.votes > 1 else 1
    window.votes *= kept
    window.src.lead *= kept
    window.dst.lead *= kept
    window.sender.lead *= kept
    window.service.lead *= kept
    window.proto.lead *= kept
    return 0
