# cython: boundscheck=True, initializedcheck=False
"""The arithmetic of one host window: adding a flow's counts, decay, votes, and whether it is worth scoring."""

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.records import (
    ARP,
    BUSY_PACKETS,
    BY_DST,
    BY_SERVICE,
    BY_SRC,
    REPLY,
    REPLY_SERVICE,
    TCP,
    UDP,
    Counts,
    CountsPtr,
    FloatMatrix,
    FlowPtr,
    VotePtr,
    WindowPtr,
)
from cython.cimports.quickthorn.meter.services import (
    LOGIN_PORT,
    REFLECTOR_PORT,
    SHELL_PORT,
    TERSE_PORT,
    WEB_PORT,
    port_class,
)

from quickthorn.meter.host_features import HORIZONS

FORGOTTEN_S = cython.declare(cython.uint, 3600)
PAUSE_S = cython.declare(cython.uint, 120)  # after a longer one, activity counts as a new burst
TRACEROUTE_PORT = cython.declare(cython.uint, 33434)

# What is left after so many seconds, for each decaying horizon. It is rounded so that every CPU has the same table.
KEPT = cython.declare(
    FloatMatrix, np.exp(-np.arange(FORGOTTEN_S + 1)[:, None] / list(HORIZONS)[1:]).round(6).astype(np.float32)
)


def service_of(flow: FlowPtr) -> cython.uint:
    port: cython.uint = flow.src_port | REPLY_SERVICE if flow.traits & REPLY else flow.dst_port
    if flow.proto == UDP and TRACEROUTE_PORT < port < TRACEROUTE_PORT + 256:  # it takes the next port for each probe
        port = TRACEROUTE_PORT
    service: cython.uint = flow.proto << 16 | port
    return service


def take_in(window: WindowPtr, flow: FlowPtr, counts: CountsPtr, novel: cython.int) -> cython.int:
    """`novel` has a bit for each scope in which the flow's key is new."""
    now: CountsPtr = cython.address(window.levels.now)
    _add(now, counts)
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
        now.lookalikes += _alike(flow.sent_payload, window.last_sent) and _alike(flow.back_payload, window.last_back)
        window.last_sent, window.last_back = flow.sent_payload, flow.back_payload
    weight: cython.float = counts.flows + max(counts.loose_packets, counts.echoes) + counts.requests / 4
    if weight > 0 or not window.votes:
        _cast_votes(window, flow, max(weight, 0.01))
    return 0


def fold(window: WindowPtr, tick: cython.uint, time_s: cython.double) -> cython.int:
    """Decay the window up to this second, and add the second to it."""
    elapsed_s: cython.uint = min(tick - window.tick, FORGOTTEN_S)
    now: CountsPtr = cython.address(window.levels.now)
    jumped: cython.bint = _pressure(now) > 4 * _pressure(cython.address(window.levels.short_term)) + 4
    if jumped or elapsed_s > PAUSE_S or not window.time_s:
        window.started_s = time_s - 1
        memset(cython.address(window.burst), 0, cython.sizeof(Counts))
    _add(cython.address(window.burst), now)
    _decay_and_add(cython.address(window.levels.short_term), KEPT[elapsed_s, 0], now)
    _decay_and_add(cython.address(window.levels.medium_term), KEPT[elapsed_s, 1], now)
    _decay_and_add(cython.address(window.levels.long_term), KEPT[elapsed_s, 2], now)
    window.tick, window.time_s = tick, time_s
    window.weight = _pressure(cython.address(window.levels.long_term)) + window.levels.held
    return 0


def worth_scoring(window: WindowPtr) -> cython.bint:
    """Whether this second added enough, of the sort that this scope is for, to be part of any attack.

    These floors are far below the model's own. They spare it the normal bulk, and let an incident end when the
    attack does and not when the windows have forgotten it.
    """
    now: CountsPtr = cython.address(window.levels.now)
    recent: CountsPtr = cython.address(window.levels.short_term)
    long_term: CountsPtr = cython.address(window.levels.long_term)
    amplifies: cython.bint = now.back_bytes > 10 * now.sent_bytes
    worth: cython.bint = max(now.loose_packets, now.echoes) >= 20 if window.scope & BY_DST else now.loose_packets >= 100
    if window.scope & BY_DST and window.scope & BY_SERVICE and port_class(window.service.lo & 0xFFFF) & TERSE_PORT:
        worth |= now.loose_bytes > 0 and recent.loose_bytes >= 4000
    if window.scope == BY_SRC | BY_DST | BY_SERVICE:
        worth |= now.flows + now.ended > 0 and long_term.flows >= 7
        worth |= now.datagrams >= 15 and amplifies
        worth |= now.requests + now.pushes >= 50 or window.levels.held >= 20
    elif window.scope == BY_SRC | BY_DST:
        worth |= now.ports > 0 and now.unproven > 0 and long_term.ports >= 8 and long_term.unproven >= 8
    elif window.scope == BY_SRC | BY_SERVICE:
        worth |= now.peers > 0 and now.unproven > 0 and long_term.peers >= 16 and long_term.unproven >= 16
    elif window.scope == BY_DST | BY_SERVICE:
        worth |= now.flows > 0 and recent.flows >= 20 and long_term.peers >= 2
        worth |= long_term.peers >= 2 and (now.requests + now.pushes >= 200 or window.levels.held >= 50)
    else:
        worth = (now.unproven >= 3 and recent.unproven >= 40) or now.loose_packets >= 100
    return worth


def describe(window: WindowPtr) -> cython.int:
    """Fill the levels that say what the window is about."""
    proto: cython.int = window.service.lo >> 16 & 0xFF
    known: cython.bint = proto in (TCP, UDP) and window.service.lead > window.votes / 2
    classes: cython.int = port_class(window.service.lo & 0xFFFF) if known else 0
    _decay_and_add(cython.address(window.levels.now), 0, cython.address(window.levels.now))
    window.levels.one_source = (window.scope & BY_SRC) != 0
    window.levels.one_target = (window.scope & BY_DST) != 0
    window.levels.one_service = (window.scope & BY_SERVICE) != 0
    window.levels.arp = proto == ARP and window.service.lead > window.votes / 2
    window.levels.login_port = (classes & LOGIN_PORT != 0) + (classes & SHELL_PORT != 0) if proto == TCP else 0
    window.levels.web_port = classes & WEB_PORT != 0
    window.levels.reflector_port = (classes & REFLECTOR_PORT != 0) + (classes & TERSE_PORT != 0) if proto == UDP else 0
    window.levels.one = 1
    return 0


@cython.cfunc
@cython.inline
def _cast_votes(window: WindowPtr, flow: FlowPtr, weight: cython.float) -> cython.int:
    window.votes += weight
    _vote(cython.address(window.src), flow.src_hi, flow.src_lo, flow.src_mac, weight)
    _vote(cython.address(window.dst), flow.dst_hi, flow.dst_lo, flow.dst_mac, weight)
    _vote(cython.address(window.sender), 0, flow.src_mac, 0, weight)
    _vote(cython.address(window.service), 0, service_of(flow), flow.src_port, weight)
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


def begin_second(window: WindowPtr) -> cython.int:
    memset(cython.address(window.levels.now), 0, cython.sizeof(Counts))
    window.touched = False
    kept: cython.float = 0.8 if window.votes > 1 else 1
    window.votes *= kept
    window.src.lead *= kept
    window.dst.lead *= kept
    window.sender.lead *= kept
    window.service.lead *= kept
    window.proto.lead *= kept
    return 0


@cython.cfunc
@cython.inline
def _alike(size: cython.longlong, other: cython.longlong) -> cython.bint:
    return size > 0 and abs(size - other) <= 16 + size // 16 if size or other else False


@cython.cfunc
@cython.inline
def _add(total: CountsPtr, added: CountsPtr) -> cython.int:
    totals: cython.p_float = cython.cast(cython.p_float, total)
    values: cython.p_float = cython.cast(cython.p_float, added)
    index: cython.size_t
    for index in range(cython.sizeof(Counts) // cython.sizeof(cython.float)):
        totals[index] += values[index]
    return 0


@cython.cfunc
@cython.inline
def _decay_and_add(total: CountsPtr, kept: cython.float, added: CountsPtr) -> cython.int:
    """Small sums become zero: take-backs can overshoot a count that has decayed, and denormal floats are slow."""
    totals: cython.p_float = cython.cast(cython.p_float, total)
    values: cython.p_float = cython.cast(cython.p_float, added)
    least: cython.float = 1e-3
    zero: cython.float = 0
    index: cython.size_t
    for index in range(cython.sizeof(Counts) // cython.sizeof(cython.float)):
        value: cython.float = totals[index] * kept + values[index]
        totals[index] = value if value > least else zero
    return 0


@cython.cfunc
@cython.inline
def _pressure(counts: CountsPtr) -> cython.float:
    pressure: cython.float = counts.flows + (counts.loose_packets + counts.echoes + counts.requests) / BUSY_PACKETS
    return pressure
