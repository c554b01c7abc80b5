import json

import pytest

from quickthorn.config.values import parse_network
from quickthorn.model import load_models
from quickthorn.synthetic import home_network, write_capture
from quickthorn_compile.evaluation import evaluate_traffic
from quickthorn_compile.labels import Attack, LabelledTraffic, within
from tests.support.rule_model import build_rule_bundle

LABELS = """\
captures:
- file: sweep.pcap
  network: <b>home</b>
  attacks:
  - {kind: scan, sources: 192.168.1.40, start: 1030, end: 1035}
  - {kind: brute_force, sources: 192.168.1.31, targets: 192.168.1.10, start: 1060, end: 1100}
- {file: download.pcap, network: flat}
- {file: mislabelled.pcap, network: flat}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    packets = home_network(start_s=1000)
    times_s = packets["time_ns"] / 1e9
    write_capture(folder / "sweep.pcap", packets[times_s < 1120], headers_only=True)
    write_capture(folder / "download.pcap", packets[times_s < 1029], headers_only=True)
    sweep = packets[within(packets, "src", [parse_network("192.168.1.40")]) & (times_s < 1050)]
    write_capture(folder / "mislabelled.pcap", sweep, headers_only=True)
    (folder / "labels.yaml").write_text(LABELS)
    build_rule_bundle(folder / "rule.qtm", training={"networks": ["flat"]})
    return folder


@pytest.fixture(scope="module")
def figures(cli, folder):
    done = cli("evaluate", "labels.yaml", "--model", "rule.qtm", "--json", "--html", "report.html", cwd=folder)
    return json.loads(done.stdout)


def test_finds_misses_and_false_incidents_are_counted_by_kind_and_network(figures):
    assert {kind: found["found"] for kind, found in figures["by_kind"].items()} == {"brute_force": 0, "scan": 1}
    assert figures["by_kind"]["scan"]["median_delay_s"] == 1
    assert (figures["detection"]["right_kind"], figures["detection"]["right_host"]) == (1, 1)
    assert figures["by_network"]["flat"]["false_alarms"]["incidents"] == 1
    assert figures["false_alarms"]["hours"] * 3600 == pytest.approx(29 + 50, abs=1)


def test_the_rate_rule_also_takes_the_download_for_an_attack(figures):
    assert figures["rivals"]["100 packets/s"]["false_alarms"]["incidents"] == 2
    assert figures["rivals"]["20,000 packets/s"]["detection"]["found"] == 0


def test_it_judges_the_alerts_that_run_prints(cli, folder, figures):
    printed = cli("run", "-r", "sweep.pcap", "--model", "rule.qtm", cwd=folder).stdout.splitlines()
    assert json.loads(printed[0])["summary"] == figures["files"][0]["verdicts"][0]["summary"]


def test_a_capture_that_stops_within_a_second_is_not_judged_sooner_for_it(folder):
    packets = home_network(start_s=1000)
    cut = LabelledTraffic("", "", packets[packets["time_ns"] < 1030.9e9], (Attack("scan", 1030),))
    (outcome,) = evaluate_traffic([cut], lambda _: load_models(folder / "rule.qtm"), limits=())
    assert outcome.verdicts[0].delay_s == 1


def test_the_page_has_the_curve_and_keeps_names_as_text(folder, figures):
    page = (folder / "report.html").read_text()
    assert "False incidents a busy day" in page
    assert "&lt;b&gt;home" in page
    assert "<b>home" not in page


def test_the_text_lists_each_mistake_and_warns_of_training_networks(cli, folder):
    text = " ".join(cli("evaluate", "labels.yaml", "--model", "rule.qtm", cwd=folder).stdout.split())
    assert "Missed File Kind sweep.pcap brute_force" in text
    assert "mislabelled.pcap 1970-01-01 00:17:11Z scan 192.168.1.40 tried port 23" in text
    assert "trained on 1 of these 2 networks" in text


def test_a_bare_capture_is_benign_and_a_config_can_ignore_its_scanner(cli, folder):
    (folder / "gateway.yaml").write_text("ignore:\n- address: 192.168.1.40\n")
    command = ("evaluate", "mislabelled.pcap", "--model", "rule.qtm", "--json")
    runs = [cli(*command, *more, cwd=folder) for more in ((), ("-c", "gateway.yaml"))]
    assert [json.loads(done.stdout)["false_alarms"]["incidents"] for done in runs] == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.yaml"], "absent.yaml"),
        (["labels.yaml", "--html", "sweep.pcap"], "sweep.pcap"),
        (["--html", "sweep.pcap", "download.pcap"], "would be lost"),
        (["labels.yaml", "sweep.pcap"], "given twice"),
    ],
)
def test_bad_arguments_get_one_line(cli, folder, arguments, cause):
    (line,) = cli("evaluate", *arguments, "--model", "rule.qtm", cwd=folder, status=2).stderr.splitlines()
    assert cause in line
