import json

import numpy as np
import pandas as pd
import pytest

from quickthorn import load_model, read_flows
from quickthorn.engine import Engine
from quickthorn.meter.records import ACK, RST, SYN, TCP
from quickthorn.model.library import host_target
from quickthorn.synthetic import flood, mixed, write_capture
from quickthorn.synthetic.flows import make_flows
from quickthorn.synthetic.hosts import hosts, numbered
from quickthorn.synthetic.protocols import tcp_attempts

START_S = 1_767_225_600.0


def train(cli, bundle, *tables):
    cli("train", *tables, "--learner", "cart", "--target", host_target(), "-o", bundle)
    return bundle


def probes(source, targets, ports, count):
    flows = make_flows(np.random.default_rng(0), START_S + np.arange(count) / 100, hosts(source), targets, ports)
    packets = tcp_attempts(flows, SYN, reply=RST | ACK)
    assert (packets["proto"] == TCP).all()
    return packets


def opened(model, packets):
    engine = Engine([model])
    return [alert for alert in engine.feed(packets) + engine.finish() if alert.status == "open"]


@pytest.fixture(scope="module")
def own_model(cli, tmp_path_factory):
    """Trained as a user does: export, label, train."""
    folder, tables = tmp_path_factory.mktemp("own"), []
    sweep = probes("10.0.0.9", hosts("10.0.0.1"), np.arange(1, 201), 200)
    for label, packets in (("benign", mixed(8000, flows=400)), ("attack", flood(200)), ("attack", sweep)):
        write_capture(folder / "part.pcap", packets)
        tables.append(pd.DataFrame(read_flows(folder / "part.pcap", cic=True)).assign(label=label))
    pd.concat(tables).to_csv(folder / "flows.csv", index=False)
    return load_model(train(cli, folder / "own.qtm", folder / "flows.csv"))


def test_a_flood_of_flagged_flows_is_one_incident(own_model):
    (alert,) = opened(own_model, np.concatenate(list(flood(60_000, packets_per_s=10_000, seed=1))))
    assert (alert.src_ip, alert.dest_ip, alert.dest_port) == (None, "192.168.1.10", 80)
    assert alert.time < "2026-01-01T00:00:04"
    assert not alert.source_verified


def test_a_sweep_from_outside_is_one_incident(own_model):
    (alert,) = opened(own_model, probes("203.0.113.5", numbered("10.1.0.0/16", np.arange(1, 501)), 23, 500))
    assert (alert.src_ip, alert.dest_ip, alert.dest_port) == ("203.0.113.5", None, 23)


def test_ordinary_flows_raise_nothing(own_model):
    assert not opened(own_model, np.concatenate(list(mixed(8000, flows=400, seed=1))))


@pytest.mark.parametrize(
    ("tables", "revision"),
    [("cicids2017_improved/[BP]*", 1), ("cicids2017/all_days_stratified_12k.csv.gz", 0)],
)
def test_a_cart_trained_on_a_cic_table_raises_alerts_from_a_capture(cli, data_dir, tmp_path, tables, revision):
    bundle = train(cli, tmp_path / "cart.qtm", *sorted((data_dir / "tables").glob(tables)))
    assert set(load_model(bundle).spec.revisions.values()) == {revision}
    write_capture(tmp_path / "scan.pcap", nmap_scan())
    output = cli("run", "-r", tmp_path / "scan.pcap", "--model", bundle, "--state-dir", tmp_path).stdout
    alerts = [json.loads(line) for line in output.splitlines()]
    assert {(alert["src_ip"], alert["dest_ip"]) for alert in alerts} == {("192.168.1.40", "192.168.1.10")}
    assert len({alert["incident"] for alert in alerts}) == 1


def nmap_scan():
    """Synthetic, in the shape of the tables' own port scan: closed ports on the same switch."""
    packets = probes("192.168.1.40", hosts("192.168.1.10"), np.arange(1000, 1500), 500)
    syns = packets["flags"] == SYN
    packets["window"], packets["header_bytes"] = np.where(syns, 1024, 0), np.where(syns, 24, 20)
    packets["ip_bytes"] = packets["header_bytes"] + 20
    packets["time_ns"][~syns] = packets["time_ns"][syns] + 45_000
    return np.sort(packets, order="time_ns")
