import json
import logging
import shutil
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn.sampling import Suspect
from quickthorn.shipped import bundle_path
from quickthorn.synthetic import home_network, write_capture
from quickthorn.synthetic.flows import DOWN, UP, dialogue, events, make_flows, merged
from quickthorn.synthetic.hosts import hosts, internet, numbered
from quickthorn.synthetic.protocols import pings, tcp, tcp_attempts
from quickthorn_compile.calibration import hosts as calibration
from quickthorn_compile.calibration.quieting import Reference, draw_boxes
from quickthorn_compile.calibration.suspects import Episode, split_episodes
from quickthorn_compile.codegen import build_bundle, read_sources
from quickthorn_compile.evaluation import evaluate_traffic
from quickthorn_compile.labels import LabelledTraffic
from quickthorn_compile.scenarios import ATTACKS
from tests.support.rule_model import build_rule_bundle

HUB, SENSOR = "192.168.1.5", "192.168.1.30"
HOUR_S = 3600


def normal_hour(seed):
    """A sensor reports twice a minute, and a hub pings 45 absent hosts every ten: the model's false alarm."""
    rng = np.random.default_rng(seed)
    reports = make_flows(rng, np.arange(0, HOUR_S, 30), hosts(SENSOR), internet(rng, 1), 443)
    talk = dialogue(reports, (0, UP, rng.integers(500, 3000, len(reports))), (0, DOWN, 4000))
    times_s = np.repeat(np.arange(100, HOUR_S, 600), 45) + rng.uniform(0, 2, 6 * 45)
    checks = make_flows(rng, times_s, hosts(HUB), np.tile(numbered("192.168.1.0/24", np.arange(100, 145)), 6))
    return merged([tcp(reports, talk), pings(checks, events(np.arange(len(checks)), 0, UP, 1000), False)])


def syn_scan(source, ports, start_s=2000):
    flows = make_flows(
        np.random.default_rng(0), start_s + np.arange(ports) / ports, hosts(source), hosts("192.168.1.9")
    )
    flows["server_port"] = np.arange(ports) + 1
    return tcp_attempts(flows)


def upload(size_bytes):
    flows = make_flows(np.random.default_rng(0), 2000, hosts(SENSOR), hosts("203.0.113.9"), 443)
    return tcp(flows, dialogue(flows, (0, UP, size_bytes)))


def incidents(models, *parts):
    (outcome,) = evaluate_traffic([LabelledTraffic("", "", merged(parts))], lambda _: models, limits=())
    return [(incident.kind, incident.summary.split()[0]) for incident in outcome.others]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return build_rule_bundle(tmp_path_factory.mktemp("calibrate") / "rule.qtm")


def calibrated(base, *parts, trust=False):
    models = load_models(base)
    periods = calibration.sample_traffic([LabelledTraffic("", "", merged(parts))], models)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            calibration, "ATTACKS", {name: ATTACKS[name] for name in ("port-scan", "host-sweep", "ping-sweep")}
        )
        sources = calibration.calibrate_hosts(periods, read_sources(base), models, trust=trust)
    build_bundle(sources, base.with_name("site.qtm"), targets=["x86_64"])
    return load_models(base.with_name("site.qtm"))


@pytest.fixture(scope="module")
def site(base):
    return calibrated(base, normal_hour(1))


def test_the_sites_false_alarm_stays_quiet_on_another_day(base, site):
    assert incidents(load_models(base), normal_hour(2)) == [("scan", HUB)] * 6
    assert incidents(site, normal_hour(2)) == []


@pytest.mark.parametrize("ports", [45, 1000])
def test_the_quieted_device_is_still_caught_scanning_however_weakly(site, ports):
    assert incidents(site, normal_hour(2), syn_scan(HUB, ports)) == [("scan", HUB)]


def test_a_sensor_that_uploads_far_more_than_ever_is_an_anomaly(site):
    assert incidents(site, normal_hour(2), upload(100_000_000)) == [("anomaly", SENSOR)]
    assert incidents(site, normal_hour(2), upload(300_000)) == []


def test_a_lone_connection_can_be_an_anomaly(site):
    assert incidents(site, upload(100_000_000)) == [("anomaly", SENSOR)]


def test_an_attack_in_the_normal_traffic_is_reported_and_not_learned(base, caplog):
    with caplog.at_level(logging.WARNING):
        site = calibrated(base, normal_hour(1), syn_scan("192.168.1.66", 3000), upload(100_000_000))
    assert "seems to hold an attack" in caplog.text
    assert "192.168.1.66 tried" in caplog.text
    assert ("scan", "192.168.1.66") in incidents(site, syn_scan("192.168.1.66", 3000))
    assert incidents(site, normal_hour(2), upload(100_000_000)) == [("anomaly", SENSOR)]


def test_what_the_model_is_sure_of_is_quieted_only_on_the_owners_word(base):
    rng = np.random.default_rng(0)
    flows = make_flows(rng, 2000, hosts(HUB), numbered("192.168.1.0/24", np.arange(20, 220)))
    census = pings(flows, events(np.arange(200), 0, UP, 1000), False)
    assert incidents(calibrated(base, normal_hour(1), census), census) == [("scan", HUB)]
    trusting = calibrated(base, normal_hour(1), census, trust=True)
    assert incidents(trusting, census) == []
    assert incidents(trusting, syn_scan(HUB, 200)) == [("scan", HUB)]


def test_no_normal_is_learned_from_the_scraps_between_attacks(base):
    scans = [syn_scan("192.168.1.66", 3000, start_s) for start_s in range(200, HOUR_S, 500)]
    assert calibration.NORMAL_NAME not in [model.spec.name for model in calibrated(base, normal_hour(1), *scans)]


def test_a_recording_that_went_on_across_an_upgrade_is_used_from_there(base):
    models, quiet = load_models(base), normal_hour(1)
    periods = calibration.sample_traffic([LabelledTraffic("", "", quiet[quiet["proto"] != 1])], models)
    older = [replace(period, features=dict.fromkeys(period.features, -1)) for period in periods]
    with pytest.raises(InputError, match="record again"):
        calibration.calibrate_hosts(older, read_sources(base), models)
    assert calibration.calibrate_hosts(older + periods, read_sources(base), models)[-1].training["hours"] == 1


def test_a_site_bundle_is_not_calibrated_twice(site):
    with pytest.raises(InputError, match="calibrated already"):
        calibration.host_detector(site)


def episode(row, margin=1.0):
    return Episode(None, 0, 0, np.float32(row), np.float32(row), margin)


@pytest.mark.parametrize(
    ("kind", "length_s", "times", "is_attack"),
    [("scan", 3, 1, False), ("scan", 60, 1, True), ("flood", 3, 1, True), ("flood", 60, 3, False)],
)
def test_a_low_score_is_no_proof_of_innocence(kind, length_s, times, is_attack):
    suspect = Suspect(HUB, SENSOR, 0, 0, b"", b"", kind=kind)
    episodes = [Episode(suspect, hour * HOUR_S, hour * HOUR_S + length_s, None, None, 0.5) for hour in range(times)]
    assert split_episodes(episodes) == ((episodes, []) if is_attack else ([], episodes))


ROWS = st.lists(st.lists(st.sampled_from([0, 1, 3, 20, 500]), min_size=20, max_size=20), min_size=1, max_size=6)


@given(ROWS, ROWS)
def test_boxes_hold_their_false_alarms_never_overlap_and_hide_no_reference_attack(false_rows, attack_rows):
    attacks = np.float32(attack_rows)
    reference = Reference(attacks, np.full(len(attacks), 0.5), np.arange(len(attacks)))
    boxes, refused = draw_boxes([episode(row) for row in false_rows], reference)
    assert len(refused) + sum(len(box.episodes) for box in boxes) == len(false_rows)
    anywhere = np.random.default_rng(0).choice(np.float32([0, 1, 3, 20, 500]), (500, 20))
    anywhere = np.concatenate([anywhere, np.float32(false_rows)])
    for box in boxes:
        assert box.holds(np.array([each.lowest for each in box.episodes])).all()
        assert not box.holds(attacks).any()
    assert not any((one.holds(anywhere) & other.holds(anywhere)).any() for one, other in combinations(boxes, 2))


def test_record_calibrate_and_run_with_the_default_model(cli, tmp_path):
    quiet = normal_hour(1)
    write_capture(tmp_path / "normal.pcap", quiet[quiet["proto"] != 1])
    write_capture(tmp_path / "attacks.pcap", home_network(), headers_only=True)
    cli("run", "-r", "normal.pcap", "--record", "normal.rec", cwd=tmp_path)
    shutil.copy(bundle_path("default"), tmp_path / "site.qtm")  # an earlier bundle is replaced
    assert "Learned the site's normal" in cli("calibrate", "normal.rec", "-o", "site.qtm", cwd=tmp_path).stderr
    assert cli("run", "-r", "normal.pcap", "--model", "site.qtm", cwd=tmp_path).stdout == ""
    runs = (cli("run", "-r", "attacks.pcap", "--model", name, cwd=tmp_path) for name in ("default", "site.qtm"))
    before, after = ({json.loads(line)["kind"] for line in done.stdout.splitlines()} for done in runs)
    assert {"scan", "flood"} <= before <= after


def test_a_capture_with_no_packets_is_refused(cli, base, tmp_path):
    write_capture(tmp_path / "empty.pcap", [])
    done = cli("calibrate", "empty.pcap", "--model", base, "-o", "site.qtm", cwd=tmp_path, status=2)
    assert "too little traffic" in done.stderr
    assert not (tmp_path / "site.qtm").exists()
