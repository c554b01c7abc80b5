import numpy as np
import pytest

from quickthorn.engine import Engine
from quickthorn.ipfix.collector import CAPACITY, Collector
from quickthorn.meter.records import ACK, FIN, PACKET, PSH, RST, SYN
from quickthorn.model import load_models
from quickthorn.synthetic import home_network
from quickthorn.synthetic.home import HOME_ATTACKS
from quickthorn_compile.scenarios import HELD_BACK, scenarios
from quickthorn_compile.two_stage.export import ROUTER, SWITCH, exported, played
from tests.support.exports import SENDER, a_set, datagrams, ipfix, record, template

SECOND = 10**9
CLIENT, SERVER = {"src": "10.0.0.2", "dst": "10.0.0.1"}, {"src": "10.0.0.1", "dst": "10.0.0.2", "ports": (80, 50000)}


def play(arrivals, seconds):
    """`arrivals` has the records that come in each second. One before them all shows that the exporter is live."""
    collector, parts = Collector(), [np.empty(0, PACKET)]
    collector.decoder.receive(ipfix(template(), a_set(256, record(src="10.9.9.9", proto=17))), SENDER, 0)
    for second in range(seconds):
        for body in arrivals.get(second, ()):
            collector.decoder.receive(ipfix(a_set(256, body)), SENDER, second * SECOND)
        parts += [packets.copy() for packets in collector.play(second * SECOND + SECOND // 2)]
    return np.concatenate(parts, dtype=PACKET)[1:]


def test_a_minutes_record_is_a_minutes_rate():
    packets = play({1: [record(proto=17, packets=6000, size=128, ms=(0, 60_000))]}, 70)
    per_second = np.bincount(packets["time_ns"] // SECOND, packets["count"])
    assert (per_second.sum(), packets["payload_bytes"].sum()) == (6000, 600_000)
    assert per_second.max() <= 200


def test_two_records_become_one_conversation_whichever_comes_first():
    both = {"flags": SYN | ACK | PSH | FIN, "packets": 5, "size": 300, "ms": (1000, 1000)}
    packets = play({1: [record(**SERVER, **both), record(**CLIENT, **both)]}, 3)
    steps = packets[["src_port", "flags"]].tolist()
    assert steps[:4] == [(50000, SYN), (50000, SYN), (80, SYN | ACK), (50000, ACK)]
    assert steps[-2:] == [(50000, FIN | ACK), (80, FIN | ACK)]


def test_a_servers_record_that_comes_long_before_the_clients_does_not_make_it_the_caller():
    both = {"flags": SYN | ACK | PSH, "packets": 9, "size": 90, "ms": (0, 20_000)}
    packets = play({21: [record(**SERVER, **both)], 30: [record(**CLIENT, **both)]}, 32)
    assert packets[["src_port", "flags"]][:2].tolist() == [(50000, SYN), (80, SYN | ACK)]


def test_a_prompt_reset_waits_for_the_attempt_that_is_exported_later():
    arrivals = {
        15: [record(src="10.9.9.9", proto=17)],
        20: [record(**SERVER, flags=RST | ACK, ms=(20_000, 20_000))],
        35: [record(**CLIENT, ms=(20_000, 20_000))],
    }
    packets = play(arrivals, 40)
    assert packets["flags"][packets["proto"] == 6].tolist() == [SYN, RST | ACK]


def test_a_quic_download_whose_requests_are_exported_later_is_no_flood():
    burst = record("203.0.113.9", "10.0.0.2", (443, 50000), proto=17, packets=3000, size=1378, ms=(0, 800))
    engine, loose = Engine(load_models("records")), [0]
    engine.observers.append(lambda batch: loose.extend(batch.rows(("loose_packets_1s",)).ravel()))
    assert engine.feed(play({1: [burst]}, 4)) + engine.finish() == []
    assert max(loose) < 10


def test_a_backlog_is_played_at_once_with_its_true_spacing():
    collector = Collector()
    body = b"".join(record(ports=(50000 + n, 22), ms=(60_000 * n, 60_000 * n)) for n in range(20))
    collector.decoder.receive(ipfix(template(), a_set(256, body)), SENDER, 5000 * SECOND)
    (packets,) = collector.play(5001 * SECOND)
    assert np.diff(packets["time_ns"]).tolist() == [60 * SECOND] * 19


def test_more_records_than_can_wait_are_hurried_and_none_is_lost():
    collector, flows, body = Collector(), 0, record(proto=17, packets=60, ms=(0, 5000)) * 1000
    for _ in range(CAPACITY // 1000 + 10):
        collector.decoder.receive(ipfix(template(), a_set(256, body)), SENDER, 0)
        flows += sum(int((packets["time_ns"] < SECOND // 100).sum()) for packets in collector.play(0))
    assert flows >= collector.decoder.counts["flow_records"]
    assert collector.decoder.counts["hurried_records"] > 10_000


def alerts_through(packets, exporter, models):
    """Each record reaches the collector in the second in which the exporter would send it."""
    records, sent_ns = exported(packets, exporter, np.random.default_rng(0))
    records["packets"] //= exporter.sampling
    records["bytes"] //= exporter.sampling
    collector, engine, alerts = Collector(), Engine(models), []
    rate = template(300, ((149, 1), (34, 2)), 3, [1]) + a_set(300, b"\0" + exporter.sampling.to_bytes(2))
    collector.decoder.receive(ipfix(rate), SENDER, 0)
    for second in np.unique(sent_ns // SECOND).tolist():
        for datagram in datagrams(records[sent_ns // SECOND == second], 500):
            collector.decoder.receive(datagram, SENDER, second * SECOND)
            for due in collector.play(second * SECOND + SECOND // 2):
                alerts += engine.feed(due)
    for due in collector.play(int(sent_ns.max(initial=0)) + 400 * SECOND):
        alerts += engine.feed(due)
    return [alert for alert in alerts + engine.finish() if alert.status == "open"]


@pytest.mark.parametrize("sampling", [1, 100])
def test_heavy_normal_traffic_is_quiet_behind_long_time_outs(sampling):
    models, exporter = load_models("records"), ROUTER._replace(sampling=sampling)
    once_each = {name: family._replace(copies=1) for name, family in HELD_BACK.items()}
    said = {each.name: alerts_through(each.packets, exporter, models) for each in scenarios(once_each)}
    assert {name: alerts[0].summary for name, alerts in said.items() if alerts} == {}


def test_attacks_that_are_both_captured_and_exported_are_one_incident_each():
    engine, captured = Engine(load_models("default") + load_models("records"), beside_exports=True), home_network()
    both, alerts = {False: captured, True: played(captured, SWITCH, np.random.default_rng(0))}, []
    for second in range(captured["time_ns"][0] // SECOND, captured["time_ns"][-1] // SECOND + 1):
        for is_exported, packets in both.items():
            first, last = np.searchsorted(packets["time_ns"], [second * SECOND, (second + 1) * SECOND])
            alerts += engine.feed(packets[first:last], exported=is_exported)
    assert [alert.kind for alert in alerts if alert.status == "open"] == [kind for kind, *_ in HOME_ATTACKS]


def test_attacks_in_a_home_are_found_behind_long_time_outs_and_prove_no_address():
    alerts = alerts_through(home_network(), ROUTER, load_models("records"))
    assert [alert.kind for alert in alerts] == [kind for kind, *_ in HOME_ATTACKS]
    assert not any(alert.source_verified or alert.sender_mac for alert in alerts)
