"""Packets as the models see them, and a flagged packet in words."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Batch, Finding, Input
from quickthorn.meter.meter import Meter
from quickthorn.meter.packet_counters import READINGS, PacketCounters
from quickthorn.meter.packet_features import COUNTERS, PACKET_FEATURES, SCOPES
from quickthorn.meter.records import TCP, UDP, address_text, mac_text, protocol_name
from quickthorn.meter.stations import Stations
from quickthorn.text import counted

Tally = dict[str, float]

MOST = 0.75
OWN_SHARE = 0.2
"""A source with less of its target's load is one of a crowd, or a bystander, and is not named."""
_SPREADER = np.uint64(0x9E3779B97F4A7C15)
NOUNS = {"scan": "probe", "slow_dos": "slow connection", "brute_force": "short connection"}


def packet_tap(_features: tuple[str, ...], meter: Meter, on_batch: Callable[[Batch], None]) -> PacketCounters:
    return PacketCounters(meter, lambda readings, ends: on_batch(PacketBatch(readings, ends, meter.stations)))


class PacketBatch:
    """One row for each packet. `ends` holds the hosts and ports of its flow."""

    input: Input = "packet"

    def __init__(self, readings: NDArray[Any], ends: NDArray[Any], stations: Stations) -> None:
        self.readings, self.ends, self._stations = readings, ends, stations

    @property
    def times_s(self) -> NDArray[np.float64]:
        return self.ends["time_s"]

    def rows(self, features: tuple[str, ...]) -> NDArray[np.float32]:
        numerators, ratios, denominators = _positions(features)
        values = self.readings.view(np.float32).reshape(len(self.readings), READINGS.itemsize // 4)
        rows = values.take(numerators, axis=1)
        if len(ratios):
            rows[:, ratios] /= np.maximum(values.take(denominators, axis=1), 1)
        return rows

    def representatives(self, flagged: NDArray[np.intp]) -> NDArray[np.intp]:
        """Of the packets that would tell of the same hosts in the same second, the last."""
        readings, ends = self.readings.take(flagged), self.ends.take(flagged)
        is_sweep, is_crowd = _spread(readings)
        sources, targets = (ends[f"{end}_hi"] + ends[f"{end}_lo"] for end in ("src", "dst"))
        keys = sources * (is_sweep | ~is_crowd) * _SPREADER + targets * (is_crowd | ~is_sweep)
        _, latest = np.unique((keys * _SPREADER + ends["time_s"].astype(np.uint64))[::-1], return_index=True)
        return np.sort(flagged[::-1][latest])

    def finding(self, row: int, kind: str) -> Finding:
        time_s, *halves, src_mac, dst_mac, src_port, dst_port, proto = self.ends[row].item()
        readings = self.readings[row]
        tallies = {scope: dict(zip(COUNTERS, readings[scope].item(), strict=True)) for scope in SCOPES}
        scope = _scope(tallies, kind)
        tally, service = tallies[scope], tallies[f"{scope}_service"]
        src_ip = None if scope == "target" else address_text(*halves[:2])
        dest_ip = None if scope == "source" else address_text(*halves[2:])
        replies, one_service = bool(readings["reply"]), _load(service) > MOST * _load(tally)
        port = dst_port if one_service and proto in (TCP, UDP) and not replies else None
        one_sender = scope == "target" and _load(tallies["sender"]) > MOST * _load(tally)
        forger_ip = self._stations.claimed_address(src_mac) if one_sender else None
        attempts = max(tally["flows_120s"], tally["loose_5s"], 1)
        return Finding(
            started_s=time_s,
            src_ip=src_ip,
            dest_ip=dest_ip,
            src_port=src_port if src_ip and dest_ip and port else None,
            dest_port=port,
            proto=protocol_name(proto),
            src_mac=mac_text(src_mac) if forger_ip or (src_ip and self._stations.owns(src_mac, *halves[:2])) else None,
            dest_mac=mac_text(dst_mac) if dest_ip and self._stations.owns(dst_mac, *halves[2:]) else None,
            sender_mac=mac_text(src_mac) if src_ip else None,
            forger_ip=forger_ip,
            weight=_load(tally),
            replies=replies,
            source_verified=src_ip is not None and proto == TCP and tally["handshakes_120s"] > MOST * attempts,
            summary=_summary(kind, src_ip, dest_ip, port, tally),
            evidence={name: round(value) for name, value in tally.items() if value >= 1},
        )


def _load(tally: Any) -> Any:
    """Of one tally, or of an array of them."""
    return tally["flows_120s"] + tally["loose_5s"] + tally["pushes_5s"] / 4


def _spread(tallies: Any) -> tuple[Any, Any]:
    """Whether the source has many targets, and whether the target has many sources."""
    source, target, pair = (_load(tallies[scope]) for scope in ("source", "target", "pair"))
    return (pair < OWN_SHARE * source) & (tallies["source"]["novel_120s"] >= 8), pair < OWN_SHARE * target


def _scope(tallies: dict[str, Tally], kind: str) -> str:
    """Whether this is one host's doing to another, one host's to many, or many hosts' to one."""
    is_sweep, is_crowd = _spread(tallies)
    if is_sweep and is_crowd:
        return (
            "source" if kind == "scan" and _load(tallies["source"]) > OWN_SHARE * _load(tallies["target"]) else "target"
        )
    return "source" if is_sweep else "target" if is_crowd else "pair"


def _summary(kind: str, src_ip: str | None, dest_ip: str | None, port: int | None, tally: Tally) -> str:
    novel = round(tally["novel_120s"])
    many = f"{novel:,} hosts" if novel > 1 else "several hosts"
    where = f" on port {port}" if port else f" on {novel:,} ports" if src_ip and dest_ip and novel > 1 else ""
    if kind in NOUNS:
        amount = counted(max(round(tally["flows_120s"]), 1), NOUNS[kind])
    else:
        packets = round(max(tally["loose_5s"], tally["pushes_5s"], tally["flows_5s"]))
        amount = f"a burst of {counted(packets, 'unrequested answer' if kind == 'amplification' else 'packet')}"
    return f"{src_ip or many} sent {amount} to {dest_ip or many}{where}"


@cache
def _positions(features: tuple[str, ...]) -> tuple[NDArray[np.intp], ...]:
    """Each feature's numerator among the readings; which features are ratios; and their denominators."""
    ratios = [column for column, name in enumerate(features) if PACKET_FEATURES[name][1] != "one"]
    numerators = [_position(PACKET_FEATURES[name][0]) for name in features]
    denominators = [_position(PACKET_FEATURES[features[column]][1]) for column in ratios]
    return tuple(np.array(each, np.intp) for each in (numerators, ratios, denominators))


def _position(reading: str) -> int:
    fields: Any = READINGS.fields
    scope, _, counter = reading.partition(".")
    layout, offset_bytes = fields[scope]
    return int(offset_bytes + (layout.fields[counter][1] if counter else 0)) // 4
