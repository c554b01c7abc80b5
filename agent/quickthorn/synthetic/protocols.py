"""Whole exchanges, as each protocol lays them out on the wire."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from quickthorn.meter.records import (
    ACK,
    ARP,
    FIN,
    FIRST_FRAGMENT,
    ICMP,
    ICMP6,
    LATER_FRAGMENT,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    Packets,
)
from quickthorn.synthetic.flows import DOWN, UP, Events, Flows, events, joined, merged, render, replies, unrolled
from quickthorn.synthetic.hosts import BROADCAST_MAC, is_ipv4

Ending = Literal["client", "server", "client-reset", "server-reset", "open"]
MTU = 1500


def tcp(
    flows: Flows,
    messages: Events,
    *,
    ending: Ending = "client",
    linger_s: ArrayLike = 0.0,
    bytes_per_s: float = 5e6,
    ack_every: int = 2,
    mss: int = 1440,
) -> Packets:
    """Accepted connections: the handshake, the messages in acknowledged segments, and the close.

    Message times count from the end of the handshake. `ending` says who closes, `linger_s` after the last segment.
    """
    each, half_s = np.arange(len(flows)), flows["rtt_s"] / 2
    handshake = [events(each, 0, UP, 0, SYN), events(each, half_s, DOWN, 0, SYN | ACK)]
    handshake.append(events(each, 2 * half_s, UP, 0, ACK))
    message, rank = unrolled(-(-messages["size"] // mss))
    data = messages.take(message)
    is_last = data["size"] <= (rank + 1) * mss
    data["size"] = np.minimum(data["size"] - rank * mss, mss)
    data["at_s"] += flows["rtt_s"][data["flow"]] + rank * (mss / bytes_per_s)
    data["flags"] = np.where(is_last, PSH | ACK, ACK)
    acked = data.compress(is_last | ((rank + 1) % ack_every == 0))
    # Before the next segment is due, so that each acknowledges something new.
    acks = events(acked["flow"], acked["at_s"] + min(mss / bytes_per_s / 2, 0.001), ~acked["up"], 0, ACK)
    end_s = flows["rtt_s"].copy()
    np.maximum.at(end_s, acks["flow"], acks["at_s"])
    return render(flows, joined([*handshake, acks, data, *_closing(flows, end_s + linger_s, ending)]), TCP)


def _closing(flows: Flows, at_s: ArrayLike, ending: Ending) -> list[Events]:
    if ending == "open":
        return []
    is_reset = ending.endswith("reset")
    first = events(np.arange(len(flows)), at_s, ending.startswith("client"), 0, (RST if is_reset else FIN) | ACK)
    if is_reset:
        return [first]
    second = replies(flows, first, 0, FIN | ACK)
    return [first, second, replies(flows, second, 0, ACK)]


def tcp_attempts(
    flows: Flows,
    flags: ArrayLike = SYN,
    *,
    reply: ArrayLike = 0,
    then: int = 0,
    size: ArrayLike = 0,
    retries_s: tuple[float, ...] = (),
) -> Packets:
    """Segments that lead to no connection.

    `reply` is the flags of each flow's answer, 0 for none. The client follows a SYN-ACK with the flags `then`, if
    any, and repeats an unanswered segment at `retries_s`.
    """
    asked = events(np.arange(len(flows)), 0, UP, size, flags)
    answers = replies(flows, asked, 0, reply)
    is_answered = answers["flags"] > 0
    follow_ups = replies(flows, answers.compress((answers["flags"] & SYN > 0) & (then > 0)), 0, then)
    silent = asked.compress(~is_answered)
    # Each repeat starts from a fresh copy of the flows, since a retransmission keeps its sequence number.
    repeats = [events(silent["flow"], at_s, UP, silent["size"], silent["flags"]) for at_s in retries_s]
    rounds = [joined([asked, answers.compress(is_answered), follow_ups]), *repeats]
    return merged(render(flows.copy(), sent, TCP) for sent in rounds)


def udp(flows: Flows, *datagrams: Events) -> Packets:
    """Datagrams, in fragments where they exceed the MTU."""
    return fragmented(render(flows, joined(datagrams), UDP))


def fragmented(packets: Packets) -> Packets:
    """Split the packets that exceed the MTU."""
    if not np.any(packets["ip_bytes"] > MTU):
        return packets
    overhead = np.where(is_ipv4(packets["src_hi"], packets["src_lo"]), 20, 48)
    body, room = packets["payload_bytes"].astype(np.int64) + packets["header_bytes"], (MTU - overhead) // 8 * 8
    is_split = packets["ip_bytes"] > MTU
    whole, rank = unrolled(np.where(is_split, -(-body // room), 1))
    pieces, is_split = packets.take(whole), is_split[whole]
    for field in ("src_port", "dst_port", "header_bytes", "flags", "seq", "ack", "window"):
        pieces[field][rank > 0] = 0
    piece_bytes = np.minimum(body[whole] - rank * room[whole], room[whole])
    pieces["ip_bytes"][is_split] = (piece_bytes + overhead[whole])[is_split]
    pieces["payload_bytes"][is_split] = (piece_bytes - pieces["header_bytes"])[is_split]
    pieces["marks"][is_split] = np.where(rank > 0, LATER_FRAGMENT, FIRST_FRAGMENT)[is_split]
    return pieces


_ICMP_TYPES = {"echo": (8, 128), "echo-reply": (0, 129), "unreachable": (3, 1), "time-exceeded": (11, 3)}


def icmp(flows: Flows, sent: Events, meaning: str) -> Packets:
    """Messages of one meaning (echo, echo-reply, unreachable, time-exceeded), over each flow's IP version."""
    ipv4 = is_ipv4(flows["client"]["hi"], flows["client"]["lo"])
    typed = sent.copy()
    typed["flags"] = np.where(ipv4[sent["flow"]], *_ICMP_TYPES[meaning])
    return fragmented(render(flows, typed, np.where(ipv4, ICMP, ICMP6)))


def pings(flows: Flows, asked: Events, answered: ArrayLike = True) -> Packets:
    echoed = asked.compress(np.broadcast_to(answered, len(asked)))
    return merged([icmp(flows, asked, "echo"), icmp(flows, replies(flows, echoed, echoed["size"]), "echo-reply")])


def arp(flows: Flows, answered: ArrayLike = True) -> Packets:
    """Each client asks the whole link who has its server's address."""
    asked = events(np.arange(len(flows)), 0, UP, 0, 1)
    answers = replies(flows, asked.compress(np.broadcast_to(answered, len(asked))), 0, 2)
    packets = render(flows, joined([asked, answers]), ARP)
    packets["dst_mac"][packets["flags"] == 1] = BROADCAST_MAC
    return packets
