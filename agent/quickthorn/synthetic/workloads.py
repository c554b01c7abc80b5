"""The two standard loads for timing. Each yields exactly the packets asked for, in bounded memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from quickthorn.meter.records import ACK, FIN, PSH, SYN, TCP, UDP, Packets
from quickthorn.synthetic.flows import UP, Events, Flows, events, make_flows, render, unrolled
from quickthorn.synthetic.hosts import hosts, internet, numbered

START_S = 1_767_225_600.0
FLOOD_TARGET = "192.168.1.10"
_BLOCK_PACKETS = 65536
_SHORTEST_FLOW = 8


def mixed(packets: int, *, flows: int = 20_000, packets_per_s: float = 20_000, seed: int = 0) -> Iterator[Packets]:
    """Two-way flows of heavy-tailed length between 200 devices and 2,000 servers: 80% TCP, the rest UDP.

    There are fewer flows than asked for where each would get under eight packets.
    """
    rng = np.random.default_rng(seed)
    count = max(1, min(flows, packets // _SHORTEST_FLOW))
    weights = np.minimum(rng.pareto(1.1, count), 2000) + 1e-9
    shortest = min(_SHORTEST_FLOW, packets)
    lengths = shortest + rng.multinomial(packets - shortest * count, weights / weights.sum())
    span_s = packets / packets_per_s
    lasts_s = span_s * np.minimum(1, np.sqrt(lengths / max(1, packets / 1000)) * rng.uniform(0.02, 1, count))
    begins_s, gaps_s = rng.random(count) * (span_s - lasts_s), np.maximum(lasts_s, 1e-9) / np.maximum(lengths, 1)
    protos = np.where(rng.random(count) < 0.8, TCP, UDP)
    clients = rng.choice(numbered("192.168.1.0/24", np.arange(10, 210)), count)
    ports = np.where(protos == TCP, rng.choice([443, 443, 443, 80, 8883], count), 443)
    table = make_flows(rng, START_S + begins_s, clients, rng.choice(internet(rng, 2000), count), ports)
    done = np.zeros(count, np.int64)
    for until_s in [*np.arange(0, span_s, _BLOCK_PACKETS / packets_per_s)[1:], np.inf]:
        due = np.clip(np.ceil((until_s - begins_s) / gaps_s), 0, lengths).astype(np.int64)
        flow, rank = unrolled(due - done)
        rank += done[flow]
        done = due
        yield render(table, _transfer(rng, table, flow, rank, lengths[flow] - rank, protos, gaps_s), protos)


def _transfer(
    rng: np.random.Generator,
    table: Flows,
    flow: NDArray[np.int64],
    rank: NDArray[np.int64],
    left: NDArray[np.int64],
    protos: NDArray[np.int64],
    gaps_s: NDArray[np.float64],
) -> Events:
    """A handshake, a request, two packets down for each one up, and a close."""
    is_tcp = protos[flow] == TCP
    up = np.select([left <= 3, rank <= 2], [left != 2, rank != 1], rank % 3 == 0)
    size = np.where(up, np.where(is_tcp, 0, 40), np.where(table["client_port"][flow] % 4, 1400, 300))
    size = np.where(rank == 3, rng.integers(100, 600, len(flow)), size) * ~(is_tcp & ((rank <= 2) | (left <= 3)))
    flags = np.select(
        [rank == 0, rank == 1, (left == 3) | (left == 2), size > 0], [SYN, SYN | ACK, FIN | ACK, PSH | ACK], ACK
    )
    return events(flow, rank * gaps_s[flow], up, size, flags * is_tcp)


def flood(packets: int, *, packets_per_s: float = 100_000, seed: int = 0) -> Iterator[Packets]:
    """SYNs to one device from spoofed sources: one packet per flow."""
    rng = np.random.default_rng(seed)
    for first in range(0, packets, _BLOCK_PACKETS):
        each = np.arange(min(_BLOCK_PACKETS, packets - first))
        starts_s, ports = START_S + (first + each) / packets_per_s, rng.integers(1024, 65536, len(each))
        table = make_flows(rng, starts_s, internet(rng, len(each)), hosts(FLOOD_TARGET), 80, client_port=ports)
        yield render(table, events(each, 0, UP, 0, SYN), TCP)
