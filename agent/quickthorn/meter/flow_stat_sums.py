# cython: boundscheck=True, initializedcheck=False
"""The running sums of flows, by the definitions of the CICFlowMeter that made the improved CICIDS2017."""

import re
from collections.abc import Collection
from typing import Any

import cython
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.flow_stat_records import (
    CWR,
    ECE,
    URG,
    US_PER_S,
    BulkPtr,
    Bulks,
    BulksPtr,
    Flags,
    FlagsPtr,
    NotePtr,
    Pauses,
    PausesPtr,
    PeriodsPtr,
    RowPtr,
    SideFlagsPtr,
    SidePtr,
    SpreadPtr,
    Spreads,
    SpreadsPtr,
    Totals,
    TotalsPtr,
)
from cython.cimports.quickthorn.meter.flow_stat_rows import (
    read_bulks,
    read_flags,
    read_gaps,
    read_pauses,
    read_sizes,
    read_totals,
)
from cython.cimports.quickthorn.meter.records import ACK, FIN, PSH, RST, SYN

from quickthorn.meter.flow_stat_layouts import BULKS, FLAGS, PAUSES, SPREADS, TOTALS
from quickthorn.meter.memory import zeroed

BULK_PACKETS = cython.declare(cython.int, 4)
BULK_GAP_US = cython.declare(cython.int, US_PER_S)
IDLE_GAP_US = cython.declare(cython.int, 5 * US_PER_S)


class Sums:
    """A group of sums that none of `features` needs has no storage, and costs no time."""

    def __init__(self, capacity: int, features: Collection[str]) -> None:
        def storage(pattern: str, layout: Any) -> Any:
            needed = any(re.search(pattern, name) for name in features)
            return zeroed(capacity, layout)[: capacity if needed else 0]

        self.totals = zeroed(capacity, TOTALS)
        self.sizes = storage("packet_length", SPREADS)
        self.gaps = storage("iat", SPREADS)
        self.flags = storage("flag", FLAGS)
        self.bulks = storage("bulk", BULKS)
        self.pauses = storage("active|idle", PAUSES)

    def clear(self, index: cython.int) -> cython.int:
        memset(cython.address(self.totals[index]), 0, cython.sizeof(Totals))
        if len(self.sizes):
            memset(cython.address(self.sizes[index]), 0, cython.sizeof(Spreads))
        if len(self.gaps):
            memset(cython.address(self.gaps[index]), 0, cython.sizeof(Spreads))
        if len(self.flags):
            memset(cython.address(self.flags[index]), 0, cython.sizeof(Flags))
        if len(self.bulks):
            memset(cython.address(self.bulks[index]), 0, cython.sizeof(Bulks))
        if len(self.pauses):
            memset(cython.address(self.pauses[index]), 0, cython.sizeof(Pauses))
        return 0

    def add(self, index: cython.int, note: NotePtr) -> cython.int:
        totals: TotalsPtr = cython.address(self.totals[index])
        if len(self.sizes):
            _add_size(cython.address(self.sizes[index]), totals, note)
        if len(self.gaps):
            _add_gap(cython.address(self.gaps[index]), totals, note)
        if len(self.flags):
            _add_flags(cython.address(self.flags[index]), note)
        if len(self.bulks) and note.payload:
            _add_bulk(cython.address(self.bulks[index]), note)
        if len(self.pauses):
            _add_pause(cython.address(self.pauses[index]), max(totals.fwd.last_us, totals.bwd.last_us), note)
        return _add_totals(totals, note)

    def read(self, index: cython.int, row: RowPtr) -> cython.int:
        """Fill in a row that has only its port and protocol so far."""
        totals: TotalsPtr = cython.address(self.totals[index])
        read_totals(totals, row)
        if len(self.sizes):
            read_sizes(cython.address(self.sizes[index]), row)
        if len(self.gaps):
            read_gaps(cython.address(self.gaps[index]), totals, row)
        if len(self.flags):
            read_flags(cython.address(self.flags[index]), row)
        if len(self.bulks):
            read_bulks(cython.address(self.bulks[index]), row)
        if len(self.pauses):
            read_pauses(cython.address(self.pauses[index]), row)
        return 0


@cython.cfunc
@cython.inline
def _widen(spread: SpreadPtr, value: cython.int, count: cython.double, total: cython.double) -> cython.int:
    """Welford's update. `count` and `total` are those of the values before this one."""
    if count == 0:
        spread.least = spread.most = value
    else:
        excess: cython.double = value * count - total
        spread.deviations += excess * excess / (count * (count + 1))
        spread.least, spread.most = min(spread.least, value), max(spread.most, value)
    return 0


@cython.cfunc
@cython.inline
def _add_totals(totals: TotalsPtr, note: NotePtr) -> cython.int:
    side: SidePtr = cython.address(totals.bwd) if note.back else cython.address(totals.fwd)
    if not totals.fwd.packets and not totals.bwd.packets:
        totals.first = note[0]
        totals.least_header = 0 if note.back else note.header
    elif not note.back:
        totals.data_packets += note.payload > 0
        totals.least_header = min(totals.least_header, note.header)
    if note.back:
        totals.bwd_window = note.window
    if not side.packets:
        side.first_us = note.at_us
    side.last_us = note.at_us
    side.packets += 1
    side.payload += note.payload
    side.headers += note.header
    return 0


@cython.cfunc
@cython.inline
def _add_size(sizes: SpreadsPtr, totals: TotalsPtr, note: NotePtr) -> cython.int:
    side: SidePtr = cython.address(totals.bwd) if note.back else cython.address(totals.fwd)
    _widen(
        cython.address(sizes.bwd) if note.back else cython.address(sizes.fwd), note.payload, side.packets, side.payload
    )
    packets: cython.uint = totals.fwd.packets + totals.bwd.packets
    return _widen(cython.address(sizes.both), note.payload, packets, totals.fwd.payload + totals.bwd.payload)


@cython.cfunc
@cython.inline
def _add_gap(gaps: SpreadsPtr, totals: TotalsPtr, note: NotePtr) -> cython.int:
    side: SidePtr = cython.address(totals.bwd) if note.back else cython.address(totals.fwd)
    spread: SpreadPtr = cython.address(gaps.bwd) if note.back else cython.address(gaps.fwd)
    if side.packets:
        _widen(spread, note.at_us - side.last_us, side.packets - 1, side.last_us - side.first_us)
    packets: cython.uint = totals.fwd.packets + totals.bwd.packets
    last_us: cython.int = max(totals.fwd.last_us, totals.bwd.last_us)
    if packets:
        _widen(cython.address(gaps.both), note.at_us - last_us, packets - 1, last_us)
    return 0


@cython.cfunc
@cython.inline
def _add_flags(flags: FlagsPtr, note: NotePtr) -> cython.int:
    side: SideFlagsPtr = cython.address(flags.bwd) if note.back else cython.address(flags.fwd)
    side.psh += note.flags & PSH != 0
    side.urg += note.flags & URG != 0
    side.rst += note.flags & RST != 0
    flags.fin += note.flags & FIN != 0
    flags.syn += note.flags & SYN != 0
    flags.ack += note.flags & ACK != 0
    flags.cwr += note.flags & CWR != 0
    flags.ece += note.flags & ECE != 0
    return 0


@cython.cfunc
@cython.inline
def _add_bulk(bulks: BulksPtr, note: NotePtr) -> cython.int:
    """A bulk is a run of payloads one way, with none the other way and no long gap."""
    run: BulkPtr = cython.address(bulks.run)
    if bulks.run_length and note.back == bulks.run_back and note.at_us - bulks.last_us <= BULK_GAP_US:
        run.duration_us += note.at_us - bulks.last_us
    else:
        run.payload = run.packets = run.duration_us = bulks.run_length = 0
    bulks.run_back, bulks.last_us = note.back, note.at_us
    run.payload += note.payload
    run.packets += 1
    if bulks.run_length == BULK_PACKETS - 1:
        bulks.fwd_count += not note.back
        bulks.bwd_count += note.back
    bulks.run_length = min(bulks.run_length + 1, BULK_PACKETS)
    if bulks.run_length == BULK_PACKETS:
        bulk: BulkPtr = cython.address(bulks.bwd) if note.back else cython.address(bulks.fwd)
        bulk.payload += run.payload
        bulk.packets += run.packets
        bulk.duration_us += run.duration_us
        run.payload = run.packets = run.duration_us = 0
    return 0


@cython.cfunc
@cython.inline
def _add_pause(pauses: PausesPtr, last_us: cython.int, note: NotePtr) -> cython.int:
    """An active period counts only once a pause has ended it."""
    if note.at_us - last_us > IDLE_GAP_US:
        if last_us > pauses.woke_us:
            _add_period(cython.address(pauses.active), last_us - pauses.woke_us)
        _add_period(cython.address(pauses.idle), note.at_us - last_us)
        pauses.woke_us = note.at_us
    return 0


@cython.cfunc
def _add_period(periods: PeriodsPtr, length_us: cython.int) -> cython.int:
    _widen(cython.address(periods.spread), length_us, periods.count, periods.total_us)
    periods.count += 1
    periods.total_us += length_us
    return 0
