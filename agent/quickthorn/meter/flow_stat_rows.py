# cython: boundscheck=True
"""From each group of sums to its features. `read_totals` comes first: the others build on what it fills in."""

import cython
from cython.cimports.libc.math import floor, sqrt
from cython.cimports.quickthorn.meter.flow_stat_records import (
    US_PER_S,
    BulkPtr,
    BulksPtr,
    FlagsPtr,
    PausesPtr,
    RowPtr,
    SideRowPtr,
    Spread,
    SpreadsPtr,
    SummaryPtr,
    TotalsPtr,
)


def read_totals(totals: TotalsPtr, row: RowPtr) -> cython.int:
    row.total_fwd_packets, row.total_backward_packets = totals.fwd.packets, totals.bwd.packets
    row.total_length_of_fwd_packets, row.total_length_of_bwd_packets = totals.fwd.payload, totals.bwd.payload
    row.fwd.header_length, row.bwd.header_length = totals.fwd.headers, totals.bwd.headers
    packets: cython.double = row.total_fwd_packets + row.total_backward_packets
    payload: cython.double = row.total_length_of_fwd_packets + row.total_length_of_bwd_packets
    row.flow_duration = max(totals.fwd.last_us, totals.bwd.last_us)
    per_s: cython.double = _ratio(US_PER_S, row.flow_duration)
    row.flow_bytes_s, row.flow_packets_s = payload * per_s, packets * per_s
    row.fwd.packets_s, row.bwd.packets_s = totals.fwd.packets * per_s, totals.bwd.packets * per_s
    row.down_up_ratio = _ratio(totals.bwd.packets, totals.fwd.packets)
    row.average_packet_size = payload / packets
    row.avg_fwd_segment_size = _ratio(totals.fwd.payload, totals.fwd.packets)
    row.avg_bwd_segment_size = _ratio(totals.bwd.payload, totals.bwd.packets)
    # In the published table every packet begins a subflow.
    row.subflow_fwd_packets, row.subflow_bwd_packets = totals.bwd.packets == 0, totals.fwd.packets == 0
    row.subflow_fwd_bytes = floor(totals.fwd.payload / packets)
    row.subflow_bwd_bytes = floor(totals.bwd.payload / packets)
    row.init_win_bytes_forward = 0 if totals.first.back else totals.first.window
    row.init_win_bytes_backward = totals.bwd_window
    row.act_data_pkt_fwd, row.min_seg_size_forward = totals.data_packets, totals.least_header
    return 0


def read_sizes(sizes: SpreadsPtr, row: RowPtr) -> cython.int:
    _summarise(cython.address(row.fwd.packet_length), sizes.fwd, row.total_fwd_packets, row.total_length_of_fwd_packets)
    _summarise(
        cython.address(row.bwd.packet_length), sizes.bwd, row.total_backward_packets, row.total_length_of_bwd_packets
    )
    row.min_packet_length, row.max_packet_length = sizes.both.least, sizes.both.most
    row.packet_length_mean = row.average_packet_size
    row.packet_length_variance = _ratio(sizes.both.deviations, row.total_fwd_packets + row.total_backward_packets - 1)
    row.packet_length_std = sqrt(row.packet_length_variance)
    return 0


def read_gaps(gaps: SpreadsPtr, totals: TotalsPtr, row: RowPtr) -> cython.int:
    row.fwd.iat_total = totals.fwd.last_us - totals.fwd.first_us
    row.bwd.iat_total = totals.bwd.last_us - totals.bwd.first_us
    _summarise(cython.address(row.fwd.iat), gaps.fwd, row.total_fwd_packets - 1, row.fwd.iat_total)
    _summarise(cython.address(row.bwd.iat), gaps.bwd, row.total_backward_packets - 1, row.bwd.iat_total)
    packets: cython.double = row.total_fwd_packets + row.total_backward_packets
    return _summarise(cython.address(row.flow_iat), gaps.both, packets - 1, row.flow_duration)


def read_flags(flags: FlagsPtr, row: RowPtr) -> cython.int:
    row.fwd.psh_flags, row.fwd.urg_flags, row.fwd.rst_flags = flags.fwd.psh, flags.fwd.urg, flags.fwd.rst
    row.bwd.psh_flags, row.bwd.urg_flags, row.bwd.rst_flags = flags.bwd.psh, flags.bwd.urg, flags.bwd.rst
    row.psh_flag_count = flags.fwd.psh + flags.bwd.psh
    row.urg_flag_count = flags.fwd.urg + flags.bwd.urg
    row.rst_flag_count = flags.fwd.rst + flags.bwd.rst
    row.fin_flag_count, row.syn_flag_count, row.ack_flag_count = flags.fin, flags.syn, flags.ack
    row.cwr_flag_count, row.ece_flag_count = flags.cwr, flags.ece
    return 0


def read_bulks(bulks: BulksPtr, row: RowPtr) -> cython.int:
    _read_bulk(cython.address(bulks.fwd), bulks.fwd_count, cython.address(row.fwd))
    return _read_bulk(cython.address(bulks.bwd), bulks.bwd_count, cython.address(row.bwd))


def read_pauses(pauses: PausesPtr, row: RowPtr) -> cython.int:
    _summarise(cython.address(row.active), pauses.active.spread, pauses.active.count, pauses.active.total_us)
    return _summarise(cython.address(row.idle), pauses.idle.spread, pauses.idle.count, pauses.idle.total_us)


@cython.cfunc
def _read_bulk(bulk: BulkPtr, count: cython.uint, side: SideRowPtr) -> cython.int:
    if count:
        side.avg_bytes_bulk, side.avg_packets_bulk = bulk.payload // count, bulk.packets // count
        side.avg_bulk_rate = floor(_ratio(bulk.payload, bulk.duration_us / 1e6))
    return 0


@cython.cfunc
@cython.inline
def _summarise(summary: SummaryPtr, spread: Spread, count: cython.double, total: cython.double) -> cython.int:
    if count > 0:
        summary.mean, summary.std = total / count, sqrt(_ratio(spread.deviations, count - 1))
        summary.min, summary.max = spread.least, spread.most
    return 0


@cython.cfunc
@cython.inline
def _ratio(above: cython.double, below: cython.double) -> cython.double:
    return above / below if below else 0
