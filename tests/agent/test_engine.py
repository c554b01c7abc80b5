"""The shipped model, the windows and the incidents together, on synthetic traffic."""

from datetime import datetime
from ipaddress import ip_network

import numpy as np
import pytest

from quickthorn.engine import Engine
from quickthorn.meter.records import ACK, RST, SYN
from quickthorn.model import load_models
from quickthorn.site import IgnoreRule, Site
from quickthorn.synthetic import flood, home_network
from quickthorn.synthetic.flows import DOWN, UP, dialogue, make_flows, merged, shifted
from quickthorn.synthetic.home import HOME_ATTACKS
from quickthorn.synthetic.hosts import ROUTER_MAC, hosts, internet, numbered
from quickthorn.synthetic.protocols import arp, tcp, tcp_attempts
from quickthorn.synthetic.workloads import START_S
from quickthorn_compile.hosts.rows import meter_windows

CAMERA, NAS = "192.168.1.40", "192.168.1.10"


@pytest.fixture(scope="module")
def models():
    return load_models("default")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def replay(models, packets, block=4096, **options):
    engine = Engine(models, **options)
    alerts = [alert for at in range(0, len(packets), block) for alert in engine.feed(packets[at : at + block])]
    return alerts + engine.finish(), engine.stats()


def openings(models, packets, **options):
    return [alert for alert in replay(models, packets, **options)[0] if alert.status == "open"]


def sweep(rng, source=None, start_s=START_S, count=400):
    flows = make_flows(rng, start_s + np.arange(count) / 200, hosts(CAMERA) if source is None else source,
                       internet(rng, count), 23)  # fmt: skip
    return tcp_attempts(flows)


def port_scan(rng, source, target, start_s=START_S):
    flows = make_flows(rng, start_s + np.arange(1000) / 500, source, target, np.arange(1, 1001))
    return tcp_attempts(flows, reply=RST | ACK)


def test_each_attack_in_a_home_is_one_incident_and_a_replay_repeats_itself(models):
    packets = home_network()
    alerts, stats = replay(models, packets)
    assert [(a.kind, a.src_ip, a.dest_ip) for a in alerts if a.status == "open"] == list(HOME_ATTACKS)
    assert sum(alert.status == "closed" for alert in alerts) == stats.incidents == 3
    assert replay(models, packets, block=777)[0] == alerts
    assert len({alert.id for alert in alerts}) == len(alerts)


def test_live_engines_key_their_hashes_and_ids_at_random_and_agree_otherwise(models, rng):
    packets = sweep(rng)
    (one,), (other,) = (openings(models, packets, live=True) for _ in range(2))
    assert one.incident != other.incident
    assert one.summary == other.summary


def test_an_alert_names_the_device_and_quotes_what_happened(models, rng):
    mac = int(hosts(CAMERA)["mac"][0]).to_bytes(6).hex(":")
    (alert,) = openings(models, sweep(rng), site=Site(names={mac: "porch-camera"}))
    assert (alert.kind, alert.src_ip, alert.dest_ip, alert.dest_port, alert.proto) == ("scan", CAMERA, None, 23, "TCP")
    assert (alert.device.mac, alert.device.name, alert.device.role) == (mac, "porch-camera", "attacker")
    assert alert.evidence["peers"] == pytest.approx(200, abs=2)
    assert f"tried port 23 on {alert.evidence['peers']} hosts in 1 s" in alert.summary
    assert datetime.fromisoformat(alert.time).timestamp() == START_S + 1


def test_an_attack_in_the_last_second_of_a_file_is_decided(models, rng):
    assert [alert.status for alert in replay(models, sweep(rng, count=150))[0]] == ["open", "closed"]


def test_a_timer_closes_an_incident_on_a_quiet_link(models, rng):
    engine = Engine(models)
    assert [a.status for a in engine.feed(sweep(rng)) + engine.advance(START_S + 30)] == ["open"]
    assert [a.status for a in engine.advance(START_S + 600)] == ["closed"]


@pytest.mark.parametrize("step_s", [-1e8, 1e8])
def test_a_clock_step_during_an_attack_keeps_it_one_incident(models, rng, step_s):
    engine = Engine(models)
    alerts = engine.feed(sweep(rng))
    engine.step_clock(step_s)
    alerts += engine.feed(sweep(rng, start_s=START_S + step_s + 2)) + engine.advance(START_S + step_s + 600)
    assert [alert.status for alert in alerts] == ["open", "closed"]


@pytest.mark.parametrize("step_s", [-1e8, 1e8])
def test_what_began_before_a_clock_step_is_dated_by_the_new_clock(models, rng, step_s):
    engine, findings = Engine(models), []
    engine.feed(sweep(rng))
    engine.step_clock(step_s)
    engine.observers.append(lambda batch: findings.append(batch.finding(0, "scan")))
    engine.finish()
    assert findings[0].started_s == START_S + step_s


def test_a_bot_that_floods_while_it_sweeps_is_two_incidents(models, rng):
    forged = make_flows(rng, START_S + 10 + np.arange(9000) / 3000, hosts(CAMERA), internet(rng, 1), 80)
    found = openings(models, merged([sweep(rng, count=4000), tcp_attempts(forged)]))
    assert [(alert.kind, alert.dest_port) for alert in found] == [("scan", 23), ("flood", 80)]


@pytest.mark.parametrize("scanned", [NAS, "192.168.1.77"], ids=["the flooded host", "another host"])
def test_a_million_sources_are_one_incident_and_hide_no_scan(models, rng, scanned):
    packets = merged([*flood(1_000_000), port_scan(rng, hosts(CAMERA), hosts(scanned), START_S + 4)])
    alerts, stats = replay(models, packets)
    opened = [(a.kind, a.src_ip, a.dest_ip) for a in alerts if a.status == "open"]
    assert opened == [("flood", None, NAS), ("scan", CAMERA, scanned)]
    assert stats.windows_evicted == 0


def test_forged_sources_from_our_own_device_name_that_device(models, rng):
    sources = internet(rng, 3000)
    sources["mac"] = hosts(CAMERA)["mac"]
    asking = arp(make_flows(rng, [START_S - 5], hosts(CAMERA), hosts("192.168.1.1")))
    forged = tcp_attempts(make_flows(rng, START_S + np.arange(3000) / 1000, sources, internet(rng, 1), 80))
    (alert,) = openings(models, merged([asking, forged]))
    assert (alert.kind, alert.src_ip, alert.device.ip, alert.device.role) == ("flood", None, CAMERA, "attacker")


def test_an_off_link_host_never_gets_the_routers_mac(models, rng):
    usual = tcp_attempts(make_flows(rng, START_S - np.arange(5), hosts(NAS), internet(rng, 5), 443), reply=SYN | ACK)
    routed = numbered("192.168.7.0/24", 5, mac=ROUTER_MAC)
    (alert,) = openings(models, merged([usual, port_scan(rng, routed, hosts(NAS))]))
    assert (alert.device.ip, alert.device.mac) == ("192.168.7.5", None)


def test_scans_from_outside_are_one_incident_for_each_local_target(models, rng):
    scans = [port_scan(rng, internet(rng, 1), hosts(target)) for target in (NAS, NAS, NAS, CAMERA)]
    found = openings(models, merged(scans))
    assert sorted((alert.device.ip, alert.device.role) for alert in found) == [(NAS, "victim"), (CAMERA, "victim")]


def test_a_storm_of_openings_is_capped_and_summed_up(models, rng):
    alerts, stats = replay(models, merged(sweep(rng, numbered("192.168.1.0/24", number)) for number in range(2, 62)))
    assert (stats.incidents, stats.incidents_held_back, len(alerts)) == (21, 40, 42)
    assert alerts[-1].summary.startswith("40 more incidents began")


@pytest.mark.parametrize(
    ("rule", "incidents"),
    [
        (IgnoreRule(address=ip_network("192.168.1.32/27")), 0),
        (IgnoreRule(mac="02:01:c0:a8:01:28", kind="scan", port=23), 0),
        (IgnoreRule(address=ip_network(NAS)), 1),
        (IgnoreRule(address=ip_network(CAMERA), kind="flood"), 1),
        (IgnoreRule(port=22), 1),
    ],
)
def test_the_ignore_list(models, rng, rule, incidents):
    assert len(openings(models, sweep(rng), site=Site(ignore=(rule,)))) == incidents


def test_our_own_broker_connection_is_not_scored(models, rng):
    flows = make_flows(rng, START_S + np.arange(2000) / 500, hosts(CAMERA), hosts(NAS), 1883)
    packets = tcp_attempts(flows, reply=RST | ACK)
    assert openings(models, packets)
    assert not openings(models, packets, site=Site(own_connections=((CAMERA, NAS, 1883),)))


def test_stray_probes_are_counted_and_not_alerted(models, rng):
    flows = make_flows(rng, START_S + np.arange(300), internet(rng, 300), hosts(NAS), rng.integers(1, 9000, 300))
    alerts, stats = replay(models, tcp_attempts(flows))
    assert (alerts, stats.stray_probes) == ([], 300)


def test_a_gigabit_download_is_no_flood(models, rng):
    flows = make_flows(rng, [START_S] * 4, hosts(NAS), internet(rng, 1), 443)
    assert not openings(models, tcp(flows, dialogue(flows, (0, UP, 500), (0, DOWN, 60e6)), bytes_per_s=3e7))


def test_retries_to_one_closed_port_are_no_scan(models, rng):
    flows = make_flows(rng, START_S + np.arange(900), hosts(CAMERA), hosts(NAS), 8883)
    assert not openings(models, tcp_attempts(flows, reply=RST | ACK))


def test_offloading_changes_no_level(rng):
    flows = make_flows(rng, START_S + np.arange(30) + 0.1, hosts(CAMERA), hosts(NAS), 80)
    talk = dialogue(flows, (0, UP, 28_800), (0, DOWN, 57_600))
    wire, offloaded = (meter_windows(tcp(flows, talk, mss=mss, bytes_per_s=1e18)) for mss in (1440, 60_000))
    assert len(wire) > 10
    assert wire["levels"].tolist() == offloaded["levels"].tolist()


def test_a_swap_of_models_keeps_the_open_incident(models, rng):
    engine = Engine(models)
    (opened,) = engine.feed(sweep(rng))
    engine.reconfigure(load_models("default"), Site())
    (closed,) = engine.feed(shifted(sweep(rng), 2)) + engine.finish()
    assert (closed.status, closed.incident) == ("closed", opened.incident)
