# cython: boundscheck=True
"""Works out, from a record's totals and flags, the least eventful run of packets that would have given them."""

import cython
from cython.cimports.quickthorn.ipfix.player import ASKING, OPENING, RecordPtr, ScriptPtr
from cython.cimports.quickthorn.meter.records import ACK, FIN, ICMP, ICMP6, NS_PER_S, PSH, RST, SYN, TCP, UDP, is_ipv4
from cython.cimports.quickthorn.meter.services import WEB_PORT, is_server_port, port_class

ANSWER_NS = cython.declare(cython.longlong, 1_000_000)  # exporters tell the time in ms, so a tie goes to the client
TCP_HEADER = cython.declare(cython.int, 32)  # with timestamps, as most stacks send it
MOST_TCP_HEADER = cython.declare(cython.uint, 44)
QUIC_SINGLES = cython.declare(cython.int, 3)  # after as many packets the meter takes a web port's UDP for a download


def write_script(script: ScriptPtr) -> cython.int:
    """The script's record is as it came, and is left describing the body."""
    record: RecordPtr = cython.address(script.record)
    ip_header: cython.int = 20 if is_ipv4(record.src_hi, record.src_lo) else 40
    _discount_sampling(record)
    record.bytes -= min(record.bytes, record.packets * ip_header)
    script.opening = script.closing = 0
    script.header_bytes = ip_header
    answers: cython.bint = False
    if record.proto == TCP:
        answers = _script_tcp(script)
        script.header_bytes += TCP_HEADER
    elif record.proto in (UDP, ICMP, ICMP6):
        answers = _is_server(record) if record.proto == UDP else record.flags not in (8, 128)
        record.bytes -= min(record.bytes, record.packets * 8)
        script.header_bytes += 8
    record.start_ns += ANSWER_NS * answers
    record.end_ns += ANSWER_NS * answers
    seconds: cython.ulonglong = (record.end_ns - record.start_ns) // NS_PER_S
    is_quic: cython.bint = record.proto == UDP and port_class(record.src_port) == WEB_PORT
    script.singles = QUIC_SINGLES if is_quic else not script.opening
    script.steps = min(record.packets, seconds + 1 + max(script.singles, 1))
    # A server that got to speak was asked to, so the flow is turned the right way whichever record comes first.
    script.step = ASKING if script.opening == SYN | ACK else OPENING if script.opening else 0
    return 0


@cython.cfunc
def _discount_sampling(record: RecordPtr) -> cython.int:
    """A flow's first sample shows only that the flow exists. Scaled up, one DNS query would be a burst of hundreds."""
    if record.sampling > 1 and record.packets >= record.sampling:
        size: cython.ulonglong = record.bytes // record.packets
        record.packets -= record.sampling - 1
        record.bytes = size * record.packets
    return 0


@cython.cfunc
def _script_tcp(script: ScriptPtr) -> cython.bint:
    """Returns whether the record is the answering side's."""
    record: RecordPtr = cython.address(script.record)
    flags: cython.int = record.flags & 0x3F or _guess_flags(record)
    has_payload: cython.bint = (
        flags & PSH != 0 and flags & ACK != 0
    ) or record.bytes > record.packets * MOST_TCP_HEADER
    record.bytes = record.bytes - min(record.bytes, record.packets * TCP_HEADER) if has_payload else 0
    record.flags = flags
    if not flags & ACK:  # an attempt, perhaps given up with a reset
        if flags & SYN and flags & RST and record.packets > 1:
            record.flags, script.closing = SYN, RST
            record.packets -= 1
        return bool(flags == RST)
    answers: cython.bint = _is_server(record)
    if not has_payload and (flags == RST | ACK or (flags == SYN | ACK and (answers or record.packets == 1))):
        return True  # all that an attempt got
    if record.packets == 1 and record.sampling <= 1:
        return answers
    if flags & SYN:
        script.opening = SYN | ACK if answers else SYN
    if flags & (FIN | RST):
        script.closing = ACK | (FIN if flags & FIN else RST)
    least: cython.ulonglong = 1 if script.opening else 2
    ends: cython.ulonglong = (script.opening != 0) + (script.closing != 0)
    # It takes two packets to show progress, and of a sampled flow there were surely more.
    record.packets = max(record.packets - min(record.packets, ends), least)
    record.flags = ACK
    return answers


@cython.cfunc
def _guess_flags(record: RecordPtr) -> cython.int:
    """Open vSwitch and pflow export no flags. Packets with no payload tell by their size what they are."""
    size: cython.ulonglong = record.bytes // record.packets
    uniform: cython.bint = size * record.packets == record.bytes
    from_server: cython.bint = is_server_port(record.src_port, record.dst_port, False)
    to_server: cython.bint = is_server_port(record.dst_port, record.src_port, False)
    flags: cython.int = SYN | ACK if from_server else SYN
    if uniform and size in (24, 28, 36, 40, 44):  # only a SYN has these options
        return flags
    if uniform and size == 20 and (to_server or record.packets <= 3):
        flags = SYN if to_server else RST | ACK
    elif record.goes_on or record.sampling > 1:
        flags = ACK
    elif record.packets > 3 or size > MOST_TCP_HEADER:
        flags = SYN | ACK | FIN
    return flags


@cython.cfunc
def _is_server(record: RecordPtr) -> cython.bint:
    """Both sides of a connection show the same flags, so the ports must tell."""
    if is_server_port(record.dst_port, record.src_port, record.proto == UDP):
        return False
    return is_server_port(record.src_port, record.dst_port, record.proto == UDP) or record.src_port < record.dst_port
