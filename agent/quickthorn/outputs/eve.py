"""Alerts as Suricata EVE records, for tools that already read those."""

import base64
import hashlib
import os
import struct
import zlib
from collections.abc import Sequence
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import msgspec

from quickthorn.alert import Alert
from quickthorn.errors import InputError
from quickthorn.outputs.writer import BackgroundWriter
from quickthorn.service.agent import Agent
from quickthorn.service.parts import Plugin, Telemetry

MAX_BYTES = 10_000_000
"""A longer log becomes NAME.1, in place of the one before."""
LOCAL_SIGNATURE_IDS = range(1_000_000, 2_000_000)
_SEVERITIES = {"high": 1, "medium": 2, "low": 3}
_PROTOCOL_NUMBERS = {"TCP": 6, "UDP": 17, "SCTP": 132}
_CATEGORIES = {
    "flood": "Attempted Denial of Service",
    "amplification": "Attempted Denial of Service",
    "slow_dos": "Attempted Denial of Service",
    "scan": "Detection of a Network Scan",
    "brute_force": "Attempted User Privilege Gain",
}


def community_id(src_ip: str, src_port: int, dest_ip: str, dest_port: int, protocol: int) -> str:
    """Version 1 with seed 0, for a protocol that has ports."""
    low, high = sorted([(ip_address(src_ip).packed, src_port), (ip_address(dest_ip).packed, dest_port)])
    data = b"\0\0" + low[0] + high[0] + struct.pack("!BxHH", protocol, low[1], high[1])
    return "1:" + base64.b64encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()


def eve_record(alert: Alert) -> dict[str, Any]:
    """EVE has no null and allows no key of our own, so what it lacks a place for goes into the metadata."""
    facts = {name: getattr(alert, name) for name in ("id", "incident", "status", "score", "model", "summary")}
    if alert.device:
        facts |= {f"device_{name}": value for name, value in msgspec.structs.asdict(alert.device).items()}
    record = {
        "timestamp": datetime.fromisoformat(alert.time).strftime("%Y-%m-%dT%H:%M:%S.%f%z"),
        "event_type": "alert",
        "host": alert.gateway,
        **{name: getattr(alert, name) for name in ("src_ip", "src_port", "dest_ip", "dest_port", "proto")},
        "community_id": _flow_id(alert),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": LOCAL_SIGNATURE_IDS[zlib.crc32(alert.kind.encode()) % len(LOCAL_SIGNATURE_IDS)],
            "rev": 1,
            "signature": f"QUICKTHORN {alert.kind}",
            "category": _CATEGORIES.get(alert.kind, "Potentially Bad Traffic"),
            "severity": _SEVERITIES[alert.severity],
            "metadata": {name: [str(value)] for name, value in (alert.evidence | facts).items() if value is not None},
        },
    }
    return {name: value for name, value in record.items() if value is not None}


def _flow_id(alert: Alert) -> str | None:
    protocol = _PROTOCOL_NUMBERS.get(alert.proto or "")
    if alert.src_ip and alert.dest_ip and alert.src_port is not None and alert.dest_port is not None and protocol:
        return community_id(alert.src_ip, alert.src_port, alert.dest_ip, alert.dest_port, protocol)
    return None


class EveLog(Plugin):
    def __init__(self, agent: Agent) -> None:
        assert agent.config.eve_log
        self._path: Path = agent.config.eve_log
        self._background = BackgroundWriter(str(self._path), self._append) if agent.live else None
        try:
            self._append(b"")
        except OSError as error:
            raise InputError(f"eve_log {self._path}: {error.strerror}") from None

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        write = self._background.write if self._background else self._append
        for alert in alerts:
            write(msgspec.json.encode(eve_record(alert)) + b"\n")

    def telemetry(self) -> Telemetry:
        return {"eve_dropped": self._background.dropped if self._background else 0}

    def close(self) -> None:
        if self._background:
            self._background.close()

    def _append(self, line: bytes) -> None:
        """The file is opened each time, so that logrotate needs no signal."""
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o640)) as file:
            file.write(line)
            full = self._background and os.fstat(file.fileno()).st_size > MAX_BYTES
        if full:
            self._path.replace(f"{self._path}.1")
