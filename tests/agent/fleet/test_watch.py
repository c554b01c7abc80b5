import io
import json
import os
import pty
import select
import subprocess
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.text import Text

from quickthorn.fleet import roster as roster_module
from quickthorn.fleet.roster import Roster, Vitals
from quickthorn.fleet.view import View
from tests.support.broker import Broker, wait_for

INCIDENT = {"kind": "scan", "severity": "medium", "started": "2026-05-04T10:15:02+00:00", "summary": "tried port 23"}


def vitals(**fields):
    return json.dumps({"models": ["default@3f9c01"], "cpu_percent": 0.3, "rss_bytes": 51_000_000} | fields).encode()


def fleet(count):
    roster = Roster(lambda: 0.0)
    for number in range(count):
        roster.note(f"pi-{number:03}", "status", b"online")
        roster.note(f"pi-{number:03}", "telemetry", vitals())
    return roster


def screen(roster, width=100, height=24, now_s=1.0):
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(View(roster.gateways().values(), now_s).page(0, width, height, Text()))
    return console.file.getvalue().splitlines()


@pytest.mark.parametrize(("width", "height"), [(80, 24), (60, 12), (200, 50)])
def test_trouble_comes_first_and_the_page_fits(width, height):
    roster = fleet(100)
    roster.note("pi-090", "telemetry", vitals(open_incidents=7, open=[INCIDENT] * 5))
    roster.note("pi-080", "telemetry", vitals(blind=["eth0"]))
    roster.note("pi-070", "status", b"offline")
    roster.note("pi-060", "deployment", b'{"offer": "1", "state": "refused", "detail": "no library for this CPU"}')
    roster.note("pi-050", "telemetry", vitals(replay=True, open_incidents=1))
    lines = screen(roster, width, height)
    assert len(lines) == height
    assert [line.split()[:2] for line in lines[2:3]] == [["pi-090", "attack"]]
    assert "1 with an attack   1 blind   1 offline" in lines[0]
    assert all(text in "\n".join(lines) for text in ("tried port 23", "of 7)", "1 refused: no library"))
    order = [gateway.name for _, gateway in View(roster.gateways().values(), 1).rows[:5]]
    assert order == ["pi-090", "pi-080", "pi-070", "pi-060", "pi-000"]


def test_old_figures_are_not_shown_as_current():
    assert "51 MB" in screen(fleet(1))[2]
    assert screen(fleet(1), now_s=1000)[2].split() == ["pi-000", "silent", "default@3f9c01"]


def test_text_from_the_broker_stays_text():
    roster, hostile = fleet(0), "[red]x\x1b[2J\n"
    roster.note(
        hostile, "telemetry", vitals(models=[hostile], open_incidents=1, open=[INCIDENT | {"summary": hostile}])
    )
    text = "\n".join(screen(roster, 200))
    assert ("\x1b" in text, text.count(r"[red]x\x1b[2J\n")) == (False, 4)


def test_the_roster_is_bounded_and_forgets_a_retired_gateway(monkeypatch):
    monkeypatch.setattr(roster_module, "MAX_GATEWAYS", 3)
    roster = fleet(5)
    roster.note("pi-001", "status", b"")
    assert (list(roster.gateways()), roster.overflowed) == (["pi-000", "pi-002"], True)


values = (
    st.integers()
    | st.floats()
    | st.text()
    | st.lists(st.text() | st.fixed_dictionaries(dict.fromkeys(INCIDENT, st.text())))
)
reports = st.dictionaries(st.sampled_from(Vitals.__struct_fields__), values, max_size=2).map(
    lambda each: vitals(**each)
)


@given(st.sampled_from(["status", "telemetry", "deployment"]), st.binary(min_size=1) | reports)
def test_no_message_breaks_the_view(leaf, payload):
    roster = fleet(1)
    roster.note("pi-000", leaf, payload)
    lines = screen(roster)
    assert lines[2].startswith("pi-000")
    assert all(line.isprintable() for line in lines)


def test_on_a_terminal_it_follows_the_fleet_and_an_outage_until_q(tmp_path):
    ours, theirs = pty.openpty()
    before, seen = termios.tcgetattr(theirs), bytearray()

    def wait_to_see(text):
        def visible():
            while select.select([ours], [], [], 0)[0]:
                seen.extend(os.read(ours, 65536))
            return text.encode() in seen

        wait_for(visible, explain=lambda: seen[-3000:])

    with Broker(tmp_path) as broker:
        publisher = broker.subscribe("nothing")
        for number in range(40):
            publisher.publish(f"quickthorn/pi-{number:03}/status", b"online", retain=True)
        command = [sys.executable, "-m", "quickthorn", "watch", "--mqtt", broker.url]
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "24"}
        process = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment)
        try:
            wait_to_see("1-21 of 40")
            os.write(ours, b" ")
            wait_to_see("pi-039")
            publisher.publish("quickthorn/pi-030/telemetry", vitals(open_incidents=1, open=[INCIDENT]))
            wait_to_see("tried port 23")
            broker.stop()
            wait_to_see("OUT OF DATE")
            os.write(ours, b"q")
            wait_to_see("\x1b[?1049l")
            assert (process.wait(30), termios.tcgetattr(theirs)) == (0, before)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
