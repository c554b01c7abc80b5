import subprocess
import sys
import time

import pytest

from quickthorn.fleet.keys import SigningKey
from quickthorn.sdn.messages import PURPOSE
from tests.support.agent import RunningAgent, make_alert
from tests.support.broker import free_port, wait_for
from tests.support.exports import free_udp_port
from tests.support.testbed import CAMERA, EDGE_PORT, SERVER, Testbed, Transfer, reaches, start_scan

COPIES = f"output:{EDGE_PORT}"


def logs(bed):
    return lambda: f"{bed.controller.log()}{bed.edge.log()}"


def test_a_scan_is_diverted_confirmed_published_and_dropped_while_a_transfer_completes(tmp_path):
    with Testbed(tmp_path) as bed:
        assert reaches(bed, "camera", timeout_s=20)
        transfer = Transfer(bed)
        began_s, scan = time.monotonic(), start_scan(bed)
        wait_for(lambda: bed.bus.json("/blocks"), explain=logs(bed))
        (blocked,) = [message for message in bed.bus.messages if message.topic.endswith("/blocks")]
        (drop,) = wait_for(lambda: bed.rules("drop"))
        assert blocked.timestamp - began_s < 5
        assert bed.bus.json("/diversions")[0]["suspect"]["dest_ip"] == SERVER
        assert [bed.bus.json("/alerts")[0][key] for key in ("kind", "src_ip", "dest_ip")] == ["scan", CAMERA, SERVER]
        assert f"nw_src={CAMERA}" in drop
        assert "dl_src=" in drop
        assert "hard_timeout=600" in drop
        assert not bed.rules(COPIES)
        scan.join()
        assert not reaches(bed, "camera")
        assert transfer.finish()

        bed.controller.stop()
        assert reaches(bed, "camera", timeout_s=20)


def test_only_the_edges_verdict_lifts_a_diversion_and_traffic_outlives_both_processes(tmp_path):
    with Testbed(tmp_path, "  diversions: {rest: 1s}\nblocking: true") as bed:
        bed.edge.process.kill()
        transfer = Transfer(bed)
        start_scan(bed, ports=600).join()
        diversion, *_ = wait_for(lambda: bed.bus.json("/diversions"), explain=logs(bed))
        verdict = {"diversion": diversion, "alerts": [make_alert()], "packets": 9, "expires_s": time.time() + 60}
        bed.bus.publish("quickthorn/edge/verdicts", SigningKey.generate().sign(PURPOSE, verdict))
        bed.controller.wait_for_log("not trusted")
        assert len(bed.rules(COPIES)) == 2
        assert reaches(bed, "camera", timeout_s=20)

        bed.bus.publish("quickthorn/edge/verdicts", bed.key.sign(PURPOSE, verdict | {"alerts": []}))
        bed.controller.wait_for_log(": benign")
        wait_for(lambda: not bed.rules(COPIES))
        assert not bed.rules("drop")

        start_scan(bed, ports=900).join()
        wait_for(lambda: bed.rules(COPIES), explain=logs(bed))
        bed.controller.process.kill()
        assert all("hard_timeout=" in rule for rule in bed.rules(COPIES))
        assert reaches(bed, "camera", timeout_s=20)
        assert transfer.finish()


def test_a_diversion_keeps_to_the_operators_rules_and_reaches_an_edge_agent_that_starts_late(tmp_path):
    with Testbed(tmp_path) as bed:
        bed.ovs("ovs-ofctl", "-O", "OpenFlow13", "add-flow", "br0", "priority=100,tcp,tp_dst=9,actions=drop")
        bed.edge.stop()
        scan = start_scan(bed, ports=900)
        wait_for(lambda: bed.rules(COPIES), explain=logs(bed))
        scan.join()
        assert not reaches(bed, "camera")
        bed.start_edge()
        scan = start_scan(bed, ports=600)
        bed.controller.wait_for_log(f"Blocked {CAMERA}")
        scan.join()


def test_a_restarted_controller_sees_at_once_and_stops_an_ipv6_scan(tmp_path):
    with Testbed(tmp_path) as bed:
        assert reaches(bed, "laptop", "fd77::10", timeout_s=20)
        wait_for((tmp_path / "controller-state/ipfix-templates.json").exists)
        bed.controller.stop()
        bed.start_controller()
        bed.controller.wait_for_log("is connected")
        scan = start_scan(bed, "fd77::10")
        (drop,) = wait_for(lambda: bed.rules("drop"), explain=logs(bed))
        scan.join()
        assert "ipv6_src=fd77::40" in drop


def test_a_broker_that_is_down_is_named(tmp_path):
    key, path = SigningKey.generate().public, tmp_path / "c.yaml"
    ports = f"ipfix: '{free_udp_port()}', openflow: '{free_port()}'"
    section = f"{{edge_port: 9, edge_keys: ['{key}'], state_dir: state, {ports}}}"
    path.write_text(f"mqtt: {{url: 'mqtt://127.0.0.1:{free_port()}'}}\ncontroller: {section}")
    with (tmp_path / "err").open("w") as stderr:
        process = subprocess.Popen([sys.executable, "-m", "quickthorn", "controller", "-c", path], stderr=stderr)
    try:
        RunningAgent(process, None, tmp_path / "err").wait_for_log("Connection refused. No verdict can come")
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gateway: a", "no `controller` section"),
        ("controller: {edge_port: 9, edge_keys: [KEY]}", "mqtt.url"),
        ("controller: {edge_port: 9, edge_keys: [KEY]}\nmqtt: {url: 'mqtt://127.0.0.1'}\nblocking: true", "routers"),
    ],
)
def test_an_incomplete_config_is_one_line(cli, tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text.replace("KEY", f'"{SigningKey.generate().public}"'))
    assert cause in cli("controller", "-c", tmp_path / "c.yaml", status=2).stderr
