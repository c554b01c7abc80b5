from dataclasses import replace
from ipaddress import ip_network

import numpy as np
import pytest

from quickthorn.alert import Device
from quickthorn.engine import Engine
from quickthorn.model import load_models
from quickthorn.response.ledger import Ledger
from quickthorn.response.policy import Block, Spared, Surroundings, choose_block
from quickthorn.response.settings import BlockingConfig
from quickthorn.synthetic.flows import make_flows, merged
from quickthorn.synthetic.hosts import hosts, internet
from quickthorn.synthetic.protocols import arp, tcp_attempts
from tests.support.agent import SWEEPS_START_S, make_alert
from tests.support.rule_model import build_rule_bundle

OWN, ROUTER, RESOLVER, CAMERA, NAS = (f"02:00:00:00:00:{number:02}" for number in (2, 1, 53, 40, 41))
OUTSIDE = "203.0.113.9"
NEIGHBOURS = {
    "192.168.1.1": ROUTER,
    "192.168.1.53": RESOLVER,
    "fd00::53": RESOLVER,
    "192.168.1.40": CAMERA,
    "fd00::40": CAMERA,
    "192.168.1.41": NAS,
}
AROUND = Surroundings(
    links=(ip_network("192.168.1.0/24"), ip_network("fd00::/64")),
    neighbours=frozenset(NEIGHBOURS.items()),
    own_addresses=frozenset({"192.168.1.2"}),
    own_macs=frozenset({OWN}),
    routers=frozenset({"192.168.1.1"}),
    resolvers=frozenset({"192.168.1.53", "198.51.100.53"}),
    brokers=frozenset({"198.51.100.83"}),
)
SETTINGS = BlockingConfig()


def attack(address, mac, number=0, **fields):
    return make_alert(number, src_ip=address, sender_mac=mac, **{"device": None} | fields)


def forged_flood(address, mac):
    return attack(None, None, kind="flood", device=Device(address, mac, None, "attacker"))


def with_neighbours(changes):
    return replace(AROUND, neighbours=frozenset((NEIGHBOURS | changes).items()))


@pytest.mark.parametrize(
    ("alert", "block"),
    [
        (attack("192.168.1.40", CAMERA), ("192.168.1.40", CAMERA)),
        (attack("fd00::40", CAMERA, kind="mirai"), ("fd00::40", CAMERA)),
        (attack(OUTSIDE, ROUTER, source_verified=True), (OUTSIDE, None)),
        (attack(OUTSIDE, OWN, source_verified=True), (OUTSIDE, None)),
        (attack(OUTSIDE, None, source_verified=True), (OUTSIDE, None)),
        (attack(OUTSIDE, CAMERA, source_verified=True), (OUTSIDE, CAMERA)),
        (forged_flood("192.168.1.40", CAMERA), (None, CAMERA)),
    ],
)
def test_who_is_blocked(alert, block):
    assert choose_block(alert, SETTINGS, AROUND) == Block(*block)


@pytest.mark.parametrize(
    ("alert", "reason"),
    [
        (attack(OUTSIDE, ROUTER), "no handshake"),
        (attack("192.168.1.41", CAMERA, source_verified=True), "neighbour table"),
        (attack("192.168.1.99", CAMERA), "neighbour table"),
        (attack("192.168.1.41", None, source_verified=True), "MAC was not seen"),
        (attack("192.168.1.41", ROUTER), "a router"),
        (attack("192.168.1.40", CAMERA, answers=True), "only answers"),
        (attack("192.168.1.40", CAMERA, kind="anomaly"), "does not cover"),
        (attack("192.168.1.40", CAMERA, kind="amplification"), "does not cover"),
        (attack("192.168.1.1", ROUTER), "a router"),
        (attack("192.168.1.2", OWN), "this gateway"),
        (attack("127.0.0.1", None, source_verified=True), "this gateway"),
        (attack("fd00::53", RESOLVER), "resolver"),
        (attack("198.51.100.53", ROUTER, source_verified=True), "resolver"),
        (attack("198.51.100.83", ROUTER, source_verified=True), "broker"),
        (attack("0.0.0.0", CAMERA, source_verified=True), "not one host"),
        (attack(None, None, device=Device("192.168.1.41", NAS, None, "victim")), "many sources"),
        (forged_flood("192.168.1.1", ROUTER), "a router"),
    ],
)
def test_who_is_spared(alert, reason):
    choice = choose_block(alert, SETTINGS, AROUND)
    assert isinstance(choice, Spared)
    assert reason in choice.reason


def test_the_owners_list_and_a_repeater_are_spared():
    for settings in (BlockingConfig(never=(ip_network("192.168.1.32/28"),)), BlockingConfig(never_macs=(CAMERA,))):
        for alert in (attack("192.168.1.40", CAMERA), attack("fd00::40", CAMERA), forged_flood("192.168.1.40", CAMERA)):
            assert "blocking.never" in choose_block(alert, settings, AROUND).reason
    shared = with_neighbours({"192.168.1.42": CAMERA})
    assert "repeater" in choose_block(forged_flood("192.168.1.40", CAMERA), SETTINGS, shared).reason


def test_a_sweep_in_a_neighbours_name_never_gets_that_neighbour_blocked(tmp_path):
    """Synthetic packets through the real meter. The neighbour speaks last in each second, with its own MAC."""
    rng, address = np.random.default_rng(0), "192.168.1.41"
    forger, owner = (hosts(address, mac=int(mac.replace(":", ""), 16)) for mac in (CAMERA, NAS))
    sweep = tcp_attempts(make_flows(rng, SWEEPS_START_S + np.arange(400) / 100, forger, internet(rng, 400), 23))
    honest = tcp_attempts(make_flows(rng, SWEEPS_START_S + np.arange(4) + 0.995, owner, internet(rng, 4), 443))
    claims = [arp(make_flows(rng, SWEEPS_START_S - 1, each, hosts("192.168.1.2")), False) for each in (owner, forger)]
    models, choices = load_models(build_rule_bundle(tmp_path / "rule.qtm")), set()
    for forged_arp in (False, True):
        engine = Engine(models)
        alerts = engine.feed(merged([*claims[: 1 + forged_arp], sweep, honest])) + engine.finish()
        assert {alert.src_ip for alert in alerts} == {address}
        for table in (AROUND, with_neighbours({address: CAMERA})):
            choices |= {choose_block(alert, SETTINGS, table) for alert in alerts}
    assert {choice for choice in choices if isinstance(choice, Block)} == {Block(address, CAMERA)}


def test_blocks_are_capped_renewed_lifted_and_end():
    ledger = Ledger(BlockingConfig(duration=60, max_blocks=2))

    def action(number, now_s):
        return ledger.consider(attack(f"203.0.113.{number}", ROUTER, number, source_verified=True), AROUND, now_s)[
            0
        ].action

    assert [action(1, 0), action(2, 0), action(3, 0), action(1, 30)] == ["blocked", "blocked", "spared", "renewed"]
    assert ([notice.address for notice in ledger.expire(60)], ledger.over_cap) == (["203.0.113.2"], 1)
    assert action(3, 60) == "blocked"
    (lifted,) = ledger.lift_protected(replace(AROUND, brokers=frozenset({"203.0.113.3"})))
    assert (lifted.action, lifted.reason) == ("lifted", "it is the broker")
    assert ledger.left_s(60) == {Block("203.0.113.1", None): 30}
