"""No alert that the agent has printed may fail to arrive, whatever happens to it or to the broker."""

import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from quickthorn.synthetic import write_capture
from tests.support.agent import running_agent, sweeps
from tests.support.broker import Broker, wait_for


def feed(agent, path, packets):
    """Pipe packets in from a thread, and keep the pipe open, so that the agent is still at work when it is killed."""
    write_capture(path, packets)
    data = path.read_bytes()

    def write():
        with suppress(BrokenPipeError):
            agent.process.stdin.write(data)

    threading.Thread(target=write).start()


def test_none_is_lost_across_an_outage_a_restart_and_repeated_kills(cli, tmp_path):
    printed, capture = [], tmp_path / "sweeps.pcap"
    with Broker(tmp_path, "persistence true", f"persistence_location {tmp_path}/") as broker:
        subscriber = broker.subscribe("quickthorn/+/alerts", session="keeper")
        before_kill = [None, broker.stop, None, broker.start, None, lambda: (broker.stop(), broker.start())]
        for number, upset in enumerate(before_kill):
            with running_agent(tmp_path, "-r", "-", "--mqtt", broker.url, stdin=subprocess.PIPE, bufsize=0) as agent:
                feed(agent, capture, sweeps(200 * number, 200))
                agent.wait_for_alerts(60)
                if upset:
                    upset()
                agent.wait_for_alerts(200)
            printed += agent.alerts()
        write_capture(capture, sweeps(0, 1)[:1])
        cli("run", "-r", capture, "--mqtt", broker.url, "--state-dir", tmp_path / "state")
        subscriber.publish("quickthorn/last/alerts", b'{"id": "last"}')
        wait_for(lambda: b'{"id": "last"}' in subscriber.payloads("alerts"))
        arrived = {alert["id"]: alert for alert in subscriber.json() if alert["id"] != "last"}

    wanted = {alert["id"] for alert in printed}
    assert len(wanted) == len(printed) >= 1200
    assert [alert for alert in arrived.values() if alert["id"] in wanted] == printed
    last_words = {alert["incident"]: alert for alert in arrived.values()}
    assert {alert["status"] for alert in last_words.values()} == {"closed"}
    assert any(alert["evidence"].get("closed_by") == "restart" for alert in last_words.values())


@pytest.fixture
def fast_disk():
    """Thousands of commits would otherwise take as long as the disk pleases."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_memory_stays_flat_through_an_outage(tmp_path, fast_disk):
    first, rest = tmp_path / "first.pcap", tmp_path / "rest.pcap"
    write_capture(first, sweeps(0, 1000))
    write_capture(rest, sweeps(1000, 2000))
    broker = Broker(tmp_path)  # never started
    with running_agent(fast_disk, "-r", "-", "--mqtt", broker.url, stdin=subprocess.PIPE) as agent:
        sizes = []
        for data, alerts in ((first.read_bytes(), 1900), (rest.read_bytes()[24:], 5900)):  # one file header
            agent.process.stdin.write(data)
            agent.wait_for_alerts(alerts)
            sizes.append(psutil.Process(agent.process.pid).memory_info().rss)
    assert sizes[1] - sizes[0] < 1_000_000  # the 4,000 alerts between take 2.5 MB
