"""Alerts on standard output: readable lines on a terminal, one JSON object a line otherwise."""

import os
import sys
from collections.abc import Sequence
from datetime import datetime

import msgspec

from quickthorn.alert import Alert
from quickthorn.outputs.writer import BackgroundWriter
from quickthorn.text import printable

_STYLES = {"open": "1;31", "update": "33", "closed": "32"}


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def readable(alert: Alert, colour: bool) -> str:
    """One line, in local time."""
    status = f"{alert.status.upper():6}"
    if colour:
        status = f"\x1b[{_STYLES[alert.status]}m{status}\x1b[0m"
    device = alert.device
    who = f"{device.name or device.ip} ({device.role}): " if device else ""
    when = datetime.fromisoformat(alert.time).astimezone()
    return f"{when:%Y-%m-%d %H:%M:%S}  {status}  {alert.severity:6}  " + printable(
        f"{alert.kind:13}  {who}{alert.summary}"
    )


def _write_all(data: bytes) -> None:
    """Past `sys.stdout`, whose lock a thread stuck on a full pipe would still hold at exit."""
    while data:
        data = data[os.write(sys.stdout.fileno(), data) :]


class Printer:
    """A replay waits for its reader, and so loses nothing. A live run does not."""

    def __init__(self, live: bool) -> None:
        self._terminal, self._colour = sys.stdout.isatty(), wants_colour()
        self._background = BackgroundWriter("standard output", _write_all) if live else None

    @property
    def dropped(self) -> int:
        return self._background.dropped if self._background else 0

    def print(self, alerts: Sequence[Alert]) -> None:
        write = self._background.write if self._background else _write_all
        for alert in alerts:
            line = readable(alert, self._colour).encode() if self._terminal else msgspec.json.encode(alert)
            write(line + b"\n")

    def close(self) -> None:
        if self._background:
            self._background.close()
