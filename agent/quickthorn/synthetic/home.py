"""The demo's traffic: three minutes in a small home, with three attacks and one large, harmless download."""

import numpy as np

from quickthorn.meter.records import ACK, RST, SYN, Packets
from quickthorn.synthetic.flows import DOWN, UP, dialogue, events, make_flows, merged, replies, shifted
from quickthorn.synthetic.hosts import ROUTER_MAC, Hosts, hosts, internet, numbered
from quickthorn.synthetic.protocols import arp, tcp, tcp_attempts, udp
from quickthorn.synthetic.workloads import START_S

HOME_SECONDS = 180
HOME_DEVICES = {
    "192.168.1.1": "router",
    "192.168.1.10": "home-server",
    "192.168.1.20": "laptop",
    "192.168.1.30": "thermostat",
    "192.168.1.31": "kitchen-plug",
    "192.168.1.40": "porch-camera",
    "192.168.1.50": "television",
}
HOME_ATTACKS = (
    ("scan", "192.168.1.40", None),
    ("brute_force", "192.168.1.31", "192.168.1.10"),
    ("flood", None, "192.168.1.30"),
)
"""(kind, source, target) in the order in which they start; None stands for many."""

_ADDRESSES = {name: address for address, name in HOME_DEVICES.items()}


def home_network(*, start_s: float = START_S, seed: int = 0) -> Packets:
    rng = np.random.default_rng(seed)
    parts = (_sensors, _camera, _browsing, _download, _telnet_sweep, _password_guessing, _syn_flood)
    return shifted(merged(part(rng) for part in parts), start_s)


def _device(*names: str) -> Hosts:
    return hosts(*(_ADDRESSES[name] for name in names))


def _sensors(rng: np.random.Generator) -> Packets:
    """Readings go to the home server's MQTT broker every five seconds."""
    flows = make_flows(
        rng, [0.5, 1.5], _device("thermostat", "kitchen-plug"), _device("home-server"), 1883, rtt_s=0.004
    )
    at_s = np.arange(0, HOME_SECONDS - 5, 2.5)
    readings = events(np.arange(len(at_s)) % 2, at_s, UP, rng.integers(60, 120, len(at_s)))
    lookups = flows.copy()
    lookups["start_s"] -= 0.01
    return merged([arp(lookups), tcp(flows, np.concatenate([readings, replies(flows, readings, 4)]), ending="open")])


def _camera(rng: np.random.Generator) -> Packets:
    flows = make_flows(rng, 0.2, _device("porch-camera"), internet(rng, 1), 443)
    at_s = np.arange(0, HOME_SECONDS - 1, 0.1)
    return tcp(flows, events(0, at_s, UP, rng.integers(2000, 7000, len(at_s))), ending="open")


def _browsing(rng: np.random.Generator) -> Packets:
    """Twelve pages, each a few name lookups and TLS connections."""
    starts_s = np.repeat(rng.uniform(2, HOME_SECONDS - 20, 12), 6) + rng.exponential(0.3, 72)
    names = make_flows(rng, starts_s, _device("laptop"), hosts(_ADDRESSES["router"], mac=ROUTER_MAC), 53)
    pages = make_flows(rng, starts_s + 0.03, _device("laptop"), rng.choice(internet(rng, 30), 72), 443)
    sizes = rng.lognormal(9.5, 1.2, 72)
    talk = dialogue(pages, (0, UP, 517), (0, DOWN, 4200), (0, UP, rng.integers(400, 1200, 72)), (0.03, DOWN, sizes))
    lookups = udp(names, dialogue(names, (0, UP, 40), (0, DOWN, rng.integers(60, 200, 72))))
    return merged([lookups, tcp(pages, talk, linger_s=rng.uniform(1, 10, 72))])


def _download(rng: np.random.Generator) -> Packets:
    """An update at 200 Mbit/s: more packets a second than any of the attacks."""
    flows = make_flows(rng, 15, _device("television"), internet(rng, 1), 443)
    talk = dialogue(flows, (0, UP, 517), (0, DOWN, 4200), (0, UP, 600), (0.05, DOWN, 50_000_000))
    return tcp(flows, talk, bytes_per_s=25e6)


def _telnet_sweep(rng: np.random.Generator) -> Packets:
    targets = numbered("203.0.113.0/24", rng.permutation(254) + 1, mac=ROUTER_MAC)
    targets = np.concatenate([targets, internet(rng, 746)])
    flows = make_flows(rng, 30 + np.arange(1000) / 200, _device("porch-camera"), targets, 23, rtt_s=0.08)
    return tcp_attempts(flows, reply=rng.choice([0, RST | ACK, SYN | ACK], 1000, p=[0.92, 0.07, 0.01]), then=RST)


def _password_guessing(rng: np.random.Generator) -> Packets:
    starts_s = 60 + np.arange(80) / 2 + rng.uniform(0, 0.2, 80)
    flows = make_flows(rng, starts_s, _device("kitchen-plug"), _device("home-server"), 22, rtt_s=0.004)
    key_exchange = [(0, DOWN, 41), (0, UP, 22), (0, DOWN, 1080), (0, UP, 900), (0, UP, 48), (0.02, DOWN, 500)]
    guess = [(0, UP, 84), (2.0, DOWN, 52)]
    return tcp(flows, dialogue(flows, *key_exchange, *guess))


def _syn_flood(rng: np.random.Generator) -> Packets:
    flows = make_flows(rng, 130 + np.arange(20_000) / 2000, internet(rng, 20_000), _device("thermostat"), 80)
    return tcp_attempts(flows, reply=np.where(rng.random(20_000) < 0.05, SYN | ACK, 0))
