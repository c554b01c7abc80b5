from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:  # in the order of packet_features.SCOPES
    SOURCE = 0
    TARGET = 1
    PAIR = 2
    SOURCE_SERVICE = 3
    TARGET_SERVICE = 4
    PAIR_SERVICE = 5
    SENDER = 6
    TALLIES = 7

cdef struct Tally:  # packet_features.py says what each means
    float flows_5s
    float unproven_5s
    float loose_5s
    float pushes_5s
    float same_size_5s
    float flows_120s
    float unproven_120s
    float novel_120s
    float neighbours_120s
    float ended_120s
    float handshakes_120s
    float sent_120s
    float back_120s

cdef struct Cell:
    Tally tally
    uint32_t check
    uint32_t second
    uint32_t block  # of 256 addresses: the one that held the target when something was last new

cdef struct Readings:  # floats only, so that it is also a row of them
    Tally source
    Tally target
    Tally pair
    Tally source_service
    Tally target_service
    Tally pair_service
    Tally sender
    float size
    float tcp
    float udp
    float syn
    float ack
    float closing
    float shut_window
    float fragment
    float forward
    float proven
    float reply
    float group
    float login_port
    float web_port
    float reflector_port
    float flow_sent
    float flow_back
    float one

cdef struct Ends:  # of the packet's flow, whichever way the packet goes
    double time_s
    uint64_t src_hi
    uint64_t src_lo
    uint64_t dst_hi
    uint64_t dst_lo
    uint64_t src_mac
    uint64_t dst_mac
    uint16_t src_port
    uint16_t dst_port
    uint8_t proto

ctypedef Tally* TallyPtr
ctypedef Cell* CellPtr
ctypedef Readings* ReadingsPtr
ctypedef Ends* EndsPtr
ctypedef Cell[:, ::1] CellRows
ctypedef Cell[::1] CellArray
ctypedef Readings[::1] ReadingsArray
ctypedef Ends[::1] EndsArray
ctypedef uint16_t[::1] TraitsArray
