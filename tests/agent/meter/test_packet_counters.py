import numpy as np

from quickthorn.engine import Engine
from quickthorn.meter.packet_counters import READINGS
from quickthorn.meter.packet_features import COUNTERS, HEADER, SCOPES
from quickthorn.meter.pipeline import Pipeline
from quickthorn.model import load_models
from quickthorn.site import Site
from quickthorn.synthetic import flood, home_network
from quickthorn.synthetic.flows import UP, events, make_flows, merged
from quickthorn.synthetic.home import HOME_ATTACKS
from quickthorn.synthetic.hosts import hosts, numbered
from quickthorn.synthetic.protocols import tcp_attempts, udp

CAMERA, SERVER = "192.168.1.40", "192.168.1.10"


def attempts(starts_s, ports, mac=None):
    packets = tcp_attempts(make_flows(np.random.default_rng(0), starts_s, hosts(CAMERA), hosts(SERVER), ports))
    packets["src_mac"] = mac or packets["src_mac"]
    return packets


def rows_of(packets, *features):
    rows = []
    pipeline = Pipeline(lambda batch: rows.append(batch.rows(features)))
    pipeline.configure({"packet": features}, Site())
    pipeline.feed(packets)
    return np.concatenate(rows)


def opened(arrays):
    engine = Engine(load_models("packet"))
    alerts = [alert for packets in arrays for alert in engine.feed(packets)]
    return [alert for alert in alerts if alert.status == "open"]


def test_the_names_are_those_of_the_struct():
    assert READINGS.names == (*SCOPES, *HEADER, "one")
    assert READINGS["pair"].names == tuple(COUNTERS)


def test_counters_are_current_at_every_packet_and_decay():
    packets = attempts(np.array([10.0, 10.1, 10.2, 15.0]), np.array([1, 2, 2, 3]))
    rows = rows_of(packets, "pair_novel_120s", "pair_flows_5s", "pair_service_flows_5s", "pair_novel_share", "syn")
    assert rows[:3].tolist() == [[1, 1, 1, 1, 1], [2, 2, 1, 1, 1], [2, 3, 2, np.float32(2 / 3), 1]]
    np.testing.assert_allclose(rows[3, :2], [1 + 2 * np.exp(-5 / 120), 1 + 3 / np.e], rtol=1e-5)


def test_the_owner_of_a_forged_address_is_not_blamed_for_the_forgers_packets():
    forged = attempts(10 + np.arange(400) / 200, np.arange(1, 401), mac=0x02AAAAAAAAAA)
    own = attempts(10.001 + np.arange(8) / 4, np.full(8, 443), mac=0x02BBBBBBBBBB)
    packets = merged([forged, own])
    findings = []
    pipeline = Pipeline(lambda batch: findings.extend(batch.finding(row, "scan") for row in range(len(batch.times_s))))
    pipeline.configure({"packet": ()}, Site())
    pipeline.feed(packets)
    assert {finding.sender_mac for finding in findings[40:]} == {"02:aa:aa:aa:aa:aa", None}
    assert [(alert.src_ip, alert.sender_mac) for alert in opened([packets])] == [(CAMERA, "02:aa:aa:aa:aa:aa")]


def test_a_spoofed_flood_is_one_incident_that_names_no_source():
    assert [(alert.kind, alert.src_ip, alert.source_verified) for alert in opened(flood(20_000))] == [
        ("flood", None, False)
    ]


def test_a_flood_from_one_socket_is_found_within_one_diversion():
    flows = make_flows(np.random.default_rng(0), np.array([10.0]), hosts(CAMERA), hosts(SERVER), 5000)
    packets = udp(flows, events(np.zeros(4000, int), np.arange(4000) / 2000, UP, 512))
    assert [(alert.kind, alert.src_ip) for alert in opened([packets])] == [("flood", CAMERA)]


def test_a_sweep_of_one_block_for_web_servers_is_a_scan():
    targets = numbered("192.168.1.0/24", np.arange(50, 250))
    packets = tcp_attempts(make_flows(np.random.default_rng(0), 10 + np.arange(200) / 50, hosts(CAMERA), targets, 80))
    assert rows_of(packets[:3], "source_neighbours_120s").ravel().tolist() == [0, 1, 2]
    assert [(alert.kind, alert.src_ip) for alert in opened([packets])] == [("scan", CAMERA)]


def test_the_shipped_model_finds_the_attacks_in_a_home_and_nothing_else():
    assert [alert.kind for alert in opened([home_network()])] == [kind for kind, *_ in HOME_ATTACKS]
