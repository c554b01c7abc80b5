"""Heavy benign traffic for testing only: no model trains on these shapes, so they show what it makes of new ones."""

import numpy as np

from quickthorn.meter.records import Packets
from quickthorn.synthetic.flows import DOWN, UP, dialogue, events, merged, replies
from quickthorn.synthetic.protocols import tcp_attempts, udp
from quickthorn_compile.scenarios.everyday import lookups
from quickthorn_compile.scenarios.stage import Stage


def package_install(stage: Stage) -> Packets:
    """A build fetches a thousand packages from two mirrors, on a new connection each."""
    times_s = stage.arrivals(stage.spread(10, 40), 30)
    flows = stage.flows(times_s, stage.device, stage.rng.choice(stage.outside(2), len(times_s)), 443)
    return stage.tcp(
        flows, dialogue(flows, *stage.tls(), (0, UP, 350), (0.02, DOWN, stage.sizes(40_000, 1.5, len(flows), 3e6)))
    )


def game_server(stage: Stage) -> Packets:
    count = stage.count(20, 64)
    flows = stage.flows(stage.rng.uniform(0, 20, count), stage.outside(count), stage.device, 27015)
    return udp(flows, stage.steady(flows, 64, 40, UP, (50, 110)), stage.steady(flows, 64, 40, DOWN, (150, 900)))


def conference_relay(stage: Stage) -> Packets:
    """Everyone's video comes in once and goes out to all the others."""
    count = stage.count(6, 16)
    flows = stage.flows(stage.rng.uniform(0, 5, count), stage.outside(count), stage.device, 10000)
    return udp(
        flows, stage.steady(flows, 150, 25, UP, (300, 1200)), stage.steady(flows, 60 * count, 25, DOWN, (100, 1200))
    )


def multicast_television(stage: Stage) -> Packets:
    flows = stage.flows(np.arange(3) * 5, stage.outside(), stage.group("239.1.1.7", "ff3e::7"), 5000 + np.arange(3))
    return udp(flows, stage.steady(flows, stage.spread(700, 1800), 60, UP, (1316, 1316)))


def metrics_scraping(stage: Stage) -> Packets:
    """Three exporters on each of many hosts, every 15 s; one in twenty is down."""
    targets = np.repeat(stage.neighbours(stage.count(40, 120)), 3)
    turn = np.arange(8 * len(targets))
    times_s = turn // len(targets) * 15 + np.tile(stage.rng.uniform(0, 15, len(targets)), 8)
    flows = stage.flows(times_s, stage.device, np.tile(targets, 8), np.array([9100, 9256, 8080])[turn % 3])
    is_down = np.tile(stage.rng.random(len(targets)) < 0.05, 8)
    up = flows.compress(~is_down)
    scraped = stage.tcp(up, dialogue(up, (0, UP, 240), (0.05, DOWN, stage.sizes(15_000, 0.7, len(up)))))
    return merged([scraped, tcp_attempts(flows.compress(is_down), retries_s=(1, 3))])


def file_server(stage: Stage) -> Packets:
    count = stage.count(15, 60)
    flows = stage.flows(stage.rng.uniform(0, 30, count), stage.neighbours(count), stage.device, 445)
    reads = stage.steady(flows, stage.spreads(1, 40, count), 40, UP, (100, 300))
    return stage.tcp(flows, stage.answered(flows, reads, 2000, 1.8), ending="open")


def feed_reader(stage: Stage) -> Packets:
    """A thousand different sites in a minute or two, a few of them dead."""
    times_s = stage.arrivals(stage.spread(8, 25), 70)
    flows = stage.flows(times_s + 0.05, stage.device, stage.outside(len(times_s)), 443)
    dead, alive = flows[::15], np.delete(flows, slice(None, None, 15))
    pages = stage.tcp(
        alive, dialogue(alive, *stage.tls(), (0, UP, 300), (0.2, DOWN, stage.sizes(20_000, 1.2, len(alive))))
    )
    return merged([lookups(stage, times_s, stage.device, stage.router), pages, tcp_attempts(dead, retries_s=(1, 3, 7))])


def overlay_relay(stage: Stage) -> Packets:
    """An onion router or a blockchain node: hundreds of long connections, in and out."""
    parts = []
    for is_inbound in (True, False):
        count = stage.count(150, 500)
        ends = (stage.outside(count), stage.device) if is_inbound else (stage.device, stage.outside(count))
        flows = stage.flows(stage.rng.uniform(0, 60, count), *ends, 9001)
        cells = stage.steady(flows, stage.spreads(0.05, 5, count), 60, UP, (536, 536))
        cells["at_s"] += 1
        parts.append(
            stage.tcp(flows, dialogue(flows, *stage.tls()), stage.answered(flows, cells, 1100, 1), ending="open")
        )
    return merged(parts)


def streaming_house(stage: Stage) -> Packets:
    """Several screens, each fetching a few seconds of video at full speed and then pausing."""
    count = stage.count(3, 6)
    flows = stage.flows(stage.rng.uniform(0, 4, count), stage.neighbours(count), stage.outside(), 443)
    asked = stage.steady(flows, 0.25, 60, UP, (500, 900))
    return stage.tcp(flows, asked, replies(flows, asked, stage.sizes(3e6, 0.4, len(asked), 1e7)), bytes_per_s=3e7)


def sensor_fleet(stage: Stage) -> Packets:
    """A thousand cellular sensors report to one CoAP server."""
    count = stage.count(500, 2000)
    flows = stage.flows(stage.rng.uniform(0, 30, count), stage.outside(count), stage.device, 5683)
    return udp(flows, stage.answered(flows, stage.repeated(flows, 5, 30, UP, (40, 200)), 12))


def web_proxy(stage: Stage) -> Packets:
    """An office's connections all end at one host, which opens as many to the outside."""
    times_s = stage.arrivals(stage.spread(15, 50), 60)
    count = len(times_s)
    inner = stage.flows(times_s, stage.popular(stage.neighbours(40), count), stage.device, 3128)
    outer = stage.flows(times_s + 0.01, stage.device, stage.popular(stage.outside(500), count), 443)
    steps = [*stage.tls(), (0, UP, stage.sizes(700, 0.6, count)), (0.05, DOWN, stage.sizes(9000, 1.5, count))]
    linger_s = stage.rng.exponential(10, count)
    return merged(stage.tcp(flows, dialogue(flows, *steps), linger_s=linger_s) for flows in (inner, outer))


def mail_server(stage: Stage) -> Packets:
    """Phones check their mailboxes over TLS, and each login succeeds."""
    times_s = stage.arrivals(stage.spread(2, 10), 150)
    count = len(times_s)
    flows = stage.flows(times_s, stage.rng.choice(stage.outside(250), count), stage.device, 993)
    commands = [step for _ in range(5) for step in ((0.01, UP, 60), (0.01, DOWN, stage.sizes(300, 1.6, count)))]
    return stage.tcp(flows, dialogue(flows, *stage.tls(), *commands))


def network_boot(stage: Stage) -> Packets:
    """A classroom boots over TFTP: every block is acknowledged, in lockstep."""
    count = stage.count(8, 30)
    flows = stage.flows(
        stage.rng.uniform(0, 5, count), stage.device, stage.neighbours(count), stage.spreads(2000, 60000, count)
    )
    blocks = stage.repeated(flows, 5000, 0.002, UP, (1412, 1412))
    return udp(flows, blocks, events(blocks["flow"], blocks["at_s"] + 0.0005, DOWN, 4))
