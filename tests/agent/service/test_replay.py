import json
import os
import pty
import subprocess
import sys

import pytest

from quickthorn.synthetic import write_capture
from tests.support.agent import running_agent, sweeps
from tests.support.broker import Broker, free_port, wait_for


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "sweeps.pcap"
    write_capture(path, sweeps(0, 3))
    return path


def parsed(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def openings(alerts):
    return [(alert["kind"], alert["src_ip"]) for alert in alerts if alert["status"] == "open"]


def test_a_replay_prints_the_same_alerts_each_time_and_sums_up(cli, capture, tmp_path):
    done = cli("run", "-r", capture, "--summary", tmp_path / "summary.json")
    with capture.open("rb") as pipe:
        assert cli("run", "-r", "-", stdin=pipe).stdout == done.stdout
    assert openings(parsed(done)) == [("scan", "10.0.0.2"), ("scan", "10.0.0.3"), ("scan", "10.0.0.4")]
    assert "with default@" in done.stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    counts = {"packets": 1800, "ip_packets": 1800, "flows": 900, "incidents": 3, "dropped_packets": 0}
    assert counts.items() <= summary.items()
    assert min(summary[key] for key in ("cpu_seconds", "peak_rss_bytes", "packets_per_s", "inference_seconds")) > 0


def test_a_replay_without_a_broker_loads_nothing_that_it_does_not_need(cli, capture):
    done = cli("run", "-r", capture, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    heavy = {"paho", "ssl", "_hashlib", "sqlite3", "rich", "pydantic", "yaml", "psutil", "cryptography"}
    assert loaded & heavy == set()


def test_the_config_names_devices_and_silences_the_owners_scanner(cli, capture, tmp_path):
    (tmp_path / "leases").write_text("0 02:00:00:00:00:01 10.0.0.4 doorbell *\n")
    config = tmp_path / "config.yaml"
    ignore = "ignore: [{address: 10.0.0.3, kind: Scan}, {kind: scam}]"
    config.write_text("gateway: pi\ndevices: {10.0.0.2: camera}\ndhcp_leases: leases\n" + ignore)
    done = cli("run", "-c", config, "-r", capture)
    alerts = parsed(done)
    assert "the kind 'scam'" in done.stderr
    assert {(alert["gateway"], alert["device"]["name"]) for alert in alerts} == {("pi", "camera"), ("pi", "doorbell")}


def test_a_duration_counts_packet_time(cli, capture):
    assert len(openings(parsed(cli("run", "-r", capture, "--duration", "1.5m")))) == 2


def test_a_terminal_gets_readable_lines(capture):
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-m", "quickthorn", "run", "-r", capture], stdout=theirs, check=True)
    os.close(theirs)
    first = os.read(ours, 4096).decode().splitlines()[0]
    assert all(word in first for word in ("OPEN", "scan", "10.0.0.2 (attacker)"))
    os.close(ours)


def test_sigterm_ends_a_silent_pipe_and_closes_what_is_open(capture, tmp_path):
    with running_agent(tmp_path, "-r", "-", stdin=subprocess.PIPE) as agent:
        agent.process.stdin.write(capture.read_bytes())
        agent.process.stdin.flush()
        agent.wait_for_alert(src_ip="10.0.0.3")
        agent.stop()
        assert {alert["incident"]: alert["status"] for alert in agent.alerts()}.popitem()[1] == "closed"


def test_a_subscriber_gets_what_is_printed_and_the_status_is_left_alone(cli, capture, tmp_path):
    with Broker(tmp_path) as broker:
        subscriber = broker.subscribe()
        done = cli("run", "-r", capture, "--mqtt", broker.url)
        (telemetry,) = wait_for(lambda: subscriber.json("/telemetry"))
        assert subscriber.json() == parsed(done)
        assert (telemetry["replay"], telemetry["packets"]) == (True, 1800)
        assert {message.topic for message in subscriber.messages} == {
            f"quickthorn/{telemetry['gateway']}/{leaf}" for leaf in ("alerts", "telemetry")
        }


def test_without_its_broker_a_replay_fails_clearly(cli, capture, tmp_path):
    (tmp_path / "config.yaml").write_text("mqtt: {timeout: 0.3s}")
    url = f"mqtt://pi:hunter2@127.0.0.1:{free_port()}"
    done = cli("run", "-c", tmp_path / "config.yaml", "-r", capture, "--mqtt", url, status=1)
    assert f"Connection refused. {len(parsed(done))} alerts could not be delivered" in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to watch"),
        ("-i no-such-if", "there is no interface"),
        ("-r {0} -i lo", "cannot be combined"),
        ("-r {0} --model {0}", "bundle"),
        ("-r {0} --mqtt localhost:1883", "mqtt://HOST"),
        ("-r {0} --duration soon", "not a length of time"),
        ("-r {0} --summary {0}", "would be overwritten"),
        ("-r {0} --summary {0}.d/summary.json", "cannot write"),
        ("-r {0} --state-dir {0}", "is a file"),
    ],
)
def test_bad_input_gets_one_line(cli, capture, arguments, message):
    (line,) = cli("run", *arguments.format(capture).split(), status=2).stderr.splitlines()
    assert message in line


def test_an_unknown_link_type_gets_one_line(cli, capture, tmp_path):
    content = bytearray(capture.read_bytes())
    content[20] = 147  # reserved for private use
    (tmp_path / "foreign.pcap").write_bytes(content)
    (line,) = cli("run", "-r", tmp_path / "foreign.pcap", status=2).stderr.splitlines()
    assert "link type 147" in line


def test_a_summary_on_a_redirected_standard_output_follows_the_alerts(capture, tmp_path):
    with running_agent(tmp_path, "-r", capture, "--summary", "/dev/stdout") as agent:
        assert agent.process.wait(60) == 0
    *alerts, summary = agent.alerts()
    assert len(openings(alerts)) == summary["incidents"] == 3


def test_a_broker_brings_no_web_or_dns_library(cli, capture, tmp_path):
    with Broker(tmp_path) as broker:
        done = cli("run", "-r", capture, "--mqtt", broker.url, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"paho.mqtt.client", "http.client", "email", "dns.name"} == {"paho.mqtt.client"}
