"""Benign traffic of a household's devices, above all the shapes that rate rules take for attacks."""

import numpy as np

from quickthorn.meter.records import Packets
from quickthorn.synthetic.flows import DOWN, ESP, GRE, UP, dialogue, events, joined, merged, render, replies
from quickthorn.synthetic.hosts import Hosts
from quickthorn.synthetic.protocols import pings, tcp, udp
from quickthorn_compile.scenarios.stage import Floats, Stage

_OFFLOADED_SEGMENTS = 44


def lookups(stage: Stage, times_s: Floats, clients: Hosts, server: Hosts) -> Packets:
    """DNS queries, each from a new port."""
    flows = stage.flows(times_s, clients, server, 53)
    asked = events(np.arange(len(flows)), 0, UP, stage.rng.integers(28, 70, len(flows)))
    sizes = asked["size"] + stage.sizes(stage.spread(30, 150), 0.8, len(flows), 1150)
    return udp(flows, asked, replies(flows, asked, sizes, pause_s=stage.rng.exponential(0.02, len(flows))))


def fetches(stage: Stage, times_s: Floats, clients: Hosts, servers: Hosts, median: float = 5000) -> Packets:
    """Web requests, mostly over TLS, on connections that stay open a while afterwards."""
    port = stage.pick(443, 443, 443, 80)
    flows = stage.flows(times_s, clients, servers, port)
    count = len(flows)
    steps = stage.tls() if port == 443 else []
    for share in (0.9, 0.4, 0.15):  # browsers open some connections that they never use
        is_used = stage.rng.random(count) < share
        steps.append((stage.rng.exponential(0.5 - share / 2, count), UP, stage.sizes(500, 0.6, count) * is_used))
        steps.append((0.02, DOWN, stage.sizes(median, 1.3, count) * is_used))
    return stage.tcp(flows, dialogue(flows, *steps), linger_s=stage.rng.exponential(stage.spread(0.05, 40), count))


def page_loads(stage: Stage, clients: Hosts, seconds: float, pages: int) -> Packets:
    """Each page is a burst of lookups and of parallel connections, up to six to a server."""
    page = np.repeat(np.arange(pages), stage.spreads(2, stage.pick(15, 40, 70), pages).astype(int))
    times_s = stage.rng.uniform(0, seconds, pages)[page] + stage.rng.exponential(stage.spread(0.2, 2), len(page))
    askers, servers = stage.rng.choice(clients, pages)[page], stage.popular(stage.outside(400), len(page))
    site = np.repeat(np.arange(len(page)), stage.rng.choice([1, 1, 1, 1, 2, 6], len(page)))
    query = np.repeat(np.arange(len(page)), stage.pick(1, 2, 3))
    names = lookups(stage, times_s[query], askers[query], stage.pick(stage.router, stage.outside()))
    return merged([names, fetches(stage, times_s[site] + 0.05, askers[site], servers[site])])


def browsing(stage: Stage) -> Packets:
    return page_loads(stage, stage.device, stage.spread(20, 200), stage.count(3, 20))


def nat_router(stage: Stage) -> Packets:
    """A whole household or office behind one address."""
    seconds = stage.spread(40, 120)
    parts = [page_loads(stage, stage.device, seconds, stage.count(20, 70)), cloud_sessions(stage, stage.count(20, 300))]
    return merged([*parts, quic(stage), time_sync(stage), stray_chatter(stage, seconds)])


def stray_chatter(stage: Stage, seconds: float) -> Packets:
    """Keep-alives over UDP, to servers that do not always answer."""
    count = stage.count(3, 40)
    flows = stage.flows(
        stage.rng.uniform(0, 20, count), stage.device, stage.outside(count), stage.spreads(3000, 60000, count)
    )
    asked = stage.steady(flows, 1 / stage.spreads(5, 30, count), seconds, UP, (4, 120))
    return udp(flows, asked, replies(flows, asked.compress(asked["flow"] % 4 > 0), 40))


def cloud_sessions(stage: Stage, count: int | None = None) -> Packets:
    """Long connections that are idle but for a heartbeat."""
    count = count or stage.count(1, 12)
    servers = stage.popular(stage.outside(count), count)
    ports = stage.rng.choice([443, 443, 8883, 1883, 5223, 5228], count)
    flows = stage.flows(stage.rng.uniform(0, stage.pick(2, 40), count), stage.device, servers, ports)
    beats = stage.steady(flows, 1 / stage.spreads(5, 60, count), stage.spread(90, 240), UP, (2, stage.count(30, 400)))
    beats["at_s"] += 1
    return stage.tcp(flows, dialogue(flows, *stage.tls()), stage.answered(flows, beats, 40), ending="open")


def transfer(stage: Stage) -> Packets:
    """A download, an upload or a backup, at up to a gigabit a second."""
    client, server = stage.pair()
    count, bytes_per_s = stage.pick(1, 1, 2, 4, 8), stage.spread(3e5, 1.2e8)
    flows = stage.flows(stage.rng.uniform(0, 0.5, count), client, server, stage.pick(443, 443, 80, 22, 445, 873, 2049))
    size = bytes_per_s * stage.seconds(bytes_per_s, 3, 90, 1.3e8) / count
    talk = dialogue(flows, *stage.tls(), (0, UP, 400), (0.02, stage.pick(UP, DOWN, DOWN), size))
    return stage.tcp(flows, talk, bytes_per_s=bytes_per_s / count)


def offloaded_transfer(stage: Stage) -> Packets:
    """A minute near a gigabit a second, as a network card that joins segments shows it."""
    client, server = stage.pair()
    count, bytes_per_s = stage.pick(1, 1, 4, 16), stage.spread(3e7, 1.2e8)
    flows = stage.flows(stage.rng.uniform(0, 0.5, count), client, server, stage.pick(443, 445, 22, 5201))
    size = bytes_per_s * stage.seconds(bytes_per_s, 20, 90, 3e9) / count
    talk = dialogue(flows, (0, UP, 400), (0.02, stage.pick(UP, DOWN), size))
    return tcp(flows, talk, bytes_per_s=bytes_per_s / count, ack_every=1, mss=1440 * _OFFLOADED_SEGMENTS)


def speed_test(stage: Stage) -> Packets:
    """Pings to choose a server, then many connections down at once, then many up."""
    count, bytes_per_s = stage.count(4, 32), stage.spread(2e6, 1e8)
    seconds, servers = stage.seconds(bytes_per_s, 5, 15, 1e8), stage.outside(10)
    probes = stage.flows(stage.rng.uniform(0, 0.2, 10), stage.device, servers)
    parts = [pings(probes, stage.repeated(probes, stage.count(1, 10), 0.1, UP, (56, 56)))]
    for start_s, up, speed in ((2, DOWN, bytes_per_s), (3 + seconds, UP, bytes_per_s * stage.spread(0.05, 0.6))):
        chosen = stage.rng.choice(servers[: stage.pick(1, 4)], count)
        flows = stage.flows(start_s + stage.rng.uniform(0, 0.3, count), stage.device, chosen, stage.pick(443, 8080))
        talk = dialogue(flows, (0, UP, 300), (0, up, speed * seconds / count))
        parts.append(stage.tcp(flows, talk, bytes_per_s=speed / count))
    return merged(parts)


def video(stage: Stage, senders: Hosts, receiver: Hosts, most: float = 40_000) -> Packets:
    """Cameras send frames over TCP, or as RTP that draws only a rare report in return."""
    per_s = stage.spread(40, 900)
    seconds = stage.seconds(per_s * len(senders), 20, 150, most)
    starts_s = stage.rng.uniform(0, 1, len(senders))
    if stage.chance(0.5):
        is_pulled, frame = stage.chance(0.5), int(per_s * 1400 / 20)
        ends = (receiver, senders, 554) if is_pulled else (senders, receiver, stage.pick(443, 1935))
        flows = stage.flows(starts_s, *ends)
        return stage.tcp(
            flows, stage.steady(flows, 20, seconds, not is_pulled, (frame // 3, frame * 3 // 2)), ending="open"
        )
    flows = stage.flows(starts_s, senders, receiver, 2 * stage.rng.integers(2500, 30000, len(senders)))
    frames = stage.steady(flows, per_s, seconds, UP, (100, 1400))
    frames["size"][stage.rng.random(len(frames)) < stage.rng.uniform(0.5, 1)] = stage.pick(1200, 1316, 1400, 1440)
    return udp(flows, frames, stage.steady(flows, stage.pick(0.001, 0.2, 1), seconds, DOWN, (32, 90)))


def camera(stage: Stage) -> Packets:
    return video(stage, *stage.pair())


def quic(stage: Stage) -> Packets:
    """Downloads or uploads over UDP, with small and sparse acknowledgements."""
    count, per_s, up = stage.count(1, 12), stage.spread(200, 60_000), stage.chance(0.25)
    seconds = stage.seconds(per_s, 2, 60, 50_000)
    flows = stage.flows(stage.rng.uniform(0, seconds, count), stage.device, stage.popular(stage.outside(8), count), 443)
    shares, full = stage.rng.dirichlet(np.full(count, 0.4)) + 1e-3, stage.pick(1200, 1250, 1350, 1440)
    data = stage.steady(flows, per_s * shares, seconds, up, (full, full))
    data["at_s"] += 2 * flows["rtt_s"][data["flow"]]
    acked = data[:: stage.pick(2, 4, 10, 20)]
    acks = replies(flows, acked, stage.rng.integers(30, 46, len(acked)))
    return udp(flows, dialogue(flows, (0, UP, full), (0, DOWN, full), (0, DOWN, full), (0, UP, 80)), data, acks)


def call(stage: Stage) -> Packets:
    """Voice, video or a game: a search for a path, most of which fails, then steady datagrams both ways."""
    tried = stage.count(2, 14)
    candidates = stage.flows(
        np.arange(tried) * 0.02, stage.device, stage.popular(stage.outside(5), tried), stage.spreads(3478, 65000, tried)
    )
    checks = stage.repeated(candidates, stage.count(2, 10), stage.spread(0.05, 0.5), UP, (20, 110))
    count = stage.pick(1, 1, 2, 4)
    flows = stage.flows(np.full(count, 0.5), stage.device, stage.anywhere(), stage.spreads(3478, 60000, count))
    per_s, size = stage.pick((50, (172, 172)), (50, (40, 160)), (128, (30, 300)), (300, (200, 1200)), (20, (20, 60)))
    seconds = stage.seconds(2 * per_s * count, 30, 200, 30_000)
    media = udp(flows, *(stage.steady(flows, per_s, seconds, up, size) for up in (UP, DOWN)))
    return merged([udp(candidates, checks, replies(candidates, checks.compress(checks["flow"] < 2), 64)), media])


def tunnel(stage: Stage) -> Packets:
    """A VPN: everything in one flow of UDP, ESP or GRE, whose large packets may be fragmented."""
    flows = stage.flows(0, *stage.pair(), stage.pick(51820, 1194, 4500, 443))
    per_s, up = stage.spread(50, 40_000), stage.chance(0.4)
    seconds, full = stage.seconds(per_s, 5, 120, 40_000), stage.pick(1312, 1420, 1440)
    proto = stage.pick(None, None, None, ESP, GRE)
    full = 1540 if proto is None and stage.chance(0.25) else full
    data = stage.steady(flows, per_s, seconds, up, (80, full))
    data["size"][stage.rng.random(len(data)) < 0.85] = full
    sent = joined([data, stage.steady(flows, per_s / stage.pick(2, 4), seconds, not up, (80, 128))])
    return render(flows, sent, proto) if proto else udp(flows, sent)


def time_sync(stage: Stage) -> Packets:
    """A burst to several NTP servers at start, then a question now and then."""
    count = stage.count(1, 16)
    flows = stage.flows(stage.rng.uniform(0, 2, count), stage.device, stage.outside(count), 123, stage.pick(123, None))
    asked = joined(
        [stage.repeated(flows, stage.pick(1, 4, 8), 2, UP, (48, 48)), stage.repeated(flows, 3, 64, UP, (48, 48))]
    )
    return udp(flows, stage.answered(flows, asked, 48.5, 0))


def discovery(stage: Stage) -> Packets:
    """Searches to a group, which each device answers from its own address, often several times over."""
    ssdp, mdns = (("239.255.255.250", "ff02::c"), 1900), (("224.0.0.251", "ff02::fb"), 5353)
    group, port = stage.pick(ssdp, ssdp, mdns, (("255.255.255.255", "ff02::1"), stage.pick(9999, 6667, 3702, 47808)))
    rounds, every_s, asking_port = (
        stage.count(2, 12),
        stage.spread(5, 60),
        port if port == 5353 else stage.count(32768, 60999),
    )
    searches = stage.flows(np.arange(rounds) * every_s, stage.device, stage.group(*group), port, asking_port)
    found = stage.neighbours(stage.count(2, 35))
    answers_s = np.repeat(searches["start_s"], len(found)) + stage.rng.uniform(
        0, stage.spread(0.1, 3), rounds * len(found)
    )
    heard_by = stage.device if stage.chance(0.7) else stage.group(*group)
    answers = stage.flows(answers_s, np.tile(found, rounds), heard_by, asking_port, stage.pick(port, port, None))
    repeats = stage.spreads(1, stage.pick(2, 12), len(answers))
    asked = udp(searches, stage.repeated(searches, stage.count(1, 8), 0.1, UP, (40, 180)))
    return merged([asked, udp(answers, stage.repeated(answers, repeats, 0.01, UP, (120, 480)))])
