"""The building blocks: who talks (flows), what is sent when (events), and the packets that result.

Every argument broadcasts, so one call describes one flow or a million.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickthorn.meter.records import ACK, ARP, FIN, ICMP, ICMP6, PACKET, SYN, TCP, UDP, Packets
from quickthorn.synthetic.hosts import HOST, Hosts, is_ipv4

GRE, ESP = 47, 50
URG, ECE, CWR = 32, 64, 128
UP, DOWN = True, False

Flows = NDArray[Any]
FLOW = np.dtype(
    [
        ("start_s", "f8"),
        ("rtt_s", "f8"),
        ("client", HOST),
        ("server", HOST),
        ("next_seq", "u4", 2),  # the client's, then the server's
        ("client_port", "u2"),
        ("server_port", "u2"),
    ]
)

Events = NDArray[Any]
EVENT = np.dtype([("at_s", "f8"), ("size", "i8"), ("flow", "i4"), ("up", "?"), ("flags", "u1")], align=True)
"""`size` bytes of payload, `at_s` after the start of flow number `flow`, sent by its client if `up`."""


def make_flows(
    rng: np.random.Generator,
    start_s: ArrayLike,
    client: Hosts,
    server: Hosts,
    port: ArrayLike = 0,
    *,
    client_port: ArrayLike | None = None,
    rtt_s: ArrayLike = 0.02,
) -> Flows:
    """Unless they are given, client ports are ephemeral and repeat only when the range is used up."""
    shapes = (np.shape(column) for column in (start_s, client, server, port, rtt_s))
    flows = np.zeros(np.broadcast_shapes((1,), *shapes), FLOW)
    if client_port is None:
        client_port = 32768 + (rng.integers(28232) + 7919 * np.arange(len(flows))) % 28232
    flows["start_s"], flows["rtt_s"], flows["client"], flows["server"] = start_s, rtt_s, client, server
    flows["client_port"], flows["server_port"] = client_port, port
    flows["next_seq"] = rng.integers(2**32, size=(len(flows), 2))
    return flows


def events(flow: ArrayLike, at_s: ArrayLike, up: ArrayLike, size: ArrayLike = 0, flags: ArrayLike = 0) -> Events:
    columns = {"flow": flow, "at_s": at_s, "up": up, "size": size, "flags": flags}
    made = np.zeros(np.broadcast_shapes((1,), *map(np.shape, columns.values())), EVENT)
    for name, column in columns.items():
        made[name] = column
    return made


def joined(parts: Iterable[NDArray[Any]], dtype: np.dtype[Any] = EVENT) -> NDArray[Any]:
    """Concatenate records as plain bytes, which is several times faster than field by field."""
    plain = f"V{dtype.itemsize}"
    return np.concatenate([np.empty(0, plain), *(part.view(plain) for part in parts)]).view(dtype)


def merged(parts: Iterable[Packets]) -> Packets:
    """One array, in time order."""
    packets = joined(parts, PACKET)
    return packets.take(np.argsort(packets["time_ns"], kind="stable"))


def shifted(packets: Packets, seconds: float) -> Packets:
    moved = joined([packets], PACKET)
    moved["time_ns"] += round(seconds * 1e6) * 1000
    return moved


def unrolled(counts: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For counts [2, 3]: the owners [0, 0, 1, 1, 1] and the ranks [0, 1, 0, 1, 2]."""
    sizes = np.atleast_1d(counts).astype(np.int64)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]


def dialogue(flows: Flows, *steps: tuple[ArrayLike, bool, ArrayLike]) -> Events:
    """Each flow takes the same (pause_s, up, size) steps. Each also takes half a round trip; size 0 skips one."""
    at_s = np.zeros(len(flows))
    said = []
    for pause_s, up, size in steps:
        at_s = at_s + np.asarray(pause_s) + flows["rtt_s"] / 2
        said.append(events(np.arange(len(flows)), at_s, up, size))
    everything = joined(said)
    return everything.compress(everything["size"] > 0)


def replies(flows: Flows, asked: Events, size: ArrayLike, flags: ArrayLike = 0, pause_s: ArrayLike = 0) -> Events:
    """An answer to each event, half a round trip later."""
    at_s = asked["at_s"] + flows["rtt_s"][asked["flow"]] / 2 + pause_s
    return events(asked["flow"], at_s, ~asked["up"], size, flags)


def render(flows: Flows, sent: Events, proto: ArrayLike) -> Packets:
    """One packet per event, in time order. `proto` may be given per flow.

    The flows' sequence numbers advance, so a later call goes on where this one stopped.
    """
    times_us = np.rint((flows["start_s"][sent["flow"]] + sent["at_s"]) * 1e6).astype(np.int64)
    order = np.argsort(times_us, kind="stable")
    sent = sent.take(order)
    packets: Packets = _templates(flows, proto).take(2 * sent["flow"] + ~sent["up"])
    packets["time_ns"] = times_us[order] * 1000
    packets["flags"] = sent["flags"]
    packets["payload_bytes"] = sent["size"]
    packets["ip_bytes"] += sent["size"].astype("u4")
    if np.any(np.equal(proto, TCP)):
        is_tcp = packets["proto"] == TCP
        seq, ack = _sequence_numbers(flows, sent)
        packets["seq"], packets["ack"] = seq * is_tcp, ack * (is_tcp & (sent["flags"] & ACK > 0))
    packets["ip_id"] = np.arange(len(packets)) * (packets["src_hi"] == 0) * (packets["proto"] != ARP)
    return packets


def _templates(flows: Flows, proto: ArrayLike) -> Packets:
    """What all packets of a flow share: row 2i for flow i's client, row 2i + 1 for its server."""
    both = np.zeros((len(flows), 2), PACKET)
    protos = np.broadcast_to(proto, len(flows))
    has_ports = np.isin(protos, (TCP, UDP))
    for side, (sender, receiver) in enumerate((("client", "server"), ("server", "client"))):
        for end, role in (("src", sender), ("dst", receiver)):
            for part in ("hi", "lo", "mac"):
                both[f"{end}_{part}"][:, side] = flows[role][part]
            both[f"{end}_port"][:, side] = flows[f"{role}_port"] * has_ports
    header_bytes = np.select([protos == TCP, np.isin(protos, (UDP, ICMP, ICMP6))], [20, 8])
    network_bytes = np.select([protos == ARP, is_ipv4(flows["client"]["hi"], flows["client"]["lo"])], [28, 20], 40)
    both["count"] = 1
    both["proto"] = protos[:, None]
    both["header_bytes"] = header_bytes[:, None]
    both["ip_bytes"] = (network_bytes + header_bytes)[:, None]
    both["window"] = np.where(protos == TCP, 64240, 0)[:, None]
    return both.reshape(-1)


def _sequence_numbers(flows: Flows, sent: Events) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Each segment starts where its sender's last one ended, and acknowledges all that the peer has sent."""
    by_flow = np.argsort(sent["flow"], kind="stable")
    flow, up = sent["flow"][by_flow], sent["up"][by_flow]
    length = (sent["size"] + (sent["flags"] & (SYN | FIN) > 0))[by_flow].astype("u4")
    bounds = np.concatenate([[0], np.cumsum(np.bincount(flow, minlength=len(flows)))])
    reached = []
    for side, is_sender in enumerate((up, ~up)):
        before = np.zeros(len(flow) + 1, "u4")
        np.cumsum(length * is_sender, out=before[1:])
        reached.append(before[:-1] + (flows["next_seq"][:, side] - before[bounds[:-1]])[flow])
        flows["next_seq"][:, side] += np.diff(before[bounds])
    seq, ack = np.empty((2, len(flow)), "u4")
    seq[by_flow], ack[by_flow] = np.where(up, *reached), np.where(up, *reached[::-1])
    return seq, ack
