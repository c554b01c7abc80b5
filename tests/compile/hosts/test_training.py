import json

import numpy as np
import pytest
import yaml

from quickthorn.model import load_models
from quickthorn.synthetic import write_capture
from quickthorn_compile.hosts.corpus import Lesson
from quickthorn_compile.hosts.fitting import LOWEST_THRESHOLD, Fitter, network_folds
from quickthorn_compile.hosts.recipe import DETECTOR_FEATURES
from quickthorn_compile.hosts.rows import Examples, examples_of, meter_windows
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.scenarios import ATTACKS, scenario


def lesson(kind, network, value, rows=200):
    return Lesson(Examples(kind, f"{network}-{kind}-{value}", network, np.full((rows, 1), value, np.float32)), True)


def test_the_threshold_comes_from_the_training_folds_alone():
    """Network c's normal looks like the others' attacks, so it raises the threshold unless it is left out."""
    lessons = [lesson("scan", name, 10 + index / 100) for name in "ab" for index in range(40)]
    lessons += [lesson("benign", "a", 1), lesson("benign", "b", 1), lesson("benign", "c", 11)]
    fitter = Fitter(lessons, {"x": 1}, LEARNERS["xgboost"], 0)
    a, b, c = map(frozenset, "abc")
    assert fitter.threshold([a, b], left_out=c) == LOWEST_THRESHOLD
    assert fitter.threshold([a, b, c], left_out=frozenset()) > 0.99


def test_folds_hold_whole_networks_and_spread_each_kind():
    lessons = [lesson("scan", "a", 1), lesson("scan", "b", 1), lesson("flood", "c", 1), lesson("flood", "d", 1)]
    folds = network_folds(lessons, 2, set("abcde"))
    assert sorted(name for fold in folds for name in fold) == list("abcde")
    assert all(len(fold & set("ab")) == len(fold & set("cd")) == 1 for fold in folds)


def test_only_the_narrowest_windows_teach_a_port_scan():
    features = ("one_source", "one_target", "one_service", "ports_300s")
    traffic = scenario("port-scan", 1)
    (scan,) = examples_of(traffic, features, np.random.default_rng(0), rest_is_benign=False)
    assert (scan.rows[:, :3] == [1, 1, 0]).all()
    assert scan.rows[:, 3].min() >= 20
    assert len(scan.rows) < len(meter_windows(traffic.packets))


def test_more_of_an_attack_never_lowers_the_shipped_score():
    detector = load_models("default")[0]
    rng = np.random.default_rng(0)
    made = [examples_of(scenario(name, 5), detector.features, rng, rest_is_benign=True) for name in list(ATTACKS)[::4]]
    rows = np.concatenate([each.rows for examples in made for each in examples])
    rises = np.array([DETECTOR_FEATURES[name] > 0 for name in detector.features])
    harder = (rows * np.where(rises, rng.uniform(1, 10, rows.shape), 1)).astype(np.float32)
    assert (detector.predict(harder) >= detector.predict(rows)).all()
    assert (detector.predict(harder) > detector.predict(rows)).any()


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    listed = []
    for network, seed in (("north", 900_001), ("south", 900_002)):
        for name in ("port-scan", "browsing"):
            made = scenario(name, seed)
            write_capture(folder / f"{made.name}.pcap", made.packets, headers_only=True)
            attacks = [{"kind": a.kind, "sources": list(map(str, a.sources))} for a in made.attacks]
            listed.append({"file": f"{made.name}.pcap", "network": network, "attacks": attacks})
    (folder / "labels.yaml").write_text(yaml.safe_dump({"captures": listed}))
    return folder / "labels.yaml"


def test_train_cross_validates_and_its_bundle_raises_alerts(cli, labels, tmp_path):
    options = ["--learner", "xgboost", "--folds", 2, "--keep-folds", tmp_path, "--target", "x86_64"]
    assert "2 of 2" in cli("train", labels, "-o", tmp_path / "mine.qtm", *options).stdout
    fold = json.loads((tmp_path / "folds.json").read_text())["north"]
    assert load_models(tmp_path / fold)[0].spec.training["networks"] == ["south"]
    alerts = cli("run", "-r", labels.parent / "port-scan-900001.pcap", "--model", tmp_path / "mine.qtm").stdout
    assert json.loads(alerts.splitlines()[0])["kind"] == "scan"


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--learner", "lda"], "cannot learn from captures"), (["--learner", "cart", "--leave-out", "east"], "east")],
)
def test_what_cannot_be_trained_is_refused_at_once(cli, labels, tmp_path, options, cause):
    assert cause in cli("train", labels, "-o", tmp_path / "mine.qtm", *options, status=2).stderr


def test_the_shipped_model_finds_real_attacks_and_is_quiet_on_real_traffic(cli, data_dir):
    """It was trained on most of these, so this guards the meter and the bundle against drifting apart."""
    report = json.loads(cli("evaluate", data_dir / "captures/labels.yaml", "--json").stdout)
    assert report["detection"]["found"] >= 62
    assert report["false_alarms"]["incidents"] == 0
