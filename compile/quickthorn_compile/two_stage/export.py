"""What a router or switch would export of some traffic, and what the collector would make of that."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.ipfix.player import Player
from quickthorn.ipfix.records import RECORD, Records
from quickthorn.ipfix.timeline import SECOND, delay
from quickthorn.meter.merge import Merger
from quickthorn.meter.records import ARP, FIN, PACKET, RST, TCP, Packets

_ENDS = ("src_hi", "src_lo", "dst_hi", "dst_lo", "src_port", "dst_port", "proto")
_MILLISECOND = SECOND // 1000


class Exporter(NamedTuple):
    active_s: int
    idle_s: int
    has_flags: bool = True
    sampling: int = 1


SWITCH = Exporter(1, 1, has_flags=False)
"""Open vSwitch, as docs/sdn.md sets it up."""
ROUTER = Exporter(60, 15)
FIREWALL = Exporter(3600, 30, has_flags=False)
"""pf's pflow, which exports whole connections."""


def as_one_link(packets: Packets) -> Packets:
    """A capture from several interfaces, with each packet once. The meter then drops none, and delays none."""
    merger = Merger(active=False)
    merged = np.concatenate([merger.push(packets), merger.release()], dtype=PACKET)
    merged["link"] = 0
    return merged


def exported(packets: Packets, exporter: Exporter, rng: np.random.Generator) -> tuple[Records, NDArray[np.int64]]:
    """The records, and when each is sent."""
    seen = packets.compress(packets["proto"] != ARP)
    if exporter.sampling > 1:
        sampled = rng.binomial(seen["count"], 1 / exporter.sampling)
        seen["ip_bytes"] = seen["ip_bytes"] // seen["count"] * sampled
        seen["count"] = sampled
        seen = seen.compress(sampled > 0)
    if not len(seen):
        return np.empty(0, RECORD), np.empty(0, np.int64)
    keys = _keys(seen)
    order = np.lexsort((seen["time_ns"], keys))
    times_ns = seen["time_ns"][order] // _MILLISECOND * _MILLISECOND
    starts_flow, starts_record = _starts(keys[order], times_ns, exporter)
    firsts = np.flatnonzero(starts_record)
    lasts = np.append(firsts[1:], len(order)) - 1
    records = np.zeros(len(firsts), RECORD)
    for name in _ENDS:
        records[name] = seen[name][order[firsts]]
    records["start_ns"], records["end_ns"], records["sampling"] = times_ns[firsts], times_ns[lasts], exporter.sampling
    for name, field in (("packets", "count"), ("bytes", "ip_bytes")):
        records[name] = np.add.reduceat(seen[field][order].astype("u8"), firsts) * exporter.sampling
    is_tcp = records["proto"] == TCP
    records["flags"] = np.bitwise_or.reduceat(seen["flags"][order], firsts) * (exporter.has_flags | ~is_tcp)
    records["goes_on"] = ~np.append(starts_flow[1:], True)[lasts] | (exporter.active_s <= exporter.idle_s)
    waits_s = np.where(is_tcp & (records["flags"] & (FIN | RST) > 0), 1, exporter.idle_s)
    return records, np.minimum(records["end_ns"] + waits_s * SECOND, records["start_ns"] + exporter.active_s * SECOND)


def played(packets: Packets, exporter: Exporter, rng: np.random.Generator) -> Packets:
    """What the meter gets from a collector that has settled on the exporter's delay, which is `idle_s`."""
    records, sent_ns = exported(packets, exporter, rng)
    delay(records, exporter.idle_s * SECOND, sent_ns)
    player = Player(len(records) + 1)
    player.add(records)
    parts = [np.empty(0, PACKET), *(part.copy() for part in player.play(player.last_ns + SECOND))]
    return np.concatenate(parts, dtype=PACKET)


def _keys(packets: Packets) -> NDArray[np.uint64]:
    """One for each one-way flow. ICMP's types are flows of their own."""
    keys = np.where(packets["proto"] == TCP, 0, packets["flags"]).astype(np.uint64)
    for name in _ENDS:
        keys = (keys ^ packets[name]) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def _starts(
    keys: NDArray[np.uint64], times_ns: NDArray[np.int64], exporter: Exporter
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which packets, sorted by flow, come first after an idle time-out; and which after either time-out."""
    starts_flow = np.append(True, (keys[1:] != keys[:-1]) | (np.diff(times_ns) > exporter.idle_s * SECOND))
    parts = (times_ns - times_ns[starts_flow][np.cumsum(starts_flow) - 1]) // (exporter.active_s * SECOND)
    return starts_flow, starts_flow | np.append(True, parts[1:] != parts[:-1])
