import json

import numpy as np
import pytest

from quickthorn.meter.records import ARP
from quickthorn.model import load_models
from quickthorn.synthetic import home_network, write_capture
from quickthorn_compile.hosts import corpus
from quickthorn_compile.learners.training import Job, train_bundle
from quickthorn_compile.scenarios import ATTACKS, BENIGN, scenario
from quickthorn_compile.two_stage.export import FIREWALL, ROUTER, SWITCH, exported


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder, captures = tmp_path_factory.mktemp("captures"), []
    for number, family in enumerate(("port-scan", "transfer", "syn-flood", "browsing")):
        made = (scenario(family, seed) for seed in range(77, 200))
        traffic = next(each for each in made if all(20 < a.end_s - a.start_s < 60 for a in each.attacks))
        write_capture(folder / f"{family}.pcap", traffic.packets, headers_only=True)
        attacks = [
            {"kind": a.kind, "start": a.start_s, "end": a.end_s, "targets": list(map(str, a.targets))}
            for a in traffic.attacks
        ]
        captures.append({"file": f"{family}.pcap", "network": f"lab{number // 2}", "attacks": attacks})
    (folder / "labels.yaml").write_text(json.dumps({"captures": captures}))
    return folder / "labels.yaml"


@pytest.mark.parametrize("exporter", [SWITCH, ROUTER, FIREWALL])
def test_an_export_holds_every_packet_and_keeps_to_its_time_outs(exporter):
    packets = home_network()
    records, sent_ns = exported(packets, exporter, np.random.default_rng(0))
    seen = packets[packets["proto"] != ARP]
    assert (records["packets"].sum(), records["bytes"].sum()) == (seen["count"].sum(), seen["ip_bytes"].sum())
    assert (records["end_ns"] <= sent_ns).all()
    assert (sent_ns - records["start_ns"]).max() <= exporter.active_s * 10**9


def test_both_stages_are_trained_from_captures(labels, tmp_path, monkeypatch):
    few = ("port-scan", "udp-flood", "ssh-guessing", "polling", "camera")
    for name, families in (("ATTACKS", ATTACKS), ("BENIGN", BENIGN)):
        monkeypatch.setattr(corpus, name, {key: families[key]._replace(copies=2) for key in few if key in families})
    options = {"data": [str(labels)], "learner": "cart", "target": ("x86_64",)}
    train_bundle(Job(**options, output=str(tmp_path / "first.qtm"), exported=True))
    train_bundle(Job(**options, output=str(tmp_path / "second.qtm"), input="packet"))
    (first, _), (second, _) = (load_models(tmp_path / name) for name in ("first.qtm", "second.qtm"))
    assert (first.spec.input, second.spec.input, len(second.features)) == ("host", "packet", 6)
    assert first.spec.training["divert_threshold"] < first.spec.threshold
    assert not [name for name in first.features if name.startswith(("stalls", "arp", "fragments"))]


def test_evaluate_compares_the_two_stages_with_the_edge_alone(cli, labels):
    kinds = json.loads(cli("evaluate", labels, "--model", "packet", "--json").stdout)["by_kind"]
    both, alone = kinds["all"]["two_stages"], kinds["all"]["edge_alone"]
    assert both["attacks"] == both["reached"] == both["found"] == alone["found"] == 2
    assert alone["benign_scored"] == alone["benign_packets"] > 1000
    assert both["benign_scored"] < 0.02 * both["benign_packets"]
    assert both["benign_flagged"] == 0
