"""Floods and reflection."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.meter.records import ACK, FIN, LATER_FRAGMENT, PSH, RST, SYN, TCP, Packets
from quickthorn.synthetic.flows import (
    CWR,
    DOWN,
    ECE,
    GRE,
    UP,
    URG,
    Events,
    Flows,
    dialogue,
    events,
    merged,
    render,
    replies,
)
from quickthorn.synthetic.hosts import Hosts
from quickthorn.synthetic.protocols import icmp, pings, tcp_attempts, udp
from quickthorn_compile.scenarios.stage import Assault, Floats, Stage

REFLECTORS = {
    "dns": (53, 500, 4096),
    "ntp": (123, 440, 468),
    "ssdp": (1900, 250, 400),
    "snmp": (161, 60, 3000),
    "memcached": (11211, 1400, 1400),
    "cldap": (389, 1200, 3600),
    "chargen": (19, 200, 3000),
    "isakmp": (500, 60, 400),
    "coap": (5683, 100, 1100),
    "ws-discovery": (3702, 600, 2500),
    "netbios": (137, 150, 350),
    "portmap": (111, 200, 1200),
    "mdns": (5353, 100, 1400),
    "ms-sql": (1434, 150, 700),
    "source-engine": (27015, 100, 1200),
}
"""The port that each protocol answers from, and its smallest and largest answer."""

_SERVICE_PORTS = (80, 80, 80, 443, 443, 22, 23, 53, 502, 554, 1883, 8080, 25565)


class _Volley(NamedTuple):
    """One flow and one event for each packet of a flood."""

    flows: Flows
    sent: Events
    sources: Hosts | None

    def assault(self, *parts: Packets) -> Assault:
        return Assault(merged(parts), self.sources, self.flows["server"][:1])


def _pace(stage: Stage, least_per_s: float, most_per_s: float = 100_000, most: float = 40_000) -> Floats:
    """From a burst of some milliseconds to minutes, and always enough packets to be told from chance."""
    per_s = stage.spread(least_per_s, most_per_s if stage.chance(0.5) else min(most_per_s, least_per_s * 30))
    seconds = stage.seconds(per_s, *stage.pick((0.03, 1), (2, 150), (10, 150)), most)
    return stage.arrivals(per_s, max(seconds, min(300, 20 * least_per_s) / per_s))


def _volley(stage: Stage, least_per_s: float, port: int | None, size: tuple[int, int] = (0, 0)) -> _Volley:
    """From one host, a botnet or forged addresses. With no `port`, each packet goes to a random one."""
    source, target = stage.pair()
    origin = stage.pick("one", "one", "botnet", "spoofed", "spoofed")
    times_s = _pace(stage, least_per_s * {"one": 1, "botnet": 3, "spoofed": 0.6}[origin])
    count = len(times_s)
    senders = source
    if origin == "spoofed":
        senders = stage.outside(count)
        senders["mac"] = source["mac"]
    elif origin == "botnet":
        is_ours = target != stage.device and stage.chance(0.7)
        senders = stage.rng.choice(
            stage.neighbours(stage.count(2, 8)) if is_ours else stage.outside(stage.count(3, 2000)), count
        )
    random_ports = stage.rng.integers(1024, 65536, (2, count))
    source_ports = stage.pick(random_ports[0], (stage.count(1024, 60000) + np.arange(count)) % 65536)
    flows = stage.flows(times_s, senders, target, random_ports[1] if port is None else port, source_ports)
    sent = events(np.arange(count), 0, UP, stage.rng.integers(size[0], size[1] + 1, count))
    return _Volley(flows, sent, None if origin == "spoofed" else np.unique(senders))


def _some(stage: Stage, count: int) -> NDArray[np.bool_]:
    """Which packets a target under load still answers."""
    return stage.rng.random(count) < stage.pick(1, 1, stage.rng.random(), 0.02, 0)


def _payload(stage: Stage) -> tuple[int, int]:
    size = stage.pick(0, stage.count(1, 64), 512, 1024, stage.count(64, 1400))
    return stage.pick((size, size), (size, size), (size // 2, 1400))


def syn_flood(stage: Stage) -> Assault:
    port = stage.pick(*_SERVICE_PORTS, 0, stage.count(1, 65535))
    volley = _volley(stage, 10, port, stage.pick((0, 0), (0, 0), (0, 0), (120, 120), _payload(stage)))
    flows = volley.flows
    if volley.sources is None and stage.chance(0.3):
        flows["server_port"] = stage.rng.integers(1, 65536, len(flows))
    reply = _some(stage, len(flows)) * stage.pick(SYN | ACK, SYN | ACK, RST | ACK)
    flags, then = stage.pick(SYN, SYN, SYN, SYN | ECE | CWR), 0 if volley.sources is None else stage.pick(0, RST)
    return volley.assault(tcp_attempts(flows, flags, reply=reply, then=then, size=volley.sent["size"]))


def fixed_port_syn_flood(stage: Stage) -> Assault:
    """Simple tools send every SYN from one source port, so the whole flood is one flow."""
    volley = _volley(stage, 30, stage.pick(*_SERVICE_PORTS))
    volley.flows["client_port"] = stage.pick(20, stage.count(1024, 65535))
    reply = _some(stage, len(volley.flows)) * stage.pick(SYN | ACK, RST | ACK)
    return volley.assault(tcp_attempts(volley.flows, reply=reply, then=stage.pick(0, RST)))


def flag_flood(stage: Stage, *choices: int) -> Assault:
    """Segments that belong to no connection. Hosts answer them with a reset, unless they are one."""
    flags = stage.pick(*choices)
    size = _payload(stage) if flags & ACK and not flags & RST else (0, 0)
    volley = _volley(stage, 50, stage.pick(*_SERVICE_PORTS), size)
    reply = _some(stage, len(volley.flows)) * (0 if flags & RST else RST)
    return volley.assault(tcp_attempts(volley.flows, flags, reply=reply, size=volley.sent["size"]))


def ack_flood(stage: Stage) -> Assault:
    return flag_flood(stage, ACK, ACK, PSH | ACK)


def reset_flood(stage: Stage) -> Assault:
    return flag_flood(stage, RST, RST | ACK, RST | FIN)


def odd_flag_flood(stage: Stage) -> Assault:
    return flag_flood(stage, FIN, FIN | ACK, 0, FIN | PSH | URG, SYN | FIN, 0x3F)


def udp_flood(stage: Stage) -> Assault:
    port = stage.pick(None, None, 53, 80, 123, 5683, stage.count(1024, 65535))
    size = _payload(stage)
    # Empty datagrams from one host to ever new ports would be a scan.
    volley = _volley(stage, 40, port, size if port or size[0] > 64 else (512, 512))
    flows, sent, _ = volley
    return volley.assault(udp(flows, sent), stage.refusals(flows, sent, stage.pick(0.01, 1, 1, 50, 1000)))


def udp_socket_flood(stage: Stage) -> Assault:
    """A few sockets that send the same datagram as fast as they can."""
    source, target = stage.pair()
    flows = stage.flows(
        np.zeros(stage.pick(1, 1, 4, 10, 50)), source, target, stage.pick(80, 53, stage.count(1, 65535))
    )
    times_s = _pace(stage, 800)
    size = stage.pick(0, 1, 12, 32, 100, 512, 1000, 1024)
    sent = events(stage.rng.integers(len(flows), size=len(times_s)), times_s, UP, size)
    return Assault(merged([udp(flows, sent), stage.refusals(flows, sent, stage.pick(1, 1, 100))]), source, target)


def icmp_flood(stage: Stage) -> Assault:
    size = stage.pick(0, 0, 8, 32, 56, 56, stage.count(64, 1400))
    volley = _volley(stage, 40, 0, (size, size))
    flows, sent, _ = volley
    if stage.chance(0.2):
        return volley.assault(icmp(flows, sent, stage.pick("unreachable", "echo-reply")))
    return volley.assault(pings(flows, sent, _some(stage, len(sent))))


def gre_flood(stage: Stage) -> Assault:
    """From one host this would be a tunnel, so it comes from many."""
    times_s = _pace(stage, 50)
    senders = stage.rng.choice(stage.outside(stage.count(30, 20_000)), len(times_s))
    flows = stage.flows(times_s, senders, stage.device)
    sent = events(np.arange(len(flows)), 0, UP, stage.pick(544, 558, stage.count(30, 1400)))
    return Assault(render(flows, sent, stage.pick(GRE, GRE, GRE, 4, 50, 255)), None, stage.device)


def fragment_flood(stage: Stage) -> Assault:
    """Huge datagrams or pings, often with their first fragment left out so that they can never be put together."""
    size = stage.count(3000, 65000)
    flows, sent, sources = _volley(stage, 20, stage.pick(None, 80, 53), (size, size))
    sent = sent[: 40_000 * 1400 // size // 2]
    packets = udp(flows, sent) if stage.chance(0.6) else pings(flows, sent, False)
    if stage.chance(0.5):
        packets = packets.compress(packets["marks"] == LATER_FRAGMENT)
    return Assault(packets, sources, flows["server"][:1])


def _connections(stage: Stage, least_per_s: float, port: int) -> tuple[Flows, Hosts]:
    """Connections from one host or from bots, each of which connects far more often than a person would."""
    source, target = stage.pair()
    bots = stage.count(2, 30) if target == stage.device and stage.chance(0.4) else 1
    sources = stage.anywhere(bots) if bots > 1 else source
    times_s = _pace(stage, least_per_s * bots**0.6, 3000, 4000)
    return stage.flows(times_s, stage.rng.choice(sources, len(times_s)), target, port), sources


def http_flood(stage: Stage) -> Assault:
    port = stage.pick(80, 80, 80, 8080, 443)
    flows, sources = _connections(stage, 25, port)
    ask = stage.count(20, 500) + stage.rng.integers(stage.pick(1, 60), size=len(flows))
    page = stage.count(150, 12_000) * _some(stage, len(flows))
    steps = [*(stage.tls() if port == 443 else []), (0, UP, ask), (stage.spread(0.001, 1), DOWN, page)]
    return Assault(stage.tcp(flows, dialogue(flows, *steps)), sources, flows["server"][:1])


def keep_alive_flood(stage: Stage) -> Assault:
    """Many connections at once, each sending the same small request without pause: HTTP, or MQTT publishes."""
    source, target = stage.pair()
    port, count = stage.pick(80, 80, 1883, 1883, 8080), stage.count(10, 400)
    flows = stage.flows(stage.rng.uniform(0, stage.spread(0.05, 3), count), source, target, port)
    per_s, size = stage.spread(200, 8000), stage.count(20, 3000)
    asked = stage.steady(
        flows, per_s / count, stage.seconds(per_s, 2, 40, 10_000), UP, (size, size + stage.pick(0, 0, 8, size // 16))
    )
    answer = 4 if port == 1883 else stage.count(150, 2000)
    return Assault(
        stage.tcp(flows, stage.answered(flows, asked, answer, 0) if stage.chance(0.7) else asked), source, target
    )


def connection_flood(stage: Stage) -> Assault:
    """Connections that say nothing, or only an MQTT CONNECT, and close."""
    port = stage.pick(80, 443, 1883, 1883, 22, 502)
    flows, sources = _connections(stage, 20, port)
    hello = [(0, UP, stage.count(14, 80)), (0, DOWN, 4)] if port == 1883 else []
    packets = stage.tcp(flows, dialogue(flows, *hello), linger_s=stage.spread(0.001, 1))
    return Assault(packets, sources, flows["server"][:1])


def dns_flood(stage: Stage) -> Assault:
    volley = _volley(stage, 300, 53, stage.pick((30, 30), (40, 70)))
    flows, sent, _ = volley
    served = sent.compress(_some(stage, len(sent)))
    return volley.assault(udp(flows, sent, replies(flows, served, served["size"] + stage.pick(0, 16, 75))))


def _reflected(stage: Stage, ports: NDArray[Any], least_per_s: float) -> tuple[Flows, Events]:
    """Answers that `device` never asked for. Each reflector has one of the ports."""
    times_s = _pace(stage, least_per_s, most=20_000)
    reflectors = stage.outside(stage.count(8, 5000))
    chosen = stage.rng.integers(len(reflectors), size=len(times_s))
    at_random = stage.rng.integers(1024, 65536, len(times_s))
    aimed_at = stage.pick(np.array(80), at_random[:1], at_random, at_random[chosen % len(at_random)])
    flows = stage.flows(times_s, reflectors[chosen], stage.device, aimed_at, ports[chosen % len(ports)])
    return flows, events(np.arange(len(flows)), 0, UP)


def reflection(stage: Stage, *protocols: str) -> Assault:
    """One of the protocols, or at times two together."""
    chosen = np.array([REFLECTORS[stage.pick(*protocols)] for _ in range(stage.pick(1, 1, 1, 2))])
    flows, sent = _reflected(stage, chosen[:, 0], 15)
    for port, smallest, largest in chosen:
        usual = stage.spread(smallest, largest)
        sizes = np.clip(stage.sizes(usual, stage.pick(0, 0.1, 0.5), len(sent)), smallest, largest)
        sent["size"] = np.where(flows["client_port"] == port, sizes, sent["size"])
    return Assault(
        merged([udp(flows, sent), stage.refusals(flows, sent, stage.pick(0.01, 1, 100))]), None, stage.device
    )


def syn_ack_reflection(stage: Stage) -> Assault:
    flows, sent = _reflected(stage, np.array(stage.pick([80], [443], [80, 443, 80, 22, 179])), 30)
    sent["flags"] = np.where(stage.rng.random(len(sent)) < stage.pick(0, 0.05, 0.3), RST | ACK, SYN | ACK)
    resets = replies(flows, sent.compress(_some(stage, len(sent)) & (sent["flags"] & SYN > 0)), 0, RST)
    return Assault(merged(render(flows, part, TCP) for part in (sent, resets)), None, stage.device)
