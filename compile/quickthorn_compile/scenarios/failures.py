"""Benign traffic that goes unanswered: dead servers, outages, peers that have left, and the Internet's noise."""

import numpy as np

from quickthorn.meter.records import ACK, FIN, PSH, RST, SYN, Packets
from quickthorn.synthetic.flows import DOWN, UP, dialogue, events, merged, replies, shifted
from quickthorn.synthetic.hosts import Hosts
from quickthorn.synthetic.protocols import arp, icmp, pings, tcp_attempts, udp
from quickthorn_compile.scenarios.everyday import fetches, lookups
from quickthorn_compile.scenarios.stage import Floats, Stage

_BACKOFFS = ((), (1, 3), (1, 3, 7, 15, 31), (3, 9), (0.5, 1, 1.5, 2), (1, 2, 3, 4, 5, 7, 11))


def _unanswered_lookups(stage: Stage, times_s: Floats, clients: Hosts) -> Packets:
    servers = stage.rng.choice(np.concatenate([stage.router, stage.outside(stage.count(1, 3))]), len(times_s))
    flows = stage.flows(times_s, clients, servers, 53)
    return udp(flows, stage.repeated(flows, stage.count(1, 4), stage.spread(1, 5), UP, (28, 60)))


def dead_cloud(stage: Stage) -> Packets:
    """A device tries its few servers for ever: they are silent, refuse, or hang up after the greeting."""
    per_s = stage.spread(0.05, 2.5)
    times_s = stage.arrivals(per_s, stage.spread(100, 400))
    servers = stage.rng.choice(stage.anywhere(stage.count(1, 8)), len(times_s))
    ports = stage.rng.choice([443, 443, 8883, 1883, 80, 8080, stage.count(1024, 60000)], stage.pick(1, 1, 3))
    flows = stage.flows(times_s, stage.device, servers, stage.rng.choice(ports, len(times_s)))
    manner = stage.pick("silent", "silent", "refused", "hang-up")
    if manner == "hang-up":
        flows = flows[:: max(1, round(per_s * 3))]
        tries = stage.tcp(flows, dialogue(flows, *stage.tls()[: stage.pick(1, 2, 4)]))
    else:
        tries = tcp_attempts(flows, reply=(RST | ACK) * (manner == "refused"), retries_s=stage.pick(*_BACKOFFS))
    return merged([tries, lookups(stage, times_s[:: stage.pick(1, 10)], stage.device, stage.router)])


def uplink_outage(stage: Stage) -> Packets:
    """Nothing outside answers, so every device keeps retrying names, servers, pings and time."""
    devices = np.concatenate([stage.device, stage.neighbours(stage.count(1, 40))])
    per_s, seconds = stage.spread(0.1, 1) * len(devices) + 1, stage.spread(60, 200)
    times_s = stage.arrivals(per_s, seconds)
    clients, servers = (
        stage.popular(devices, len(times_s)),
        stage.popular(stage.outside(stage.count(5, 60)), len(times_s)),
    )
    flows = stage.flows(times_s, clients, servers, stage.rng.choice([443, 443, 443, 80, 8883, 5223], len(times_s)))
    checks = stage.flows(stage.rng.uniform(0, 5, len(devices)), devices, stage.outside(), 123)
    parts = [tcp_attempts(flows, retries_s=stage.pick(*_BACKOFFS)), _unanswered_lookups(stage, times_s, clients)]
    parts.append(pings(checks, stage.steady(checks, stage.spread(0.1, 1), seconds, UP, (56, 56)), False))
    parts.append(udp(checks, stage.steady(checks, 0.1, seconds, UP, (48, 48))))
    if stage.chance(0.5):
        told = stage.flows(times_s + 0.002, stage.router, clients)
        parts.append(icmp(told, events(np.arange(len(told)), 0, UP, 68), "unreachable"))
    return merged(parts)


def power_cut(stage: Stage) -> Packets:
    """Everything starts at once, and finds the local server still booting."""
    count, boot_s = stage.count(15, 200), stage.spread(5, 60)
    devices, awake_s = stage.neighbours(count), stage.rng.uniform(0, stage.spread(0.5, 15), count)
    every_s = stage.spread(2, 10)
    rounds = int(boot_s / every_s) + 1
    port = stage.pick(1883, 8883, 443, 80)
    early_s = np.tile(awake_s, rounds) + np.repeat(np.arange(rounds) * every_s, count)
    early = stage.flows(early_s, np.tile(devices, rounds), stage.device, port)
    late = stage.flows(awake_s + rounds * every_s, devices, stage.device, port)
    hello = dialogue(late, *stage.tls(), (0, UP, 120), (0, DOWN, 30), (0.1, UP, stage.sizes(900, 0.8, count)))
    parts = [tcp_attempts(early, reply=stage.pick(0, RST | ACK), retries_s=(1,)), stage.tcp(late, hello, ending="open")]
    parts.append(lookups(stage, np.repeat(awake_s, 3), np.repeat(devices, 3), stage.router))
    parts.append(fetches(stage, awake_s + 0.2, devices, stage.popular(stage.outside(8), count), 1000))
    return merged(parts if stage.ipv6 else [*parts, arp(stage.flows(awake_s, devices, stage.router))])


def device_setup(stage: Stage) -> Packets:
    """A new device tries many names and servers in a few seconds, and an app looks for it on a handful of ports."""
    count = stage.count(8, 60)
    times_s = stage.rng.uniform(0, stage.spread(2, 30), count)
    servers = stage.popular(stage.outside(12), count)
    app = stage.flows(stage.arrivals(stage.spread(0.5, 4), 8), stage.neighbours(1), stage.device)
    app["server_port"] = np.resize(stage.spreads(80, 50_000, stage.count(1, 5)), len(app))
    names = lookups(stage, np.repeat(times_s, 2), stage.device, stage.router)
    return merged(
        [names, shifted(fetches(stage, times_s, stage.device, servers, 800), 0.1), tcp_attempts(app, reply=RST | ACK)]
    )


def file_sharing(stage: Stage) -> Packets:
    """BitTorrent: many peers on as many ports, of which half or more are gone, and a few send a lot."""
    per_s, alive, own_port = stage.spread(1, 40), stage.rng.uniform(0.15, 0.7), stage.count(6881, 60000)
    seconds = stage.seconds(per_s, 40, 150, 2000)
    times_s = stage.arrivals(per_s, seconds)
    count = len(times_s)
    ports = np.where(stage.rng.random(count) < 0.2, stage.pick(6881, 51413), stage.rng.integers(1025, 65536, count))
    peers, luck = stage.flows(times_s, stage.device, stage.outside(count), ports), stage.rng.random(count)
    met, gone = peers.compress(luck < alive * 0.6), peers.compress(luck >= alive * 0.6)
    pieces = stage.sizes(300, 2.8, len(met), 1e6)
    talk = dialogue(met, (0, UP, 68), (0, DOWN, stage.sizes(300, 0.7, len(met))), (0.2, UP, 120), (0.3, DOWN, pieces))
    refusals = (stage.rng.random(len(gone)) < 0.25) * (RST | ACK)
    parts = [stage.tcp(met, talk, linger_s=stage.spreads(0.1, 60, len(met)), bytes_per_s=2e5)]
    parts.append(tcp_attempts(gone, reply=refusals, retries_s=stage.pick(*_BACKOFFS)))
    for is_inbound in (False, True):
        at_s = stage.arrivals(per_s * stage.spread(0.2, 2), seconds)
        nodes, node_ports = stage.outside(len(at_s)), stage.rng.choice(ports, len(at_s))
        ends = (
            (nodes, stage.device, own_port, node_ports) if is_inbound else (stage.device, nodes, node_ports, own_port)
        )
        table = stage.flows(at_s, *ends)
        asked = stage.repeated(table, stage.rng.integers(1, 3, len(table)), 2, UP, (20, 150))
        heard = asked.compress((stage.rng.random(len(table)) < (1 if is_inbound else alive))[asked["flow"]])
        parts.append(udp(table, asked, replies(table, heard, stage.rng.integers(50, 400, len(heard)))))
    return merged(parts)


def stray_probes(stage: Stage) -> Packets:
    """What any public address gets all day: a probe or two each from unrelated scanners, and backscatter."""
    times_s = np.sort(stage.rng.uniform(0, 240, stage.count(20, 500)))
    count = len(times_s)
    usual = stage.rng.choice([22, 23, 23, 80, 443, 445, 1433, 3389, 5060, 8080], count)
    ports = np.where(stage.rng.random(count) < 0.5, usual, stage.rng.integers(1, 65536, count))
    flows = stage.flows(times_s, stage.rng.choice(stage.outside(count), count), stage.device, ports)
    segments, datagrams, echoes = np.split(stage.rng.permutation(flows), [count * 8 // 10, count * 19 // 20])
    flags = stage.rng.choice([SYN, SYN | ACK, ACK, RST], len(segments), p=[0.9, 0.05, 0.03, 0.02])
    tries = tcp_attempts(
        segments, flags, reply=(flags == SYN) * stage.pick(0, RST | ACK), retries_s=stage.pick((), (), (1,))
    )
    others = udp(datagrams, stage.repeated(datagrams, 1, 1, UP, (8, 420)))
    return merged([tries, others, pings(echoes, stage.repeated(echoes, 1, 1, UP, (8, 56)))])


def closing_time(stage: Stage) -> Packets:
    """A laptop wakes: its old connections are all reset at once, and opened again."""
    count = stage.count(10, 120)
    servers = stage.popular(stage.outside(count), count)
    stale = stage.flows(stage.rng.uniform(0, stage.spread(0.05, 3), count), stage.device, servers, 443)
    flags = stage.pick(ACK, RST | ACK, FIN | ACK, PSH | ACK)
    resets = tcp_attempts(stale, flags, reply=stage.pick(0, RST) * (not flags & RST), size=39 * (flags & PSH > 0))
    return merged([resets, fetches(stage, stale["start_s"] + 1, stage.device, servers, 2000)])
