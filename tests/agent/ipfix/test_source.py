import gzip
import json
import os
import socket
import subprocess

import pytest

from quickthorn_compile.labels import names_one_of, read_labels
from tests.support.agent import running_agent
from tests.support.exports import a_set, free_udp_port, ipfix, record, template
from tests.support.namespaces import Network

SWEEP = [ipfix(template(), a_set(256, b"".join(record(ports=(50000, port)) for port in range(1, 1000))))]


def send(port, datagrams, source="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        exporter.bind((source, 0))
        for datagram in datagrams:
            exporter.sendto(datagram, ("127.0.0.1", port))


def test_only_listed_exporters_count_and_malformed_datagrams_stop_nothing(tmp_path):
    port, config, summary = free_udp_port(), tmp_path / "config.yaml", tmp_path / "summary.json"
    config.write_text("ipfix: {exporters: [127.0.0.1]}")
    with running_agent(tmp_path, "-c", config, "--ipfix", f"127.0.0.1:{port}", "--summary", summary) as agent:
        agent.wait_for_log("with records@")
        send(port, SWEEP, source="127.0.0.2")
        send(port, [b"", b"\0\x0a\xff\xff", *SWEEP])
        agent.wait_for_alert(kind="scan", src_ip="10.0.0.2", dest_ip="10.0.0.1")
        agent.stop()
    assert "127.0.0.2, which is not in ipfix.exporters" in agent.log()
    assert "records have come, from 127.0.0.1" in agent.log()
    counts = json.loads(summary.read_text())
    assert [counts[name] for name in ("flow_records", "refused_datagrams", "malformed_datagrams")] == [999, 1, 2]


def test_beside_a_capture_each_source_keeps_its_own_model(tmp_path):
    port = free_udp_port()
    with Network() as network:
        host = network.host("gateway")
        with running_agent(tmp_path, "-i", "lo", "--ipfix", port, namespace=host) as agent, host.entered():
            agent.wait_for_log(f"flow exports to 127.0.0.1:{port}")
            send(port, SWEEP)
            for closed in range(1, 400):
                with socket.socket() as probe:
                    probe.connect_ex(("127.0.0.3", closed))
            exported, captured = (agent.wait_for_alert(dest_ip=target) for target in ("10.0.0.1", "127.0.0.3"))
            agent.stop()
    assert (exported["model"][:8], captured["model"][:8]) == ("records@", "default@")


def test_a_port_in_use_is_one_line(cli, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        done = cli("run", "--ipfix", taken.getsockname()[1], "--state-dir", tmp_path, status=2)
    assert "cannot listen" in done.stderr


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("stopddos/tcp-syn-spoofed", ["10"]),
        ("uzh-ddosgrid/portscan-connect", ["9"]),
        ("trace-share/ssh-hydra-4", ["10", "-b"]),
        ("stopddos/udp-isakmp", ["5"]),
    ],
)
def test_softflowds_export_of_a_real_attack_raises_its_incident(data_dir, tmp_path, name, version):
    file = next(each for each in read_labels(data_dir / "captures/labels.yaml") if f"{name}." in each.name)
    (attack,), port = file.attacks, free_udp_port()
    (tmp_path / "a.pcap").write_bytes(gzip.decompress(file.path.read_bytes()))
    command = ["softflowd", "-d", "-r", "a.pcap", "-m", "65536", "-n", f"127.0.0.1:{port}", "-p", "pid", "-c", "none"]
    with running_agent(tmp_path, "--ipfix", f"127.0.0.1:{port}") as agent:
        agent.wait_for_log("Watching")
        path = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        subprocess.run([*command, "-v", *version], cwd=tmp_path, env=path, capture_output=True, check=True, timeout=60)
        agent.wait_for_alert(kind=attack.kind)
        agent.stop()
    (closed,) = [alert for alert in agent.alerts() if alert["status"] == "closed"]
    assert closed["kind"] == attack.kind
    assert names_one_of(closed["dest_ip"], attack.targets)
