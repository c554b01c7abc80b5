from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef struct Record:  # records.RECORD; it has no padding, which Cython mistakes in a nested struct
    int64_t start_ns
    int64_t end_ns
    uint64_t src_hi
    uint64_t src_lo
    uint64_t dst_hi
    uint64_t dst_lo
    uint64_t packets
    uint64_t bytes
    uint32_t sampling
    uint16_t src_port
    uint16_t dst_port
    uint16_t proto
    uint16_t flags
    uint32_t goes_on

cdef enum:  # Script.step, before the body
    ASKING = -2        # the SYN that the other side must have sent
    OPENING = -1

cdef struct Script:  # a record being played: `packets` and `bytes` are what its body has left, the bytes as payload
    Record record
    int32_t steps      # of the body
    int32_t step       # `steps` is the closing
    uint8_t opening    # the TCP flags of each part; 0 where there is no opening or closing
    uint8_t closing
    uint8_t singles  # how many of the body's first steps are one packet each
    uint8_t header_bytes

cdef struct Cue:
    int64_t time_ns
    int32_t script

ctypedef Record* RecordPtr
ctypedef Script* ScriptPtr
ctypedef const Record[::1] RecordView
ctypedef Script[::1] ScriptArray
ctypedef Cue[::1] CueArray
