# The layouts behind CICFlowMeter's features. Times are microseconds from the start of the row's flow.
# Cython's buffer check fails where a nested struct begins with another, so those begin with a number.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    US_PER_S = 1000000
    NOTES = 3  # a flow of no more packets than this needs no sums, so floods and scans touch little memory

cdef enum:  # the TCP flags that records.pxd leaves out
    URG = 32
    ECE = 64
    CWR = 128

cdef struct Note:  # what the statistics need of one packet
    int32_t at_us
    uint16_t payload
    uint16_t window
    uint8_t flags
    uint8_t header
    uint8_t back
    uint8_t padding
    uint16_t icmp_type
    uint16_t icmp_code

cdef struct Part:  # up to 120 s of one of the meter's flows
    int64_t start_us       # these two are since the epoch
    int64_t connection_us
    int32_t last_us
    int32_t sums           # where its sums are, once it has outgrown its notes
    uint32_t packets
    uint32_t hash
    uint32_t scored        # how many packets it had when it was scored early
    uint8_t waiting

cdef struct Spread:
    float deviations  # the sum of their squares, about the mean
    int32_t least
    int32_t most

cdef struct Side:
    uint64_t payload
    uint32_t packets
    uint32_t headers
    int32_t first_us
    int32_t last_us

cdef struct Totals:
    Side fwd
    Side bwd
    Note first
    uint32_t data_packets
    uint16_t bwd_window
    uint8_t least_header
    uint8_t ended

cdef struct Spreads:
    Spread fwd
    Spread bwd
    Spread both

cdef struct SideFlags:
    uint32_t psh
    uint32_t urg
    uint32_t rst

cdef struct Flags:
    SideFlags fwd
    SideFlags bwd
    uint32_t fin
    uint32_t syn
    uint32_t ack
    uint32_t cwr
    uint32_t ece

cdef struct Bulk:
    uint64_t payload
    uint32_t packets
    int32_t duration_us

cdef struct Bulks:
    Bulk fwd
    Bulk bwd
    Bulk run  # what the present run has that is not yet in `fwd` or `bwd`
    uint32_t fwd_count
    uint32_t bwd_count
    int32_t last_us
    uint8_t run_length  # stops at the length that makes a bulk
    uint8_t run_back

cdef struct Periods:
    int32_t total_us
    uint32_t count
    Spread spread

cdef struct Pauses:
    Periods active
    Periods idle
    int32_t woke_us

cdef struct Summary:
    double mean
    double std
    double max
    double min

cdef struct SideRow:
    double iat_total
    Summary iat
    Summary packet_length
    double psh_flags
    double urg_flags
    double rst_flags
    double header_length
    double packets_s
    double avg_bytes_bulk
    double avg_packets_bulk
    double avg_bulk_rate

cdef struct Row:  # doubles only. The path to a field, joined by underscores, is its feature's name.
    SideRow fwd
    SideRow bwd
    Summary flow_iat
    Summary active
    Summary idle
    double destination_port
    double protocol
    double flow_duration
    double total_fwd_packets
    double total_backward_packets
    double total_length_of_fwd_packets
    double total_length_of_bwd_packets
    double flow_bytes_s
    double flow_packets_s
    double min_packet_length
    double max_packet_length
    double packet_length_mean
    double packet_length_std
    double packet_length_variance
    double fin_flag_count
    double syn_flag_count
    double rst_flag_count
    double psh_flag_count
    double ack_flag_count
    double urg_flag_count
    double cwr_flag_count
    double ece_flag_count
    double down_up_ratio
    double average_packet_size
    double avg_fwd_segment_size
    double avg_bwd_segment_size
    double subflow_fwd_packets
    double subflow_fwd_bytes
    double subflow_bwd_packets
    double subflow_bwd_bytes
    double init_win_bytes_forward
    double init_win_bytes_backward
    double act_data_pkt_fwd
    double min_seg_size_forward
    double icmp_code
    double icmp_type
    double total_tcp_flow_time

ctypedef Note* NotePtr
ctypedef Part* PartPtr
ctypedef Spread* SpreadPtr
ctypedef Side* SidePtr
ctypedef Totals* TotalsPtr
ctypedef Spreads* SpreadsPtr
ctypedef SideFlags* SideFlagsPtr
ctypedef Flags* FlagsPtr
ctypedef Bulk* BulkPtr
ctypedef Bulks* BulksPtr
ctypedef Periods* PeriodsPtr
ctypedef Pauses* PausesPtr
ctypedef Summary* SummaryPtr
ctypedef SideRow* SideRowPtr
ctypedef Row* RowPtr

ctypedef Note[::1] NoteArray
ctypedef Part[::1] PartArray
ctypedef Totals[::1] TotalsArray
ctypedef Spreads[::1] SpreadsArray
ctypedef Flags[::1] FlagsArray
ctypedef Bulks[::1] BulksArray
ctypedef Pauses[::1] PausesArray
ctypedef Row[::1] RowArray
ctypedef double[::1] DoubleArray
ctypedef double[:, ::1] DoubleMatrix
