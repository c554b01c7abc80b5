# cython: boundscheck=True
"""Follows one flow packet by packet, and counts the events that host windows add up.

A TCP flow is proven by progress in either direction alone, so a one-way mirror port or a lost packet does not make
it look refused. Proven TCP is measured in bytes and turns, never in packets, which offloading would change.
"""

import cython
from cython.cimports.quickthorn.meter.records import (
    ACK,
    ARP,
    AWAITING,
    CLOSED,
    ENDED,
    FIN,
    FLIPPED,
    FRESH,
    GROUP,
    HANDSHAKE,
    ICMP,
    ICMP6,
    LATER_FRAGMENT,
    OPEN_OTHER,
    OPEN_TCP,
    PROVEN,
    PSH,
    REPLY,
    RST,
    SYN,
    SYN_ACKED,
    SYN_OPENED,
    TCP,
    UDP,
    CountsPtr,
    FlowPtr,
    PacketPtr,
    is_ipv4,
)
from cython.cimports.quickthorn.meter.services import WEB_PORT, is_server_port, port_class

DATAGRAM_BYTES = cython.declare(cython.uint, 1472)  # a longer payload is taken for several, joined by offloading
PUSH_BYTES = cython.declare(cython.uint, 200)
BULK_BYTES = cython.declare(cython.uint, 4096)  # longer messages are parts of a transfer, and often all of one size
STALLED_WINDOW = cython.declare(cython.uint, 32)
PLAUSIBLE_STEP = cython.declare(cython.uint, 1 << 20)  # in sequence space, between two packets that we see
EVERY_STATION = cython.declare(cython.ulonglong, (1 << 48) - 1)  # the broadcast MAC, and 255.255.255.255 when mapped
PAYLOAD_LIMIT = cython.declare(cython.uint, 1 << 30)


def begin(flow: FlowPtr, packet: PacketPtr, counts: CountsPtr) -> cython.int:
    """Judge a new flow by its first packet. `follow` is then called with the same packet."""
    counts.flows += 1
    if _to_group(packet):  # no answer is due, so its absence says nothing
        flow.traits |= GROUP | PROVEN
        return 0
    counts.unproven += 1
    if _looks_like_reply(packet):
        flow.traits |= REPLY
        counts.replies += 1
    if packet.proto == TCP:
        if packet.flags & (SYN | ACK | RST | FIN) == SYN:
            flow.traits |= SYN_OPENED
        elif packet.flags & (SYN | ACK | RST | FIN) == SYN | ACK:
            flow.traits |= FLIPPED
        else:
            counts.strays += 1
    return 0


def follow(flow: FlowPtr, packet: PacketPtr, forward: cython.bint, counts: CountsPtr) -> cython.int:
    """Add a packet to its flow. Returns the queue that the flow now belongs in."""
    if flow.traits & GROUP:
        _add_totals(flow, packet, forward, counts)
        return OPEN_OTHER if flow.sent_packets > 2 else FRESH
    if flow.proto != TCP:
        _follow_datagram(flow, packet, forward, counts)
    elif not packet.marks & LATER_FRAGMENT:
        if not flow.traits & PROVEN:
            _follow_attempt(flow, packet, forward, counts)
        if flow.traits & PROVEN:
            _follow_session(flow, packet, forward, counts)
    if forward and not flow.traits & PROVEN:
        _count_loose(flow, packet, counts)
    _add_totals(flow, packet, forward, counts)
    if flow.proto != TCP:
        return OPEN_OTHER if flow.traits & PROVEN or flow.sent_packets > 2 else FRESH
    if (flow.sent_flags | flow.back_flags) & RST or flow.sent_flags & flow.back_flags & FIN:
        return CLOSED
    return OPEN_TCP if flow.traits & PROVEN else FRESH


@cython.cfunc
@cython.inline
def _add_totals(flow: FlowPtr, packet: PacketPtr, forward: cython.bint, counts: CountsPtr) -> cython.int:
    tcp_flags: cython.int = packet.flags if flow.proto == TCP else 0
    payload: cython.uint = min(packet.payload_bytes, PAYLOAD_LIMIT)
    flow.last_ns = max(flow.last_ns, packet.time_ns)
    if forward:
        flow.sent_packets += packet.count
        flow.sent_bytes += packet.ip_bytes
        flow.sent_payload = min(flow.sent_payload + payload, PAYLOAD_LIMIT)
        flow.sent_flags |= tcp_flags
        counts.sent_bytes += payload
    else:
        flow.back_packets += packet.count
        flow.back_bytes += packet.ip_bytes
        flow.back_payload = min(flow.back_payload + payload, PAYLOAD_LIMIT)
        flow.back_flags |= tcp_flags
        counts.back_bytes += payload
    return 0


@cython.cfunc
def _follow_attempt(flow: FlowPtr, packet: PacketPtr, forward: cython.bint, counts: CountsPtr) -> cython.int:
    """TCP that has shown no progress yet."""
    control: cython.int = packet.flags & (SYN | ACK | RST)
    if control & RST:
        if not forward and not flow.traits & ENDED:
            counts.refused += 1
        flow.traits |= ENDED
    elif control == SYN | ACK and not forward:
        flow.traits |= SYN_ACKED
        flow.ack = packet.seq + 1
    elif control == ACK and not flow.traits & ENDED and _makes_progress(flow, packet, forward):
        if forward and flow.traits & SYN_OPENED and flow.traits & SYN_ACKED and packet.ack == flow.ack:
            flow.traits |= HANDSHAKE
            counts.handshakes += 1
        _prove(flow, counts)
        counts.sessions += (flow.traits & SYN_OPENED) != 0
    if forward:
        counts.syns += packet.count if control == SYN else 0
        counts.odd_packets += packet.count if _has_odd_flags(packet.flags) else 0
        flow.seq = packet.seq
        flow.ack = packet.ack if packet.flags & ACK else flow.ack
    return 0


@cython.cfunc
@cython.inline
def _makes_progress(flow: FlowPtr, packet: PacketPtr, forward: cython.bint) -> cython.bint:
    """Whether this ACK continues what came before, as one with made-up numbers would not."""
    if flow.sent_packets == 0:
        return False
    if not forward:
        return not flow.traits & SYN_OPENED or packet.payload_bytes > 0 or (packet.flags & FIN) != 0
    seq_step: cython.uint = packet.seq - flow.seq
    ack_step: cython.uint = 0 if flow.traits & SYN_OPENED else packet.ack - flow.ack
    return seq_step < PLAUSIBLE_STEP and ack_step < PLAUSIBLE_STEP and seq_step + ack_step > 0


@cython.cfunc
@cython.inline
def _follow_session(flow: FlowPtr, packet: PacketPtr, forward: cython.bint, counts: CountsPtr) -> cython.int:
    if flow.traits & REPLY:  # its `src` is the server, and a server makes no requests
        return 0
    if packet.payload_bytes:
        _take_turn(flow, packet, forward, counts)
    if packet.flags & (FIN | RST):
        if not flow.traits & ENDED and flow.traits & SYN_OPENED:
            counts.ended += 1
            counts.lifetimes += max(packet.time_ns - flow.first_ns, 0) / 1e9
            counts.dismissed += not forward
            counts.empty += flow.sent_payload + flow.back_payload + packet.payload_bytes == 0
        flow.traits |= ENDED
    elif forward and packet.window < STALLED_WINDOW:
        counts.stalls += 1
    return 0


@cython.cfunc
@cython.inline
def _take_turn(flow: FlowPtr, packet: PacketPtr, forward: cython.bint, counts: CountsPtr) -> cython.int:
    if forward:
        counts.requests += not flow.traits & AWAITING
        counts.pushes += packet.count if packet.payload_bytes < PUSH_BYTES * packet.count else 0
        flow.message_size = min(flow.message_size + min(packet.payload_bytes, BULK_BYTES), BULK_BYTES)
        if packet.flags & PSH:
            change: cython.int = abs(cython.cast(cython.int, flow.message_size) - flow.last_size)
            counts.repeats += flow.message_size < BULK_BYTES and change <= flow.message_size // 32
            flow.last_size, flow.message_size = flow.message_size, 0
        flow.traits |= AWAITING
    else:
        flow.traits &= ~AWAITING
    return 0


@cython.cfunc
def _follow_datagram(flow: FlowPtr, packet: PacketPtr, forward: cython.bint, counts: CountsPtr) -> cython.int:
    if not forward and not flow.traits & PROVEN:
        if _is_icmp_error(packet):
            counts.refused += 1
        else:
            _prove(flow, counts)
    elif flow.traits & (REPLY | PROVEN) == REPLY and flow.sent_packets > 2 and port_class(flow.src_port) == WEB_PORT:
        _prove(flow, counts)  # a QUIC download, of which only this direction is seen
    if forward:
        counts.fragments += packet.count if packet.marks else 0
        if flow.proto == UDP:
            counts.datagrams += _wire_packets(packet)
        elif _is_icmp(packet, 8, 128):
            counts.echoes += packet.count
        elif _is_icmp_error(packet):
            counts.icmp_errors += packet.count
        elif flow.proto not in (ICMP, ICMP6, ARP) and not flow.traits & PROVEN:
            counts.odd_packets += packet.count
    if not flow.traits & REPLY and not packet.marks & LATER_FRAGMENT:
        counts.requests += forward and flow.traits & PROVEN != 0 and not flow.traits & AWAITING
        flow.traits = flow.traits | AWAITING if forward else flow.traits & ~AWAITING
    return 0


@cython.cfunc
@cython.inline
def _count_loose(flow: FlowPtr, packet: PacketPtr, counts: CountsPtr) -> cython.int:
    packets: cython.uint = packet.count if flow.proto == TCP else _wire_packets(packet)
    size: cython.ushort = packet.payload_bytes // max(packet.count, 1)
    counts.loose_packets += packets
    counts.loose_bytes += packet.payload_bytes
    counts.reply_bytes += packet.payload_bytes if flow.traits & REPLY else 0
    counts.same_size += packets if flow.sent_packets and size == flow.last_size else packets - 1
    counts.fragments += packets if packet.marks and flow.proto == TCP else 0
    flow.last_size = size
    return 0


@cython.cfunc
@cython.inline
def _prove(flow: FlowPtr, counts: CountsPtr) -> cython.int:
    """Take back what the flow was charged while it was in doubt."""
    flow.traits |= PROVEN
    counts.unproven -= 1
    counts.replies -= (flow.traits & REPLY) != 0
    counts.strays -= flow.proto == TCP and not flow.traits & (SYN_OPENED | FLIPPED)
    if flow.sent_packets <= 3:  # a longer run may be old, and have faded from the windows already
        counts.loose_packets -= flow.sent_packets
        counts.loose_bytes -= flow.sent_payload
        counts.reply_bytes -= flow.sent_payload if flow.traits & REPLY else 0
    return 0


@cython.cfunc
@cython.inline
def _wire_packets(packet: PacketPtr) -> cython.uint:
    packets: cython.uint = max(packet.count, (packet.payload_bytes + DATAGRAM_BYTES - 16) // DATAGRAM_BYTES)
    return max(packets, 1)


@cython.cfunc
@cython.inline
def _has_odd_flags(flags: cython.int) -> cython.bint:
    """No real stack sends these: nothing set, FIN without ACK, or SYN with FIN or RST."""
    return not flags & (SYN | ACK | RST) or (flags & SYN != 0 and flags & (FIN | RST) != 0)


@cython.cfunc
@cython.inline
def _is_icmp(packet: PacketPtr, type4: cython.int, type6: cython.int) -> cython.bint:
    found: cython.bint = packet.flags == (type4 if packet.proto == ICMP else type6)
    return found and packet.proto in (ICMP, ICMP6) and not packet.marks & LATER_FRAGMENT


@cython.cfunc
@cython.inline
def _is_icmp_error(packet: PacketPtr) -> cython.bint:
    return _is_icmp(packet, 3, 1) or _is_icmp(packet, 11, 3)


@cython.cfunc
def _to_group(packet: PacketPtr) -> cython.bint:
    group: cython.bint = packet.dst_hi >> 56 == 0xFF
    if is_ipv4(packet.dst_hi, packet.dst_lo):
        group = packet.dst_lo >> 28 & 15 == 14 or packet.dst_lo == EVERY_STATION
        # A subnet's broadcast. The MAC alone will not do: some tools send everything to it.
        group |= packet.dst_mac == EVERY_STATION and packet.dst_lo & 7 == 7 and packet.proto not in (ARP, TCP)
    return group


@cython.cfunc
def _looks_like_reply(packet: PacketPtr) -> cython.bint:
    if packet.proto == TCP and (packet.flags & SYN or _has_odd_flags(packet.flags)):
        return bool(packet.flags & (SYN | ACK) == SYN | ACK)
    if packet.proto in (TCP, UDP):
        return is_server_port(packet.src_port, packet.dst_port, packet.proto == UDP)
    if packet.proto == ARP:
        return bool(packet.flags == 2)
    return _is_icmp(packet, 0, 129) or _is_icmp_error(packet)
