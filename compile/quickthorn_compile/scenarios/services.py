"""Benign traffic of small servers and of the tools that look after a network."""

import numpy as np

from quickthorn.meter.records import Packets
from quickthorn.synthetic.flows import DOWN, UP, dialogue, events, merged, replies
from quickthorn.synthetic.protocols import arp, icmp, pings, udp
from quickthorn_compile.scenarios.everyday import fetches, lookups, video
from quickthorn_compile.scenarios.sessions import SSH_GREETING, login_steps
from quickthorn_compile.scenarios.stage import Stage


def recorder(stage: Stage) -> Packets:
    return video(stage, stage.neighbours(stage.count(4, 32)), stage.device, 120_000)


def resolver(stage: Stage) -> Packets:
    """A DNS server for the network, which forwards what it does not know or asks all over the Internet."""
    per_s = stage.spread(3, 200)
    times_s = stage.arrivals(per_s, stage.seconds(per_s, 40, 150, 8000))
    clients = stage.popular(stage.neighbours(stage.count(8, 150)), len(times_s))
    misses_s = times_s[stage.rng.random(len(times_s)) < stage.rng.uniform(0.3, 0.9)] + 0.001
    upstream = stage.popular(stage.outside(stage.pick(1, 2, 600, 600)), len(misses_s))
    return merged([lookups(stage, times_s, clients, stage.device), lookups(stage, misses_s, stage.device, upstream)])


def broker(stage: Stage) -> Packets:
    """Many MQTT clients with a connection each. After a power cut they all connect at once."""
    count = stage.count(10, 240)
    port, per_s = stage.pick(1883, 1883, 8883), stage.spreads(0.02, stage.pick(0.1, 2, 20), count)
    clients = stage.anywhere(count)
    flows = stage.flows(stage.rng.uniform(0, stage.pick(0.5, 5, 60), count), clients, stage.device, port)
    seconds = stage.seconds(per_s.sum(), 60, 200, 15_000)
    readings = stage.steady(flows, per_s, seconds, UP, (2, stage.count(40, 600)))
    readings["at_s"] += 0.5
    hello = dialogue(flows, *(stage.tls() if port == 8883 else []), (0, UP, stage.sizes(70, 0.3, count)), (0, DOWN, 4))
    hub = stage.flows(0, stage.neighbours(1), stage.device, port)
    forwarded = events(0, readings["at_s"] + flows["start_s"][readings["flow"]], DOWN, readings["size"])
    talk = stage.answered(flows, readings, 4, 0) if stage.chance(0.5) else readings
    return merged([stage.tcp(flows, hello, talk, ending="open"), stage.tcp(hub, forwarded, ending="open")])


def chatty_sensor(stage: Stage) -> Packets:
    """Hundreds of small messages a second on one or two connections, as a PLC or a power meter sends."""
    flows = stage.flows(np.zeros(stage.pick(1, 1, 2, 4)), *stage.pair(), stage.pick(502, 102, 1883, 4840, 44818))
    per_s, size = stage.spread(5, 600), stage.count(12, 200)
    asked = stage.steady(
        flows, per_s, stage.seconds(per_s * len(flows), 20, 120, 8000), UP, (size, size + stage.pick(0, 30))
    )
    talk = stage.answered(flows, asked, stage.count(4, 250), stage.pick(0, 0.3))
    return stage.tcp(flows, talk, ending="open") if stage.chance(0.75) else udp(flows, talk)


def web_server(stage: Stage) -> Packets:
    """Visitors from everywhere, each with a few connections and pages of every size."""
    per_s = stage.spread(0.5, 25)
    visits_s = stage.arrivals(per_s, stage.seconds(per_s, 30, 150, 900))
    visit = np.repeat(np.arange(len(visits_s)), stage.rng.choice([1, 1, 1, 2, 3, 6], len(visits_s)))
    times_s = visits_s[visit] + stage.rng.exponential(0.2, len(visit))
    return fetches(stage, times_s, stage.outside(len(visits_s))[visit], stage.device, stage.spread(1500, 10_000))


def polling(stage: Stage) -> Packets:
    """A hub asks each of its devices for its state, on a new connection every time."""
    count = stage.pick(1, 1, stage.count(2, 40))
    every_s = max(stage.spread(0.5, 30), count / 15)
    rounds = int(stage.seconds(count / every_s, 90, 300, 2000) / every_s) + 1
    times_s = np.repeat(np.arange(rounds) * every_s, count) + stage.rng.uniform(
        0, stage.pick(0.05, every_s), rounds * count
    )
    port = stage.pick(80, 80, 80, 443, 8080, 8123, 9999, 502, 161, 5683)
    client, servers = stage.pair() if count == 1 else (stage.device, stage.neighbours(count))
    flows = stage.flows(times_s, client, np.tile(servers, rounds), port)
    answer = stage.sizes(stage.count(30, 1000 if port in (161, 5683) else 30_000), stage.pick(0, 0.05, 0.5), len(flows))
    steps = [
        *(stage.tls() if port == 443 else []),
        (0, UP, stage.count(12, 500)),
        (stage.spread(0.002, 0.3), DOWN, answer),
    ]
    talk = dialogue(flows, *steps)
    return udp(flows, talk) if port in (161, 5683) else stage.tcp(flows, talk)


def waking_sensors(stage: Stage) -> Packets:
    """Devices that connect, publish one reading and hang up."""
    count, every_s = stage.count(1, 60), stage.spread(5, 60)
    rounds = int(200 / every_s)
    times_s = np.repeat(np.arange(rounds) * every_s, count) + np.tile(stage.rng.uniform(0, every_s, count), rounds)
    flows = stage.flows(times_s, np.tile(stage.neighbours(count), rounds), stage.device, 1883)
    reading = stage.sizes(stage.count(30, 300), 0.2, len(flows))
    return stage.tcp(
        flows, dialogue(flows, (0, UP, stage.count(30, 90)), (0, DOWN, 4), (0.01, UP, reading), (0, UP, 2))
    )


def ssh_automation(stage: Stage) -> Packets:
    """Logins that succeed and then do work: configuration runs, scripted copies, checks."""
    count, tasks = stage.pick(1, 1, stage.count(2, 30)), stage.count(3, 25)
    client, servers = stage.pair() if count == 1 else (stage.device, stage.anywhere(count))
    times_s = np.repeat(np.cumsum(stage.rng.exponential(stage.spread(2, 40), tasks)), count)
    flows = stage.flows(times_s + stage.rng.uniform(0, 0.3, len(times_s)), client, np.tile(servers, tasks), 22)
    steps = login_steps(stage, (*SSH_GREETING, 370, -330, 650, -28, 112, -630, -44), len(flows))
    for _ in range(stage.count(2, 8)):
        steps.append((0.01, UP, stage.sizes(stage.count(100, 8000), 1.2, len(flows))))
        steps.append(
            (stage.rng.exponential(0.3, len(flows)), DOWN, stage.sizes(stage.count(100, 5000), 1.2, len(flows)))
        )
    return stage.tcp(flows, dialogue(flows, *steps), ending="client")


def terminal(stage: Stage) -> Packets:
    """Someone typing over SSH or telnet."""
    flows = stage.flows(stage.rng.uniform(0, 60, stage.count(1, 4)), *stage.pair(), stage.pick(22, 22, 23))
    size = 36 if flows["server_port"][0] == 22 else 1
    keys = stage.steady(flows, stage.spread(0.5, 6), stage.spread(30, 200), UP, (size, size))
    keys["at_s"] += 3
    greeting = dialogue(flows, *login_steps(stage, SSH_GREETING, len(flows)))
    return stage.tcp(flows, greeting, stage.answered(flows, keys, size * 2, 1.2), ending="client")


def ftp_mirror(stage: Stage) -> Packets:
    """Passive FTP opens a connection to a new port for each file."""
    client, server = stage.pair()
    per_s = stage.spread(0.5, 25)
    times_s = 1 + stage.arrivals(per_s, stage.seconds(per_s, 10, 100, 600))
    files = stage.flows(times_s, client, server, stage.rng.integers(30000, 60000, len(times_s)))
    control = stage.flows(0, client, server, 21)
    content = dialogue(files, (0.01, stage.pick(UP, DOWN), stage.sizes(12_000, 1.4, len(files))))
    return merged(
        [stage.tcp(control, stage.answered(control, events(0, times_s - 0.02, UP, 30), 60)), stage.tcp(files, content)]
    )


def ping_monitor(stage: Stage) -> Packets:
    """The same hosts pinged again and again, a few of them down."""
    count = stage.pick(1, 2, stage.count(3, 60))
    every_s = stage.pick(0.2, 1, 1) if count < 3 else stage.spread(1, 60)
    flows = stage.flows(stage.rng.uniform(0, stage.pick(0.3, every_s), count), stage.device, stage.anywhere(count))
    size = stage.pick(32, 56, 56, 1400)
    asked = stage.steady(flows, 1 / every_s, stage.seconds(count / every_s, 100, 300, 5000), UP, (size, size))
    is_up = stage.rng.random(count) < (0.9 if count > 2 else 0.6)
    return pings(flows, asked, is_up[asked["flow"]])


def traceroute(stage: Stage) -> Packets:
    """Three probes a hop, to rising UDP ports or as pings, each answered by another router."""
    hops, runs, target = stage.count(6, 20), stage.count(1, 3), stage.outside()
    probe = np.tile(np.arange(3 * hops), runs)
    times_s = probe * stage.spread(0.002, 0.3) + np.repeat(np.arange(runs) * 40, 3 * hops)
    flows = stage.flows(times_s, stage.device, target, 33434 + probe)
    sent = events(np.arange(len(flows)), 0, UP, 32)
    routers = stage.flows(times_s + 0.02, stage.outside(hops)[probe // 3], stage.device)
    errors = icmp(routers, sent.compress(stage.rng.random(len(sent)) < 0.85), "time-exceeded")
    return merged([udp(flows, sent) if stage.chance(0.6) else pings(flows, sent, False), errors])


def arp_upkeep(stage: Stage) -> Packets:
    """A router refreshes the neighbours that it knows, and keeps asking for a few that have left. IPv4 only."""
    count, rounds, every_s = stage.count(5, 80), 6, stage.spread(15, 60)
    known, asker = stage.neighbours(count), stage.pick(stage.router, stage.device)
    times_s = np.repeat(np.arange(rounds) * every_s, count) + stage.rng.uniform(
        0, stage.pick(2, every_s), rounds * count
    )
    gone = stage.flows(np.arange(0, rounds * every_s, stage.spread(0.2, 2)), asker, stage.device)
    gone["server"] = np.resize(stage.neighbours(stage.count(1, 6)), len(gone))
    return merged([arp(stage.flows(times_s, asker, np.tile(known, rounds))), arp(gone, False)])


def log_shipping(stage: Stage) -> Packets:
    """Syslog and flow exports: datagrams of every size that are never answered."""
    count = stage.count(1, 40)
    flows = stage.flows(
        stage.rng.uniform(0, 10, count), stage.neighbours(count), stage.device, stage.pick(514, 2055, 5140)
    )
    per_s = stage.spreads(0.2, stage.pick(5, 200), count)
    return udp(
        flows,
        stage.steady(flows, per_s, stage.seconds(per_s.sum(), 60, 200, 15_000), UP, (70, stage.pick(300, 1400, 2500))),
    )


def snmp_walk(stage: Stage) -> Packets:
    """Thousands of questions in a row, each answered from port 161 at greater length."""
    count = stage.count(1, 20)
    flows = stage.flows(stage.rng.uniform(0, 20, count), stage.device, stage.neighbours(count), 161)
    asked = stage.repeated(flows, stage.spreads(20, 800, count), stage.spread(0.002, 0.03), UP, (42, 52))
    return udp(flows, asked, replies(flows, asked, stage.sizes(stage.pick(60, 600), 0.3, len(asked))))


def database_pool(stage: Stage) -> Packets:
    """An application keeps dozens of connections to its database and queries on all of them."""
    count = stage.count(20, 60)
    flows = stage.flows(stage.rng.uniform(0, 2, count), stage.neighbours(1), stage.device, 5432)
    queries = stage.steady(flows, stage.spreads(1, 30, count), 60, UP, (60, 700))
    return stage.tcp(flows, stage.answered(flows, queries, 900, 1.3), ending="open")
