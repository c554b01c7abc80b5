"""The real agent on real interfaces, in network namespaces."""

import json
import os
import signal
import socket
import time
from datetime import datetime
from pathlib import Path

import psutil
import pytest

from tests.support.agent import running_agent
from tests.support.broker import Broker, wait_for
from tests.support.namespaces import Network
from tests.support.rule_model import build_rule_bundle


@pytest.fixture
def network():
    with Network() as network:
        yield network


def openings(alerts):
    return [(alert["kind"], alert["src_ip"], alert["dest_ip"]) for alert in alerts if alert["status"] == "open"]


def configured(folder, **settings):
    (folder / "draft").write_text(json.dumps(settings))
    (folder / "draft").replace(folder / "config.yaml")  # a reload may be reading it
    return "-c", folder / "config.yaml"


def test_a_port_sweep_reaches_a_subscriber_as_one_incident(network, tmp_path):
    gateway, device = network.pair()
    (link,) = json.loads(device.run("ip", "-json", "link", "show", "eth0"))
    with Broker(tmp_path, namespace=gateway) as broker:
        subscriber = broker.subscribe()
        with running_agent(tmp_path, "-i", "eth0", "--mqtt", broker.url, namespace=gateway) as agent:
            agent.wait_for(lambda: subscriber.payloads("/status"))
            device.sweep("192.168.77.1")
            agent.wait_for(lambda: any(report["open"] for report in subscriber.json("/telemetry")))
            agent.stop()
        wait_for(lambda: subscriber.payloads("/status") == [b"online", b"offline"])
    alerts, last_report = subscriber.json(), subscriber.json("/telemetry")[-1]
    assert openings(alerts) == [("scan", "192.168.77.40", "192.168.77.1")]
    assert alerts[0]["device"] == {"ip": "192.168.77.40", "mac": link["address"], "name": None, "role": "attacker"}
    assert (alerts[-1]["status"], alerts) == ("closed", agent.alerts())
    assert (last_report["packets"] >= 800, last_report["dropped_packets"]) == (True, 0)


def test_after_a_kill_the_will_is_sent_and_the_next_run_delivers_and_closes(network, tmp_path):
    gateway, device = network.pair()
    broker = Broker(tmp_path, namespace=gateway)
    arguments = ("-i", "eth0", "--mqtt", broker.url)
    with running_agent(tmp_path, *arguments, namespace=gateway) as agent:
        agent.wait_for_log("Connection refused")
        device.sweep("192.168.77.1")
        opening = agent.wait_for_alert(status="open")
    with broker:
        subscriber = broker.subscribe()
        with running_agent(tmp_path, *arguments, namespace=gateway):
            wait_for(lambda: any(alert["status"] == "closed" for alert in subscriber.json()))
        wait_for(lambda: subscriber.payloads("/status") == [b"online", b"offline"])
    assert subscriber.json()[0] == opening
    assert {alert["incident"] for alert in subscriber.json()} == {opening["incident"]}


@pytest.mark.parametrize("interfaces", [["br0"], ["lan0", "lan1", "br0"], ["br0", "wan"], ["any"]], ids="+".join)
def test_on_a_router_with_nat_alerts_name_the_device(network, tmp_path, interfaces):
    router, first, second, _ = network.home()
    summary = tmp_path / "summary.json"
    arguments = (*configured(tmp_path, interfaces=interfaces), "--summary", summary)
    with running_agent(tmp_path, *arguments, namespace=router) as agent:
        agent.wait_for_log("Watching")
        first.sweep("198.51.100.1")
        second.sweep("192.168.77.40")
        agent.wait_for_alert(src_ip="192.168.77.41")
        agent.stop()
    expected = [("scan", "192.168.77.40", "198.51.100.1"), ("scan", "192.168.77.41", "192.168.77.40")]
    assert openings(agent.alerts()) == expected
    assert {alert["device"]["ip"] for alert in agent.alerts()} == {"192.168.77.40", "192.168.77.41"}
    assert 800 <= json.loads(summary.read_text())["flows"] < 850


def test_capture_resumes_after_the_link_goes_down_loses_its_carrier_or_is_made_anew(network, tmp_path):
    gateway, device = network.pair()
    ends = (gateway, "eth0", "192.168.77.1/24"), (device, "eth0", "192.168.77.40/24")
    upsets = [
        (lambda: gateway.ip("link set eth0 down"), lambda: gateway.ip("link set eth0 up")),
        (lambda: device.ip("link set eth0 down"), lambda: device.ip("link set eth0 up")),
        (lambda: gateway.ip("link delete eth0"), lambda: network.link(*ends)),
    ]
    with running_agent(tmp_path, "-i", "eth0", namespace=gateway) as agent:
        agent.wait_for_log("Watching")
        for outages, (upset, mend) in enumerate(upsets, 1):
            upset()
            agent.wait_for_log("eth0 is down: blind", outages)
            mend()
            agent.wait_for_log("eth0 is back", outages)
        device.sweep("192.168.77.1")
        agent.wait_for_alert(kind="scan", src_ip="192.168.77.40")


def test_sighup_reloads_with_no_gap_and_a_bad_config_changes_nothing(network, tmp_path):
    gateway, device = network.pair()
    build_rule_bundle(tmp_path / "rule.qtm")
    summary, eve = tmp_path / "summary.json", tmp_path / "eve.json"
    with running_agent(tmp_path, *configured(tmp_path), "-i", "eth0", "--summary", summary, namespace=gateway) as agent:
        agent.wait_for_log("Watching")
        configured(tmp_path, devices={"192.168.77.40": "camera"}, eve_log="eve.json", models="rule.qtm")
        agent.process.send_signal(signal.SIGHUP)
        agent.wait_for_log("Reloaded")
        for first_port in range(1, 600, 100):
            device.sweep("192.168.77.1", range(first_port, first_port + 100))
            agent.process.send_signal(signal.SIGHUP)
        agent.wait_for_log("Reloaded", 3)
        configured(tmp_path, models=["absent.qtm"])
        agent.process.send_signal(signal.SIGHUP)
        agent.wait_for_log("Not reloaded")
        agent.wait_for_alert(status="open")
        agent.stop()
    assert len(openings(agent.alerts())) == 1
    assert {(alert["device"]["name"], alert["model"][:5]) for alert in agent.alerts()} == {("camera", "rule@")}
    assert len(eve.read_text().splitlines()) == len(agent.alerts())
    assert 1200 <= json.loads(summary.read_text())["packets"] < 1250


STEPPED_CLOCK = """
import signal, time
from quickthorn.sources.ring import Ring

real_time, real_read, steps = time.time, Ring.read, []
signal.signal(signal.SIGUSR1, lambda *_: steps.append(time.time_ns()))
time.time = lambda: real_time() + {step_s} * len(steps)

def read(ring):
    for packets in real_read(ring):
        for step_ns in steps:
            packets["time_ns"][packets["time_ns"] >= step_ns] += {step_s} * 10**9
        yield packets

Ring.read = read
"""
"""A test may not set the machine's clock. On SIGUSR1 this steps what the agent sees of it, packet times included."""


@pytest.mark.parametrize("step_s", [10**8, -(10**8)])
def test_a_clock_step_neither_splits_an_incident_nor_stalls_detection(network, tmp_path, step_s):
    router, first, second, _ = network.home()
    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK.format(step_s=step_s))
    with running_agent(
        tmp_path, "-i", "br0", namespace=router, env=os.environ | {"PYTHONPATH": str(tmp_path)}
    ) as agent:
        agent.wait_for_log("Watching")
        first.sweep("192.168.77.1")
        agent.wait_for_alert(src_ip="192.168.77.40")
        first.sweep("192.168.77.1", range(401, 500))
        agent.process.send_signal(signal.SIGUSR1)
        first.sweep("192.168.77.1", range(500, 600))
        second.sweep("198.51.100.1")
        later = agent.wait_for_alert(src_ip="192.168.77.41")
        assert [alert["status"] for alert in agent.alerts()] == ["open", "open"]
    assert datetime.fromisoformat(later["time"]).timestamp() == pytest.approx(time.time() + step_s, abs=30)


def test_systemd_hears_ready_without_the_broker_and_the_watchdog_is_fed(network, tmp_path):
    gateway, _ = network.pair()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "2000000"}
        arguments = ("-i", "eth0", "--mqtt", "mqtt://127.0.0.1", "--duration", "1.5s")
        with running_agent(tmp_path, *arguments, namespace=gateway, env=environment) as agent:
            heard = list(iter(lambda: systemd.recv(100), b"STOPPING=1"))
            assert agent.process.wait(30) == 0
    assert (heard[0], set(heard[1:])) == (b"READY=1", {b"WATCHDOG=1"})


def test_idle_and_connected_it_writes_nothing_and_hardly_runs(network, tmp_path):
    gateway, _ = network.pair()
    with Broker(tmp_path, namespace=gateway) as broker:
        subscriber = broker.subscribe()
        arguments = configured(tmp_path, interfaces="eth0", mqtt={"url": broker.url}, home_assistant=True)
        with running_agent(tmp_path, *arguments, namespace=gateway) as agent:
            process = psutil.Process(agent.process.pid)

            def state():
                files = [tmp_path / "agent.out", tmp_path / "agent.err", *(tmp_path / "state").rglob("*")]
                threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
                return (
                    (process.io_counters().write_bytes, [(file, file.stat().st_mtime_ns) for file in files]),
                    sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9,
                    time.monotonic(),
                )

            wait_for(lambda: subscriber.payloads("/attack"))
            disk, cpu_s, began = state()
            wait_for(lambda: subscriber.json("/telemetry")[-1]["uptime_s"] > 9)
            disk_after, cpu_after_s, ended = state()
    assert disk_after == disk
    assert 0 < (cpu_after_s - cpu_s) / (ended - began) < 0.005


def test_a_reload_with_an_output_that_cannot_be_opened_changes_nothing(network, tmp_path):
    gateway, device = network.pair()
    with running_agent(tmp_path, *configured(tmp_path, eve_log="eve.json"), "-i", "eth0", namespace=gateway) as agent:
        agent.wait_for_log("Watching")
        for refusals, mistake in enumerate(({"eve_log": "absent/eve.json"}, {"home_assistant": True}), 1):
            configured(tmp_path, devices={"192.168.77.40": "camera"}, **mistake)
            agent.process.send_signal(signal.SIGHUP)
            agent.wait_for_log("Not reloaded", refusals)
        device.sweep("192.168.77.1")
        assert agent.wait_for_alert(status="open")["device"]["name"] is None
        agent.stop()
    assert len((tmp_path / "eve.json").read_text().splitlines()) == len(agent.alerts())
