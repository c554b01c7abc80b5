# The layouts and constants that the compiled modules share.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    ICMP = 1
    TCP = 6
    UDP = 17
    ICMP6 = 58
    ARP = 254

cdef enum:  # TCP flags
    FIN = 1
    SYN = 2
    RST = 4
    PSH = 8
    ACK = 16

cdef enum:  # Packet.marks
    LATER_FRAGMENT = 1
    FIRST_FRAGMENT = 2

cdef enum:
    NONE = -1  # an index that points nowhere
    NS_PER_S = 1000000000
    BUSY_PACKETS = 10  # in one second, these weigh as much as a new flow
    LOOK_AHEAD = 8  # packets

cdef struct Packet:  # records.PACKET; Cython checks the two against each other whenever an array is passed
    int64_t time_ns
    uint64_t src_hi
    uint64_t src_lo
    uint64_t dst_hi
    uint64_t dst_lo
    uint64_t src_mac
    uint64_t dst_mac
    uint32_t count
    uint32_t ip_bytes
    uint32_t payload_bytes
    uint32_t seq
    uint32_t ack
    uint16_t src_port
    uint16_t dst_port
    uint16_t window
    uint16_t ip_id
    uint8_t proto
    uint8_t flags
    uint8_t header_bytes
    uint8_t marks
    uint8_t link

cdef enum:  # Flow.queue: each has its own idle timeout
    FRESH = 0
    CLOSED = 1
    OPEN_TCP = 2
    OPEN_OTHER = 3
    QUEUES = 4

cdef enum:  # Flow.traits
    SYN_OPENED = 1       # its first packet was a SYN
    FLIPPED = 2          # its first packet was a SYN-ACK, so `dst` is the real initiator
    REPLY = 4            # its first packet looks like an answer to something that we did not see
    GROUP = 8            # sent to a multicast or broadcast address
    PROVEN = 16          # a real conversation: TCP made progress, anything else was answered
    ENDED = 32           # a FIN or RST was seen
    SYN_ACKED = 64
    HANDSHAKE = 128      # `src` echoed the sequence number of the SYN-ACK, so its address is not forged
    AWAITING = 256       # the last payload came from `src`

cdef struct Flow:  # `src` sent the first packet that we saw; "back" is the other direction
    uint64_t src_hi
    uint64_t src_lo
    uint64_t dst_hi
    uint64_t dst_lo
    uint16_t src_port
    uint16_t dst_port
    uint8_t proto
    uint8_t queue
    uint16_t traits
    uint32_t hash
    int32_t next_in_bucket
    uint32_t tick        # the meter's second in which it was last seen
    int32_t activity     # its counts that the windows have not had yet
    int64_t first_ns
    int64_t last_ns
    uint64_t sent_bytes
    uint64_t back_bytes
    uint32_t sent_packets
    uint32_t back_packets
    uint32_t sent_payload  # these two stop rising near their limit
    uint32_t back_payload
    uint32_t seq
    uint32_t ack
    uint16_t last_size     # of the last loose packet, or the last message
    uint16_t message_size  # payload since the client last set PSH
    uint8_t sent_flags
    uint8_t back_flags
    uint8_t held_in        # a bit for each scope whose window counts it as an open connection
    int32_t older
    int32_t newer
    uint64_t src_mac
    uint64_t dst_mac

cdef struct Counts:  # what a window adds up; host_features.py says what each means
    float flows
    float peers
    float ports
    float neighbours
    float residents
    float unproven
    float refused
    float syns
    float odd_packets
    float strays
    float replies
    float loose_packets
    float loose_bytes
    float reply_bytes
    float same_size
    float fragments
    float echoes
    float icmp_errors
    float datagrams
    float sessions
    float handshakes
    float ended
    float dismissed
    float empty
    float lookalikes
    float lifetimes
    float requests
    float pushes
    float repeats
    float stalls
    float sent_bytes
    float back_bytes

cdef struct Activity:
    Counts counts
    int32_t slot

cdef enum:  # a window's scope says which parts of a flow its key holds
    BY_SRC = 1
    BY_DST = 2
    BY_SERVICE = 4
    SCOPES = 8

cdef enum:  # a service is a port, its protocol above it, and this bit above that where the port is the sender's
    REPLY_SERVICE = 0x1000000

cdef struct Vote:  # finds the value that most of the traffic has, if there is one (Boyer and Moore)
    uint64_t hi
    uint64_t lo
    uint64_t detail    # from its latest flow: an address's MAC, or a service's source port
    double lead

cdef struct Levels:  # the values that features are read from: floats only, so that it is also a row of them
    Counts now
    Counts short_term
    Counts medium_term
    Counts long_term
    float held
    float one_source
    float one_target
    float one_service
    float arp
    float login_port
    float web_port
    float reflector_port
    float one

cdef struct Window:
    Levels levels
    Counts burst       # exact sums since `started_s`, for alerts to quote
    Vote src
    Vote dst
    Vote sender        # the source MAC
    Vote service
    Vote proto
    double time_s      # the end of the second that was last folded in
    double started_s   # when the present burst of activity began
    uint64_t last_peer
    uint64_t last_peer_mac
    float votes
    float weight
    uint32_t last_sent
    uint32_t last_back
    uint32_t tick
    int32_t sighting
    uint8_t scope
    uint8_t touched
    uint8_t routine    # passed on only because every window was asked for

cdef struct Sighting:  # remembers that a key was seen, at a fiftieth of the size of a window
    uint32_t check
    uint32_t tick
    uint16_t window    # index + 1, or 0
    uint16_t weight

cdef struct Fragmented:  # the ports of a datagram whose later fragments are still to come
    uint64_t key
    uint16_t src_port
    uint16_t dst_port

cdef struct Station:  # what a MAC has been seen to carry
    uint64_t mac
    uint64_t prefix6
    uint32_t address4
    uint32_t claimed4  # the address that it gave as its own in ARP
    uint32_t changed_tick
    uint32_t shared_tick

ctypedef unsigned int HashRing[LOOK_AHEAD]
ctypedef int ScopeOrder[6]
ctypedef unsigned int QueueSeconds[4]

ctypedef Packet* PacketPtr
ctypedef const Packet* ConstPacketPtr
ctypedef const uint8_t* BytePtr
ctypedef Flow* FlowPtr
ctypedef Counts* CountsPtr
ctypedef Activity* ActivityPtr
ctypedef Vote* VotePtr
ctypedef Window* WindowPtr
ctypedef Sighting* SightingPtr
ctypedef Fragmented* FragmentedPtr
ctypedef Station* StationPtr

ctypedef const uint8_t[::1] ByteView
ctypedef uint8_t[::1] TextArray
ctypedef Packet[::1] PacketArray
ctypedef const Packet[::1] PacketView
ctypedef Flow[::1] FlowArray
ctypedef Activity[::1] ActivityArray
ctypedef Window[::1] WindowArray
ctypedef Sighting[::1] SightingArray
ctypedef Fragmented[::1] FragmentedArray
ctypedef Station[::1] StationArray
ctypedef int32_t[::1] IndexArray
ctypedef uint64_t[:, ::1] KeyRows
ctypedef const Window[::1] WindowView
ctypedef float[:, ::1] FloatMatrix


cdef inline uint64_t mix(uint64_t state, uint64_t value) noexcept nogil:
    """One round of the tables' hash. Whoever does not know the first state cannot aim at a bucket."""
    state = (state ^ value) * 0x9E3779B97F4A7C15ULL
    state = (state ^ (state >> 32)) * 0xD6E8FEB86659FD93ULL
    return state ^ (state >> 32)


cdef inline bint is_ipv4(uint64_t hi, uint64_t lo) noexcept nogil:
    return hi == 0 and (lo >> 32) == 0xFFFF
