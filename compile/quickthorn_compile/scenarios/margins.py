"""Traffic near the line between attack and normal, from both sides, so that a model draws it in the right place."""

import numpy as np

from quickthorn.meter.records import ACK, FIN, PSH, RST, SYN, Packets
from quickthorn.synthetic.flows import DOWN, GRE, UP, URG, dialogue, events, merged, render
from quickthorn.synthetic.protocols import pings, tcp_attempts, udp
from quickthorn_compile.scenarios.floods import REFLECTORS
from quickthorn_compile.scenarios.stage import Assault, Floats, Stage, Step


def _times(stage: Stage, least_per_s: float, most_per_s: float, least: int = 100) -> Floats:
    per_s = stage.spread(least_per_s, most_per_s)
    return stage.arrivals(per_s, max(stage.seconds(per_s, 0.5, 60, 20_000), least / per_s))


def weak_segment_flood(stage: Stage) -> Assault:
    """Nothing normal keeps sending one service segments that belong to no connection, however slowly."""
    source, target = stage.pair()
    times_s = _times(stage, 5, 300, 60)
    is_spoofed = stage.chance(0.3)
    senders = stage.outside(len(times_s)) if is_spoofed else source
    counting = stage.count(1024, 30_000) + np.arange(len(times_s))
    flows = stage.flows(
        times_s, senders, target, stage.pick(80, 443, 0, stage.count(1, 9000)), stage.pick(None, counting)
    )
    flags = stage.pick(ACK, PSH | ACK, RST, RST | ACK, FIN, FIN | ACK, RST | FIN, URG, 0, 0x3F, SYN | FIN)
    size = stage.pick(0, 0, stage.count(1, 1400))
    packets = tcp_attempts(flows, flags, reply=0 if flags & RST else stage.pick(0, RST), size=size)
    return Assault(packets, None if is_spoofed else source, target)


def one_socket_segment_flood(stage: Stage) -> Assault:
    source, target = stage.pair()
    flows = stage.flows(_times(stage, 40, 20_000), source, target, stage.pick(80, 443, 1883), stage.pick(20, 40_000))
    flags = stage.pick(ACK, PSH | ACK, RST, FIN, FIN | ACK, 0)
    return Assault(tcp_attempts(flows, flags, reply=0 if flags & RST else stage.pick(0, RST)), source, target)


def every_port_syn_flood(stage: Stage) -> Assault:
    """One host sends SYNs to random ports faster than a scanner, which wants the answers, would."""
    source, target = stage.pair()
    times_s = _times(stage, 15_000, 200_000, 12_000)
    flows = stage.flows(times_s, source, target, stage.rng.integers(1, 65536, len(times_s)))
    packets = tcp_attempts(flows, reply=stage.pick(0, 0, RST | ACK), retries_s=stage.pick((), (1e-5,)))
    return Assault(packets, source, target)


def refused_stream(stage: Stage) -> Assault:
    """Datagrams of any size that keep coming though the target says that the port is closed."""
    source, target = stage.pair()
    flows = stage.flows(np.zeros(stage.pick(1, 1, 8)), source, target, stage.pick(80, 53, stage.count(1, 65535)))
    times_s = _times(stage, 90, 20_000, 400)
    size = stage.pick(stage.count(1, 1400), 1024, 1400, 1472)
    sent = events(stage.rng.integers(len(flows), size=len(times_s)), times_s, UP, size)
    return Assault(merged([udp(flows, sent), stage.refusals(flows, sent, stage.pick(1, 5, 100))]), source, target)


def weak_datagram_flood(stage: Stage) -> Assault:
    """Each datagram from a new port, to one port that is no name server's, and never an answer."""
    source, target = stage.pair()
    flows = stage.flows(_times(stage, 15, 200, 150), source, target, stage.pick(0, 80, 443, stage.count(1024, 65535)))
    sent = events(np.arange(len(flows)), 0, UP, stage.pick(0, stage.count(1, 1400)))
    return Assault(merged([udp(flows, sent), stage.refusals(flows, sent, stage.pick(0.01, 1))]), source, target)


def weak_ping_flood(stage: Stage) -> Assault:
    source, target = stage.pair()
    flows = stage.flows(np.zeros(1), source, target)
    times_s = _times(stage, 30, 300, 150)
    sent = events(np.zeros(len(times_s), int), times_s, UP, stage.pick(0, 32, 56, 1000, stage.count(1500, 9000)))
    return Assault(pings(flows, sent, stage.chance(0.6)), source, target)


def one_host_gre_flood(stage: Stage) -> Assault:
    """Unlike a tunnel's, its packets are all of one size."""
    source, target = stage.pair()
    times_s = _times(stage, 300, 30_000, 500)
    sent = events(np.zeros(len(times_s), int), times_s, UP, stage.pick(544, 558, stage.count(24, 1100)))
    return Assault(render(stage.flows(np.zeros(1), source, target), sent, GRE), source, target)


def few_reflectors(stage: Stage) -> Assault:
    """Large answers from a handful of servers, or from one. Long name-server answers take a higher rate."""
    port, smallest, largest = REFLECTORS[stage.pick(*REFLECTORS, "ntp", "ntp", "memcached", "cldap", "dns", "ssdp")]
    times_s = _times(stage, 60 if port in (53, 161, 5353, 5683) else 15, 3000, 150)
    servers = stage.anywhere(stage.pick(1, 1, stage.count(2, 8)))
    at_random = stage.rng.integers(1024, 65536, len(times_s))
    aimed_at = stage.pick(np.array(80), at_random[:1], at_random)
    flows = stage.flows(times_s, stage.rng.choice(servers, len(times_s)), stage.device, aimed_at, port)
    sent = events(np.arange(len(flows)), 0, UP, stage.count(max(smallest, largest / 2), largest))
    packets = merged([udp(flows, sent), stage.refusals(flows, sent, stage.pick(0.01, 1))])
    return Assault(packets, servers, stage.device)


def tight_polling(stage: Stage) -> Packets:
    """An industrial master, or a client stuck in a loop, that connects anew for each exchange, one at a time."""
    port = stage.pick(502, 102, 20_000, 2404, 44_818, 9100, stage.count(1024, 30_000), stage.count(1024, 30_000))
    per_s = stage.spread(1, 25)
    flows = stage.flows(np.arange(per_s * stage.seconds(per_s, 5, 200, 1500)) / per_s, *stage.pair(), port)
    flows["rtt_s"] = np.minimum(flows["rtt_s"], 0.1 / per_s)
    exchange = [(0, UP, stage.count(8, 700)), (0.002, DOWN, stage.count(8, 700))]
    return stage.tcp(flows, dialogue(flows, *exchange * stage.pick(1, 2, 4)))


def flapping_session(stage: Stage) -> Packets:
    """A device whose cloud or camera session is dropped as soon as it is made, and which waits a moment each time."""
    every_s, port = stage.spread(1, 30), stage.pick(443, 443, 8883, 8883, 80, 554, 5223, stage.count(1024, 30_000))
    flows = stage.flows(np.arange(400 / every_s) * every_s, stage.device, stage.anywhere(), port)
    greeting = stage.tls()[: stage.pick(0, 2, 4, 4)]
    talk = dialogue(flows, *greeting, (0, UP, stage.count(30, 600)), (0.01, DOWN, stage.count(4, 400)))
    return stage.tcp(flows, talk, linger_s=stage.spread(0.001, 0.5))


def port_checks(stage: Stage) -> Packets:
    """A monitor that connects to a few services now and then, only to see that they are up."""
    count, every_s = stage.count(1, 12), stage.spread(10, 60)
    rounds = int(600 / every_s)
    times_s = np.repeat(np.arange(rounds) * every_s, count) + stage.rng.uniform(0, 1, rounds * count)
    ports = stage.rng.choice([22, 80, 443, 445, 554, 1883, 3306, 3389, 5432, 8009, 9100], count)
    servers = stage.rng.choice(stage.neighbours(stage.count(1, count)), count)
    flows = stage.flows(times_s, stage.device, np.tile(servers, rounds), np.tile(ports, rounds))
    return stage.tcp(flows, dialogue(flows, *stage.pick([], [(0.002, DOWN, stage.count(20, 80))])), ending="client")


def weak_reflection(stage: Stage) -> Assault:
    """Nothing normal draws long answers over UDP from time servers, caches or directories."""
    port, smallest, largest = REFLECTORS[stage.pick("ntp", "ntp", "memcached", "cldap", "chargen", "portmap")]
    times_s = _times(stage, 2, 40, 80)
    servers = stage.outside(stage.count(1, 80))
    at_random = stage.rng.integers(1024, 65536, len(times_s))
    aimed_at = stage.pick(np.array(80), np.array(port), at_random[:1], at_random)
    flows = stage.flows(times_s, stage.rng.choice(servers, len(times_s)), stage.device, aimed_at, port)
    sent = events(np.arange(len(flows)), 0, UP, stage.count(max(smallest, 400), largest))
    return Assault(udp(flows, sent), None, stage.device)


def weak_http_flood(stage: Stage) -> Assault:
    """The same small request on new connections, kept up for far longer than a page takes to load."""
    source, target = stage.pair()
    port = stage.pick(80, 80, 80, 8080, 443)
    flows = stage.flows(_times(stage, 7, 40, 250)[:2500], source, target, port)
    ask = stage.count(20, 600) + stage.rng.integers(stage.pick(1, 60, 300), size=len(flows))
    steps: list[Step] = [(0, UP, ask), (stage.spread(0.001, 0.5), DOWN, stage.count(150, 12_000))]
    talk = dialogue(flows, *(stage.tls() if port == 443 else []), *steps)
    return Assault(stage.tcp(flows, talk, linger_s=stage.spread(0.001, 3)), source, target)


def snapshots(stage: Stage) -> Packets:
    """A viewer that fetches a camera's pictures one by one."""
    per_s = stage.spread(1, 12)
    times_s = np.arange(per_s * stage.seconds(per_s, 20, 200, 500)) / per_s
    flows = stage.flows(times_s, stage.device, stage.neighbours(1), stage.pick(80, 8080, 81))
    picture = stage.sizes(stage.count(20_000, 80_000), stage.pick(0.02, 0.1), len(flows))
    return stage.tcp(flows, dialogue(flows, (0, UP, stage.count(100, 600)), (0.03, DOWN, picture)))


def proxied_browsing(stage: Stage) -> Packets:
    """Behind a proxy, all of a browser's connections go to one service, and many stay open."""
    count = stage.count(20, 250)
    times_s = np.sort(
        stage.rng.choice(stage.rng.uniform(0, 90, count // 25 + 1), count) + stage.spreads(0.01, 3, count)
    )
    flows = stage.flows(times_s, stage.device, stage.anywhere(), stage.pick(443, 443, 8080, 3128, 1080))
    page = [(0, UP, stage.sizes(900, 0.8, count)), (0.05, DOWN, stage.sizes(6000, 1.4, count))]
    talk = dialogue(flows, *stage.tls(), *page * stage.count(1, 3))
    return stage.tcp(flows, talk, linger_s=stage.spreads(1, 200, count))


def swarm(stage: Stage) -> Packets:
    """Peer-to-peer over UDP: several peers send full datagrams to one port. Often only their direction is seen."""
    count, own_port = stage.count(3, 30), stage.count(6881, 60_000)
    start_s = stage.rng.uniform(0, stage.spread(0.2, 10), count)
    flows = stage.flows(start_s, stage.device, stage.outside(count), stage.rng.integers(1025, 65536, count), own_port)
    per_s, size = stage.spreads(5, stage.pick(60, 200), count), stage.count(1000, 1450)
    pieces = stage.steady(flows, per_s, stage.seconds(per_s.sum(), 2, 60, 15_000), DOWN, (size, size))
    pieces["at_s"] += 0.2
    asked = stage.steady(flows, per_s / 4, pieces["at_s"].max(), UP, (20, 40))
    return udp(flows, pieces) if stage.chance(0.4) else udp(flows, asked, pieces)


def bots_with_one_socket(stage: Stage) -> Assault:
    """Each of many bots sends the same datagram to one service, at a rate that is modest for one host."""
    bots = stage.outside(stage.count(25, 300))
    flows = stage.flows(np.zeros(len(bots)), bots, stage.device, stage.pick(80, 53, 3074, stage.count(1, 30_000)))
    times_s = _times(stage, 150, 5000, 600)
    sent = events(
        stage.rng.integers(len(flows), size=len(times_s)), times_s, UP, stage.pick(32, 512, stage.count(8, 900))
    )
    return Assault(udp(flows, sent), None, stage.device)


def abused_reflector(stage: Stage) -> Assault:
    """`device` answers small requests, forged in one victim's name, with far larger replies."""
    port, _, largest = REFLECTORS[stage.pick("dns", "dns", "ntp", "ssdp", "ssdp", "memcached", "cldap", "ws-discovery")]
    times_s, victim = _times(stage, 25, 3000, 200)[:3000], stage.outside()
    aimed_at = stage.pick(np.array(stage.count(1024, 65535)), stage.rng.integers(1024, 65536, len(times_s)))
    flows = stage.flows(times_s, victim, stage.device, port, aimed_at)
    answers = [(0, DOWN, stage.count(largest * 0.7, largest))] * (1 if largest > 1500 else stage.count(4, 10))
    return Assault(udp(flows, dialogue(flows, (0, UP, stage.count(8, 100)), *answers)), victim, stage.device)


def browsing_without_a_route(stage: Stage) -> Packets:
    """The uplink or one IP version is down, and a browser tries every server of its open tabs."""
    servers = stage.outside(stage.count(25, 130))
    times_s = np.sort(stage.rng.uniform(0, stage.spread(4, 120), len(servers) * stage.count(1, 4)))
    flows = stage.flows(times_s, stage.device, np.resize(servers, len(times_s)), 443)
    return tcp_attempts(flows, retries_s=stage.pick((), (1,), (1, 3), (1, 3, 7, 15)))


def weak_syn_flood(stage: Stage) -> Assault:
    """Several times faster than any client retries, and never completing a connection that it is offered."""
    source, target = stage.pair()
    times_s = _times(stage, 6, 40, 200)
    is_spoofed = stage.chance(0.4)
    senders = stage.outside(len(times_s)) if is_spoofed else source
    flows = stage.flows(times_s, senders, target, stage.pick(80, 80, 443, 0, 22), stage.pick(None, None, 20))
    packets = tcp_attempts(flows, reply=stage.pick(SYN | ACK, SYN | ACK, RST | ACK), then=0 if is_spoofed else RST)
    return Assault(packets, None if is_spoofed else source, target)
