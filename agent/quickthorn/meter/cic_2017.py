# cython: boundscheck=True, initializedcheck=False
"""The features as CICIDS2017 first published them, faults included: a model trained on it has learned those."""

import cython
from cython.cimports.libc.math import floor, sqrt
from cython.cimports.quickthorn.meter.flow_stat_records import CWR, ECE, URG, Note, NotePtr, RowPtr, TotalsPtr
from cython.cimports.quickthorn.meter.flow_stat_sums import Sums
from cython.cimports.quickthorn.meter.records import ACK, FIN, PSH, RST, SYN, TCP, UDP

UDP_HEADER = cython.declare(cython.int, 8)
TCP_HEADER = cython.declare(cython.int, 20)


@cython.final
@cython.cclass
class Sums2017(Sums):
    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def add(self, index: cython.int, note: NotePtr) -> cython.int:
        """A flow ends at a FIN, only its first packet's flags count, and that packet always goes forward."""
        totals: TotalsPtr = cython.address(self.totals[index])
        if totals.ended:
            return 0
        seen = cython.declare(Note, note[0])
        seen.payload += note.padding
        if note.header == UDP_HEADER:  # the table has the header length of whichever TCP packet came last
            seen.header = TCP_HEADER
        if totals.fwd.packets:
            totals.ended, seen.flags = note.flags & FIN, 0
        else:
            seen.back = False
        return Sums.add(self, index, cython.address(seen))

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def read(self, index: cython.int, row: RowPtr) -> cython.int:
        Sums.read(self, index, row)
        first = cython.declare(Note, self.totals[index].first)
        _count_twice(first.payload, row)
        _mislabel(first.flags, row)
        row.down_up_ratio = floor(row.down_up_ratio)
        row.subflow_fwd_packets, row.subflow_bwd_packets = row.total_fwd_packets, row.total_backward_packets
        row.subflow_fwd_bytes, row.subflow_bwd_bytes = row.total_length_of_fwd_packets, row.total_length_of_bwd_packets
        row.fwd.avg_bytes_bulk = row.fwd.avg_packets_bulk = row.fwd.avg_bulk_rate = 0
        row.bwd.avg_bytes_bulk = row.bwd.avg_packets_bulk = row.bwd.avg_bulk_rate = 0
        if row.protocol != TCP:
            row.init_win_bytes_forward = -1
            row.protocol = UDP if row.protocol == UDP else 0
        if row.protocol != TCP or not row.total_backward_packets:
            row.init_win_bytes_backward = -1
        return 0


@cython.cfunc
def _count_twice(payload: cython.double, row: RowPtr) -> cython.int:
    packets: cython.double = row.total_fwd_packets + row.total_backward_packets
    excess: cython.double = payload - row.average_packet_size
    row.packet_length_variance = row.packet_length_variance * (packets - 1) / packets + excess * excess / (packets + 1)
    row.packet_length_std = sqrt(row.packet_length_variance)
    row.packet_length_mean = row.average_packet_size + excess / (packets + 1)
    row.average_packet_size += payload / packets
    return 0


@cython.cfunc
def _mislabel(flags: cython.int, row: RowPtr) -> cython.int:
    """The counts were written in the order of a hash map, under a header in another order."""
    row.fin_flag_count, row.syn_flag_count = flags & RST != 0, flags & PSH != 0
    row.rst_flag_count, row.psh_flag_count = flags & ECE != 0, flags & SYN != 0
    row.ack_flag_count, row.urg_flag_count = flags & ACK != 0, flags & FIN != 0
    row.cwr_flag_count, row.ece_flag_count = flags & URG != 0, flags & CWR != 0
    return 0
