"""Port scans and host sweeps."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickthorn.meter.records import ACK, FIN, PSH, RST, SYN, Packets
from quickthorn.synthetic.flows import DOWN, UP, URG, Flows, dialogue, events, merged, render, replies
from quickthorn.synthetic.hosts import ROUTER_MAC, Hosts, numbered
from quickthorn.synthetic.protocols import arp, pings, tcp_attempts, udp
from quickthorn_compile.scenarios.stage import Assault, Floats, Stage

_SWEPT_PORTS = (23, 23, 2323, 22, 22, 80, 443, 445, 554, 1883, 502, 3389, 5555, 7547, 8080, 37215)


def _pace(stage: Stage, count: int, least_per_s: float = 0.8) -> Floats:
    """Times for `count` probes, less those that would come after five minutes."""
    per_s = stage.spread(least_per_s, stage.pick(30, 1000, 30_000))
    return stage.arrivals(per_s, min(count / per_s, stage.spread(40, 300)))


def _probes(stage: Stage, times_s: Floats, source: Hosts, targets: Hosts, ports: ArrayLike) -> Flows:
    """Raw-socket scanners keep one source port; the others get a new one for each probe."""
    return stage.flows(times_s, source, targets, ports, stage.pick(None, stage.count(1024, 65535)))


def _port_probes(stage: Stage) -> Flows:
    source, target = stage.pair()
    times_s = _pace(stage, stage.pick(stage.count(25, 200), 100, 1000, 1000, 1024, stage.count(1000, 15_000)))
    count = len(times_s)
    well_known = stage.rng.permutation(max(count, 1024))[:count] + 1
    anything = stage.rng.choice(65535, count, replace=False) + 1
    ports = stage.pick(np.arange(count) + 1, well_known, anything, np.where(np.arange(count) % 4, anything, well_known))
    return _probes(stage, times_s, source, target, ports)


def _syn_probes(stage: Stage, flows: Flows, open_share: float, closed_share: float) -> Packets:
    """Half-open, or by full connections that may wait for a banner."""
    luck = stage.rng.random(len(flows))
    reply = np.select([luck < open_share, luck < open_share + closed_share], [SYN | ACK, RST | ACK])
    if stage.chance(0.6):
        return tcp_attempts(flows, reply=reply, then=RST, retries_s=stage.pick((), (), (stage.spread(0.1, 1.2),)))
    is_open = reply == SYN | ACK
    accepted = flows.compress(is_open)
    banner = stage.pick([], [(0, UP, stage.count(4, 200)), (0.01, DOWN, stage.count(20, 600))])
    failed = tcp_attempts(flows.compress(~is_open), reply=reply[~is_open], retries_s=stage.pick((), (1,), (1, 3)))
    return merged([failed, stage.tcp(accepted, dialogue(accepted, *banner))])


def _one_target(flows: Flows, *parts: Packets) -> Assault:
    return Assault(merged(parts), flows["client"][:1], flows["server"][:1])


def port_scan(stage: Stage) -> Assault:
    flows = _port_probes(stage)
    return _one_target(flows, _syn_probes(stage, flows, stage.spread(0.001, 0.08), stage.pick(1, 1, 0.1, 0)))


def stealth_scan(stage: Stage) -> Assault:
    """FIN, Xmas, null, Maimon and ACK scans."""
    flows, flags = _port_probes(stage), stage.pick(FIN, FIN | PSH | URG, 0, FIN | ACK, ACK, ACK)
    reply = (stage.rng.random(len(flows)) < stage.pick(0.99, 0.99, 0)) * (RST if flags & ACK else RST | ACK)
    return _one_target(flows, tcp_attempts(flows, flags, reply=reply, retries_s=stage.pick((), (1.1,))))


def udp_scan(stage: Stage) -> Assault:
    flows = _port_probes(stage)
    sizes = stage.rng.integers(8, 100, len(flows)) * (stage.rng.random(len(flows)) < stage.pick(0, 0.1, 0.5))
    sent = events(np.arange(len(flows)), 0, UP, sizes)
    return _one_target(flows, udp(flows, sent), stage.refusals(flows, sent, stage.pick(0.01, 1, 1e5)))


def protocol_scan(stage: Stage) -> Assault:
    """An empty packet of each IP protocol that has no header of its own here."""
    protos = stage.rng.permutation(np.setdiff1d(np.arange(2, 253), [6, 17, 43, 44, 51, 58, 60, 135, 139, 140]))
    times_s = _pace(stage, len(protos), 5)[: len(protos)]
    flows = stage.flows(times_s, *stage.pair())
    sent = events(np.arange(len(flows)), 0, UP)
    return _one_target(
        flows, render(flows, sent, protos[: len(flows)]), stage.refusals(flows, sent, stage.pick(1, 1e5))
    )


def _sweep(stage: Stage, ports: NDArray[Any], least_per_s: float = 2) -> Flows:
    """Each port on each host of our network, or of someone else's."""
    hosts = stage.pick(stage.count(40, 254), 254, 254)
    source, network, mac = stage.pick(stage.device, stage.device, stage.outside()), stage.lan, None
    if source == stage.device and stage.chance(0.4):
        hosts, mac = stage.count(100, 8000), ROUTER_MAC
        network = "2001:db8::/64" if stage.ipv6 else stage.pick("198.18.0.0/15", "10.20.0.0/16")
    numbers = stage.pick(np.arange(hosts), stage.rng.permutation(hosts)) + 1
    targets = numbered(network, numbers, mac=mac)
    targets = targets.compress(targets != source)
    times_s = _pace(stage, min(len(targets) * len(ports), 15_000), least_per_s)
    turn = np.arange(len(times_s))
    host, port = stage.pick((turn // len(ports), turn), (turn, turn // len(targets)))
    return _probes(stage, times_s, source, targets[host % len(targets)], ports[port % len(ports)])


def _many_targets(flows: Flows, *parts: Packets) -> Assault:
    return Assault(merged(parts), flows["client"][:1], None)


def host_sweep(stage: Stage) -> Assault:
    flows = _sweep(stage, stage.rng.choice(_SWEPT_PORTS, stage.pick(1, 1, 1, 2, 5, 12)))
    return _many_targets(flows, _syn_probes(stage, flows, stage.spread(0.002, 0.1), stage.pick(0, 0.05, 0.3, 0.9)))


def botnet_scan(stage: Stage) -> Assault:
    """A bot tries a few ports on random addresses all over the Internet, for as long as it runs."""
    times_s = _pace(stage, 15_000, 0.6)
    ports = np.where(stage.rng.random(len(times_s)) < 0.9, stage.pick(*_SWEPT_PORTS), stage.pick(*_SWEPT_PORTS))
    flows = _probes(stage, times_s, stage.device, stage.outside(len(times_s)), ports)
    return _many_targets(flows, _syn_probes(stage, flows, stage.spread(0.001, 0.02), stage.spread(0.005, 0.1)))


def udp_sweep(stage: Stage) -> Assault:
    flows = _sweep(stage, np.array([stage.pick(53, 123, 137, 161, 1900, 5060, 5683, 47808)]), 5)
    sent = events(np.arange(len(flows)), 0, UP, stage.count(8, 120))
    luck = stage.rng.random(len(flows))
    answers = replies(flows, sent.compress(luck < 0.02), stage.count(50, 400))
    return _many_targets(flows, udp(flows, sent, answers), stage.refusals(flows, sent.compress(luck > 0.9), 1e5))


def ping_sweep(stage: Stage) -> Assault:
    flows = _sweep(stage, np.zeros(stage.pick(1, 1, 2)), 4)
    sent = events(np.arange(len(flows)), 0, UP, stage.pick(0, 8, 32, 56))
    return _many_targets(flows, pings(flows, sent, stage.rng.random(len(flows)) < stage.spread(0.01, 0.3)))


def arp_sweep(stage: Stage) -> Assault:
    """IPv4 only."""
    targets = np.tile(np.sort(stage.neighbours(252), order="lo"), stage.pick(1, 2, 3))
    times_s = _pace(stage, len(targets), 8)[: len(targets)]
    flows = stage.flows(times_s, stage.device, targets[: len(times_s)])
    return _many_targets(flows, arp(flows, np.isin(flows["server"]["lo"], stage.neighbours(stage.count(2, 50))["lo"])))
