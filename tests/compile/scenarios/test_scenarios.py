from ipaddress import ip_network

import numpy as np
import pytest

from quickthorn.alert import KINDS
from quickthorn.meter.records import PACKET
from quickthorn.sources.capture import read_packets
from quickthorn.synthetic import home_network, write_capture
from quickthorn_compile.labels import attack_packets, within
from quickthorn_compile.scenarios import ATTACKS, BENIGN, HELD_BACK, scenario, scenarios
from quickthorn_compile.scenarios.transforms import behind_nat, one_direction, one_network, overlay

TELEVISION = ip_network("192.168.1.50")


@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack_is_labelled_with_its_own_hosts_and_span(name):
    for _, _, packets, (attack,) in scenarios({name: ATTACKS[name]}):
        own_s = packets["time_ns"][attack_packets(packets, attack)] / 1e9
        assert attack.kind in KINDS
        assert attack.sources or attack.targets
        assert len(own_s) >= 20
        assert (own_s[0], own_s[-1]) == pytest.approx((attack.start_s, attack.end_s), abs=0.002)


@pytest.mark.parametrize("name", ATTACKS | BENIGN | HELD_BACK)
def test_a_scenario_is_what_the_agent_would_decode_from_its_capture(name, tmp_path):
    packets = scenario(name, 1).packets
    assert np.all(np.diff(packets["time_ns"]) >= 0)
    write_capture(tmp_path / "a.pcap", packets[:20_000], headers_only=True)
    read = read_packets(tmp_path / "a.pcap")
    for field in set(PACKET.names) - {"ip_id"}:
        np.testing.assert_array_equal(read[field], packets[field][:20_000], field)


def test_a_seed_fixes_the_packets():
    assert np.array_equal(scenario("udp-flood", 5).packets, scenario("udp-flood", 5).packets)
    assert not np.array_equal(scenario("udp-flood", 5).packets[:9], scenario("udp-flood", 6).packets[:9])


def test_every_kind_comes_over_both_ip_versions():
    seen = {(made.attacks[0].kind, bool(made.packets["src_hi"][0])) for made in scenarios(ATTACKS)}
    assert seen == {(kind, ipv6) for kind in set(KINDS) - {"anomaly"} for ipv6 in (False, True)}


def test_no_held_back_shape_is_a_training_shape():
    assert not {family.make for family in HELD_BACK.values()} & {family.make for family in BENIGN.values()}


def conversations(packets):
    return set(zip(packets["src_lo"].tolist(), packets["dst_lo"].tolist(), strict=True))


def test_one_direction_leaves_no_reply_and_the_two_make_the_whole():
    packets = home_network()
    outbound, inbound = (one_direction(packets, outbound=outbound) for outbound in (True, False))
    assert len(outbound) + len(inbound) == len(packets)
    assert not conversations(outbound) & {(dst, src) for src, dst in conversations(outbound)}


def test_merged_networks_keep_their_hosts_apart_and_play_together():
    one = scenario("network-boot", 1).packets
    both = one_network([one, home_network(start_s=5), one])
    assert len(conversations(both)) == 2 * len(conversations(one)) + len(conversations(home_network()))
    assert np.ptp(both["time_ns"]) < 200e9


def test_behind_nat_one_address_is_in_every_packet():
    packets, router = behind_nat(home_network()), [ip_network("192.168.0.2")]
    assert len(packets) > 50_000
    assert np.all(within(packets, "src", router) != within(packets, "dst", router))


@pytest.mark.parametrize("role", [None, "attacker", "victim"])
def test_an_overlay_keeps_the_attack_whole_and_can_give_it_to_the_busiest_device(role):
    attack = next(made for made in scenarios({"port-scan": ATTACKS["port-scan"]}) if not made.packets["src_hi"][0])
    background = home_network(start_s=1000)
    laid = overlay(attack, background, np.random.default_rng(0), role=role, margin_s=1000)
    (label,) = laid.attacks
    assert 1000 < label.start_s < 1180
    assert attack_packets(laid.packets, label).sum() == attack_packets(attack.packets, attack.attacks[0]).sum()
    assert len(laid.packets) > len(background)
    assert (TELEVISION in label.sources, TELEVISION in label.targets) == (role == "attacker", role == "victim")
