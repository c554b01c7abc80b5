"""Puts flagged flows into words: which of them belong together, and between whom."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Finding
from quickthorn.meter.records import FLIPPED, HANDSHAKE, REPLY, TCP, UDP, address_text, mac_text, protocol_name
from quickthorn.meter.stations import Stations

MOST = 0.75
CROWD = 4
"""The flows of a host with this many peers are one story. With fewer, each pair of hosts has its own."""


def turned(flows: NDArray[Any], where: NDArray[np.bool_] | bool = True) -> NDArray[Any]:
    """Swap, in place, the ends of the flows that began with a SYN-ACK, so that `src` is the initiator."""
    rows = np.flatnonzero((flows["traits"] & FLIPPED != 0) & where)
    if len(rows):
        for field in ("hi", "lo", "port", "mac"):
            src, dst = flows[f"src_{field}"], flows[f"dst_{field}"]
            src[rows], dst[rows] = dst[rows], src[rows]
        flows["traits"][rows] ^= FLIPPED | REPLY
    return flows


def flow_groups(flows: NDArray[Any], most: int) -> Iterator[NDArray[np.intp]]:
    """The positions of the flows of the busiest host or pair of hosts, then those of the next busiest."""
    sources, targets = _hosts(flows, "src"), _hosts(flows, "dst")
    left = np.arange(len(flows))
    for _ in range(most):
        if len(left) <= 1:
            yield from [left] if len(left) else []
            return
        ends = sources[left], targets[left]
        of_source, of_target = _commonest(ends[0]), _commonest(ends[1])
        group, peers = (of_source, ends[1]) if of_source.sum() >= of_target.sum() else (of_target, ends[0])
        if _distinct(peers[group]) < CROWD:
            group &= peers == peers[group][_commonest(peers[group]).argmax()]
        yield left[group]
        left = left[~group]


def describe_flows(flows: NDArray[Any], stations: Stations) -> Finding:
    sources, targets = _hosts(flows, "src"), _hosts(flows, "dst")
    src, dst, sender, port, proto = (
        _typical(flows, values) for values in (sources, targets, flows["src_mac"], flows["dst_port"], flows["proto"])
    )
    counts = {"flows": len(flows), "sources": _distinct(sources), "targets": _distinct(targets)}
    src_ip, src_mac = _host(src, "src", stations)
    dest_ip, dest_mac = _host(dst, "dst", stations)
    protocol = None if proto is None else int(proto["proto"])
    dest_port = int(port["dst_port"]) if port is not None and protocol in (TCP, UDP) else None
    mac = 0 if sender is None else int(sender["src_mac"])
    forger_ip = stations.claimed_address(mac) if mac and not src_ip else None
    source, target = src_ip or f"{counts['sources']:,} hosts", dest_ip or f"{counts['targets']:,} hosts"
    amount = "a flow" if len(flows) == 1 else f"{len(flows):,} flows"
    service = "" if dest_port is None else f" on port {dest_port}"
    return Finding(
        started_s=int(flows["first_ns"].min()) / 1e9,
        src_ip=src_ip,
        dest_ip=dest_ip,
        src_port=int(src["src_port"]) if src_ip and dest_ip and dest_port is not None else None,
        dest_port=dest_port,
        proto=None if protocol is None else protocol_name(protocol),
        src_mac=mac_text(mac) if forger_ip else src_mac if mac else None,
        dest_mac=dest_mac,
        sender_mac=mac_text(mac) if src_ip else None,
        forger_ip=forger_ip,
        weight=len(flows),
        replies=_mostly(flows, REPLY),
        source_verified=bool(src_ip) and sender is not None and _mostly(flows, HANDSHAKE),
        summary=f"{source} sent {target} {amount}{service} that the model flagged",
        evidence={name: count for name, count in counts.items() if count > 1 or name == "flows"},
    )


def _hosts(flows: NDArray[Any], end: str) -> NDArray[np.uint64]:
    """One number for each address."""
    return np.asarray(flows[f"{end}_hi"] * np.uint64(0x9E3779B97F4A7C15) + flows[f"{end}_lo"])


def _host(flow: Any, end: str, stations: Stations) -> tuple[str | None, str | None]:
    if flow is None:
        return None, None
    hi, lo, mac = (int(flow[f"{end}_{field}"]) for field in ("hi", "lo", "mac"))
    return address_text(hi, lo), mac_text(mac) if stations.owns(mac, hi, lo) else None


def _commonest(values: NDArray[Any]) -> NDArray[np.bool_]:
    same = values == values[0]
    if 2 * np.count_nonzero(same) < len(values):
        distinct, counts = np.unique(values, return_counts=True)
        same = values == distinct[counts.argmax()]
    return np.asarray(same)


def _distinct(values: NDArray[Any]) -> int:
    return 1 if len(values) == 1 else 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _typical(flows: NDArray[Any], values: NDArray[Any]) -> Any:
    """A flow with the value that three quarters of them have, or None."""
    if len(flows) == 1:
        return flows[0]
    same = values == np.sort(values)[len(values) // 2]
    return flows[same.argmax()] if np.count_nonzero(same) >= MOST * len(flows) else None


def _mostly(flows: NDArray[Any], trait: int) -> bool:
    return bool(np.count_nonzero(flows["traits"] & trait) >= MOST * len(flows))
