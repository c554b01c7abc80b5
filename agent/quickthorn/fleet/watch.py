"""Follows a fleet on its broker: live on a terminal, or as one snapshot."""

import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from rich.console import Console
from rich.live import Live
from rich.text import Text

from quickthorn.config.schema import Config
from quickthorn.fleet.console import connect
from quickthorn.fleet.protocol import REPORT_LEAF
from quickthorn.fleet.roster import MAX_GATEWAYS, Roster
from quickthorn.fleet.view import View
from quickthorn.outputs.connection import Connection
from quickthorn.text import printable

REDRAW_S = 0.5
SETTLE_S = 0.5
"""Retained messages come at once, so this much silence after the first means that all have come."""
UNLIMITED_WIDTH = 400
LINE_KEYS = {b"j": 1, b"\x1b[B": 1, b"k": -1, b"\x1b[A": -1}
PAGE_KEYS = {b" ": 1, b"\x1b[6~": 1, b"b": -1, b"\x1b[5~": -1}


def watch_fleet(config: Config, *, once: bool, as_json: bool) -> None:
    roster, connection, console = Roster(time.monotonic), connect(config, "watch"), Console()
    for leaf in ("status", "telemetry", REPORT_LEAF):
        roster.listen(connection, config.mqtt, leaf)
    with connection:
        if console.is_interactive and not (once or as_json):
            with suppress(KeyboardInterrupt):
                _follow(roster, connection, console)
            return
        _gather(roster, config.telemetry_interval + 2)
        connection.wait_connected()
    view = View(roster.gateways().values(), time.monotonic())
    if as_json:
        for state, gateway in view.rows:
            fields = {
                "gateway": gateway.name,
                "status": state,
                "telemetry": gateway.telemetry,
                "update": gateway.update,
            }
            print(msgspec.json.encode(fields).decode())
    elif console.is_terminal:
        console.print(view.whole(console.width))
    else:
        console.width = UNLIMITED_WIDTH
        with console.capture() as text:
            console.print(view.whole(console.width))
        print("\n".join(line.rstrip() for line in text.get().splitlines()))


def _gather(roster: Roster, timeout_s: float) -> None:
    """Wait until each gateway that is online has sent telemetry, which is not retained."""
    deadline_s, known, grown_s = time.monotonic() + timeout_s, 0, 0.0
    while (now_s := time.monotonic()) < deadline_s:
        gateways = roster.gateways().values()
        if len(gateways) != known:
            known, grown_s = len(gateways), now_s
        complete = all(each.status and (each.telemetry or not each.online) for each in gateways)
        if known and complete and now_s - grown_s >= SETTLE_S:
            return
        time.sleep(SETTLE_S / 5)


def _follow(roster: Roster, connection: Connection, console: Console) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the terminal is put back
    first = 0
    with _keyboard() as keyboard, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            view, (width, height) = View(roster.gateways().values(), time.monotonic()), console.size
            page = view.page_size(height)
            first = max(min(first, len(view.rows) - page), 0)
            live.update(view.page(first, width, height, _note(roster, connection, view)), refresh=True)
            if select.select(keyboard, [], [], REDRAW_S)[0]:
                keys = os.read(keyboard[0], 1024)
                if not keys or b"q" in keys:
                    return
                first += sum(keys.count(key) * step for key, step in LINE_KEYS.items())
                first += sum(keys.count(key) * step * page for key, step in PAGE_KEYS.items())


def _note(roster: Roster, connection: Connection, view: View) -> Text:
    if not connection.connected:
        return Text(printable(f"OUT OF DATE: {connection.failure}"), "bold red")
    if roster.overflowed:
        return Text(f"Only {MAX_GATEWAYS:,} gateways are followed", "yellow")
    return Text(f"{connection.address}{'' if view.rows else ': no gateway has spoken yet'}", "dim")


@contextmanager
def _keyboard() -> Iterator[list[int]]:
    """The descriptor to read single keys from, if there is one."""
    if not sys.stdin.isatty():
        yield []
        return
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield [sys.stdin.fileno()]
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
