"""Puts a flagged window into words: who, at what, and the values behind it."""

from typing import Any, NamedTuple

from quickthorn.alert import Evidence
from quickthorn.batch import Finding
from quickthorn.meter.host_features import COUNTS, HORIZONS
from quickthorn.meter.records import ARP, ICMP, ICMP6, TCP, UDP, address_text, mac_text, protocol_name
from quickthorn.meter.stations import Stations
from quickthorn.text import counted, size_text

REPLY_SERVICE = 1 << 24
LONG_AGO_S = 1200
EVIDENCE = {
    "scan": ("peers", "ports", "flows", "unproven", "refused"),
    "flood": ("flows", "loose_packets", "syns", "echoes", "requests", "pushes", "sent_bytes", "peers"),
    "amplification": ("replies", "reply_bytes", "loose_packets", "fragments", "peers"),
    "slow_dos": ("sessions", "stalls", "sent_bytes", "peers"),
    "brute_force": ("sessions", "dismissed", "lookalikes", "requests", "peers"),
}
GENERAL_EVIDENCE = ("flows", "peers", "ports", "unproven", "sent_bytes", "back_bytes")


class Vote(NamedTuple):
    hi: int
    lo: int
    detail: int
    lead: float


class Traffic(NamedTuple):
    """What a sentence is made from."""

    source: str
    target: str
    service: str
    proto: int | None
    reflected_port: int | None
    counts: dict[str, int]
    held: int
    span: str


def describe_window(window: Any, kind: str, stations: Stations) -> Finding:
    src, dst, sender, service, proto = (_winner(window, vote) for vote in ("src", "dst", "sender", "service", "proto"))
    span_s, counts = _counts_since_start(window)
    has_port = service is not None and service.lo >> 16 & 0xFF in (TCP, UDP)
    reflected = service is not None and bool(service.lo & REPLY_SERVICE)
    port = service.lo & 0xFFFF if service and has_port else None
    src_ip, dest_ip = (address_text(vote.hi, vote.lo) if vote else None for vote in (src, dst))
    forger_ip = stations.claimed_address(sender.lo) if sender and not src else None
    carried = src._replace(detail=sender.lo) if src and sender else None  # by most frames, not by the latest
    traffic = Traffic(
        source=src_ip or _several(counts["peers"] if dest_ip else 0, "addresses"),  # which may be forged
        target=dest_ip or _several(counts["peers"] if src_ip else 0, "hosts"),
        service=_service_text(None if reflected else port, proto.lo if proto else None, counts["ports"]),
        proto=proto.lo if proto else None,
        reflected_port=port if reflected else None,
        counts=counts,
        held=round(float(window["levels"]["held"])),
        span=f"{span_s} s" if span_s < 120 else f"{span_s / 60:.0f} minutes",
    )
    recent = dict(zip(COUNTS, window["levels"]["short_term"].item(), strict=True))
    attempts = max(recent["flows"], recent["loose_packets"], recent["echoes"], 1)
    return Finding(
        started_s=float(window["started_s"]),
        src_ip=src_ip,
        dest_ip=dest_ip,
        src_port=service.detail if service and src and dst and has_port and not reflected else None,
        dest_port=None if reflected else port,
        proto=protocol_name(proto.lo) if proto else None,
        src_mac=mac_text(sender.lo) if sender and forger_ip else _own_mac(carried, stations),
        sender_mac=mac_text(carried.detail) if carried and carried.detail else None,
        dest_mac=_own_mac(dst, stations),
        forger_ip=forger_ip,
        weight=attempts + recent["requests"] + traffic.held,
        replies=reflected or recent["replies"] > recent["flows"] / 2 or recent["icmp_errors"] > attempts / 2,
        source_verified=bool(carried and window["levels"]["one_source"]) and _mostly_handshakes(window),
        summary=_SENTENCES.get(kind, _other)(traffic),
        evidence=_evidence(kind, traffic, span_s),
    )


def _winner(window: Any, name: str) -> Vote | None:
    """The value that at least three quarters of the window's traffic has."""
    vote = Vote(*window[name].item())
    return vote if vote.lead > window["votes"] / 2 else None


def _own_mac(host: Vote | None, stations: Stations) -> str | None:
    return mac_text(host.detail) if host and stations.owns(host.detail, host.hi, host.lo) else None


def _mostly_handshakes(window: Any) -> bool:
    """One real connection must not vouch for a flood that is forged in the same host's name."""
    counts = window["levels"]["medium_term"]
    attempts = max(counts["flows"], counts["loose_packets"], counts["echoes"], counts["datagrams"], 1)
    return bool(counts["handshakes"] > 0.75 * attempts)


def _counts_since_start(window: Any) -> tuple[int, dict[str, int]]:
    """The counts since the activity began, or of about the last five minutes if that was long ago; and their span."""
    age_s = max(round(float(window["time_s"] - window["started_s"])), 1)
    counts = window["burst"] if age_s <= LONG_AGO_S else window["levels"]["long_term"]
    span_s = age_s if age_s <= LONG_AGO_S else max(HORIZONS)
    return span_s, {name: max(round(value), 0) for name, value in zip(COUNTS, counts.item(), strict=True)}


def _evidence(kind: str, traffic: Traffic, span_s: int) -> Evidence:
    evidence: Evidence = {
        name: value for name in EVIDENCE.get(kind, GENERAL_EVIDENCE) if (value := traffic.counts[name])
    }
    if traffic.held > 1:
        evidence["held"] = traffic.held
    if traffic.reflected_port is not None:
        evidence["from_port"] = traffic.reflected_port
    return evidence | {"seconds": span_s}


def _service_text(port: int | None, proto: int | None, ports: int) -> str:
    if port is not None:
        return f"port {port}"
    if proto is not None and proto not in (TCP, UDP):
        return f"protocol {proto}" if protocol_name(proto).isdigit() else protocol_name(proto)
    return _several(ports, "ports")


def _several(count: int, plural: str) -> str:
    """A window opens at a key's second flow, so a count can be one low. That would show in a small one."""
    return f"{count:,} {plural}" if count > 4 else f"several {plural}"


def _scan(t: Traffic) -> str:
    """A probe that finds a TCP port open and then lets go makes no connection, so nothing is said of open ports."""
    proven = max(t.counts["flows"] - t.counts["unproven"], 0)
    if t.proto == ARP:
        return f"{t.source} searched the local network for {t.target} in {t.span}"
    attempt = f"tried {t.service} on"
    if t.proto in (ICMP, ICMP6) and t.counts["echoes"] > t.counts["flows"] / 2:
        attempt = "pinged"
    outcome = f"made {counted(proven, 'connection')}" if t.proto == TCP else f"got {counted(proven, 'answer')}"
    return f"{t.source} {attempt} {t.target} in {t.span}" + (f", and {outcome}" if proven else "")


def _flood(t: Traffic) -> str:
    amounts = {
        "packet": max(t.counts["loose_packets"] - t.counts["syns"] - t.counts["echoes"], t.counts["datagrams"]),
        "SYN packet": t.counts["syns"] - t.counts["sessions"],
        "ping": t.counts["echoes"],
        "connection": t.counts["sessions"],
        "request": max(t.counts["requests"], t.counts["pushes"]),
    }
    what = max(amounts, key=amounts.__getitem__)
    where = f" on {t.service}" if "port" in t.service and t.reflected_port is None else ""
    return f"{t.source} flooded {t.target}{where} with {counted(amounts[what], what)} in {t.span}"


def _amplification(t: Traffic) -> str:
    port = f" from port {t.reflected_port}" if t.reflected_port is not None else ""
    amount = counted(max(t.counts["loose_packets"], t.counts["datagrams"]), "unrequested answer")
    size = f" ({size_text(t.counts['sent_bytes'])})" if t.counts["sent_bytes"] else ""
    return f"{t.source} flooded {t.target} with {amount}{port}{size} in {t.span}"


def _slow_dos(t: Traffic) -> str:
    """Connections that began before the capture, or whose handshake was not seen, are not counted as held."""
    held = f"{_several(t.held, 'connections')} open"
    return f"{t.source} held {held} to {t.service} on {t.target}, as if to leave none for others"


def _brute_force(t: Traffic) -> str:
    connections = counted(max(t.counts["sessions"], t.counts["flows"], 1), "short connection")
    return f"{t.source} made {connections} to {t.service} on {t.target} in {t.span}, as if guessing passwords"


def _other(t: Traffic) -> str:
    amount = size_text(t.counts["sent_bytes"])
    if t.counts["flows"]:
        amount += f" in {counted(t.counts['flows'], 'new flow')}"
    return f"{t.source} sent unusual traffic to {t.target} on {t.service}: {amount} within {t.span}"


_SENTENCES = {
    "scan": _scan,
    "flood": _flood,
    "amplification": _amplification,
    "slow_dos": _slow_dos,
    "brute_force": _brute_force,
}
