"""Attacks that need real connections: password guessing, and holding a server's connections open."""

from typing import NamedTuple

import numpy as np

from quickthorn.synthetic.flows import DOWN, UP, Flows, dialogue, events, joined, merged
from quickthorn.synthetic.protocols import tcp_attempts
from quickthorn_compile.scenarios.stage import Assault, Stage, Step


class Login(NamedTuple):
    """One service's login, as payload sizes: positive from the client, negative from the server."""

    ports: tuple[int, ...]
    greeting: tuple[int, ...]
    guess: tuple[int, ...]
    most_guesses: int
    """On one connection."""
    refusal_s: tuple[float, float]
    """How long the server takes to say no."""
    least_per_s: float
    """Connections a second, below which the same shape is ordinary use."""


SSH_GREETING = (-41, 24, -1000, 900, 48, -600, 16, 44, -44, 68, -52)
LOGINS = {
    "ssh": Login((22, 22, 22, 22, 2222), SSH_GREETING, (100, -52), 6, (0.7, 4), 0.04),
    "telnet": Login((23, 23, 2323), (-12, 12, -20), (8, -10, 10, -26), 4, (0.3, 4), 0.05),
    "ftp": Login((21,), (-30,), (14, -34, 16, -22), 5, (0.1, 4), 0.08),
    "mqtt": Login((1883,), (), (45, -4), 1, (0.001, 0.05), 0.4),
    "rdp": Login((3389,), (45, -19, 170, -1200, 320, -51), (90, -280, 600, -45), 1, (0.005, 0.3), 0.2),
    "vnc": Login((5900, 5901), (-12, 12, -2, 1), (-16, 16, -30), 1, (0.005, 1), 0.3),
    "smb": Login((445, 445, 139), (110, -200), (160, -330, 480, -77), 3, (0.002, 0.1), 1),
    "database": Login((3306, 5432, 1433, 6379, 27017), (-78,), (110, -90), 1, (0.002, 0.2), 1),
    "mail": Login((25, 110, 143, 587), (-50, 20, -160), (12, -18, 26, -18, 18, -55), 3, (0.05, 3), 0.3),
    "rtsp": Login((554, 8554), (), (130, -160, 300, -160), 2, (0.002, 0.1), 3),
    "http": Login((80, 80, 8080, 443), (), (330, -650), 1, (0.005, 0.4), 5),
}


def login_steps(stage: Stage, sizes: tuple[int, ...], count: int, wobble: int = 1) -> list[Step]:
    """Steps of about these sizes: each tool and server differs, but keeps to its own within `wobble` bytes."""
    scaled = np.abs(sizes) * stage.spreads(0.6, 1.7, len(sizes)) + 1
    varied = [size + stage.rng.integers(wobble, size=count) for size in scaled]
    return [(stage.spread(0.0005, 0.03), sign > 0, size) for sign, size in zip(sizes, varied, strict=True)]


def password_guessing(stage: Stage, service: str) -> Assault:
    login = LOGINS[service]
    source, target = stage.pair()
    port = stage.pick(*login.ports)
    per_s = stage.spread(login.least_per_s, stage.pick(login.least_per_s * 5, 25))
    seconds = max(stage.seconds(per_s, 20, 900, 700), 20 / per_s)
    tasks = stage.pick(1, 1, 4, 16) if per_s > 0.4 else 1
    starts_s = np.repeat(stage.arrivals(per_s / tasks, seconds), tasks)
    if target == stage.device and per_s > 1 and stage.chance(0.25):
        source = stage.outside(stage.count(2, 8))
    flows = stage.flows(
        starts_s + stage.rng.uniform(0, 0.1, len(starts_s)), np.resize(source, len(starts_s)), target, port
    )
    wobble = 1 if service == "ssh" else stage.pick(1, 8)  # SSH pads passwords to one length
    *asking, (_, last_up, last_size) = login_steps(stage, login.guess, len(flows), wobble)
    guess = [*asking, (stage.spread(*login.refusal_s), last_up, last_size)]
    greeting = stage.tls() if port == 443 else login_steps(stage, login.greeting, len(flows))
    greeting = greeting[stage.pick(0, 0, 2) :] if service == "ssh" else greeting  # some clients do not wait
    steps = [*greeting, *guess * stage.pick(1, login.most_guesses, stage.count(1, login.most_guesses))]
    return Assault(stage.tcp(flows, dialogue(flows, *steps), linger_s=stage.spread(0.001, 0.5)), source, target)


def _held(stage: Stage, *ports: int) -> tuple[Flows, float]:
    """Hundreds of connections to one service, and when the attack ends."""
    source, target = stage.pair()
    count = stage.pick(50, stage.count(45, 300), stage.count(60, 1500), stage.count(60, 1500))
    ramp_s = min(count / stage.spread(5, 2000), 60)
    flows = stage.flows(stage.arrivals(count / ramp_s, ramp_s), source, target, stage.pick(*ports))
    return flows, ramp_s + stage.spread(15, 200)


def _trickle(stage: Stage, flows: Flows, end_s: float, opening: list[Step], size: tuple[int, int]) -> Assault:
    """After the opening each connection sends a few bytes now and then. A full server takes no more of them."""
    taken = stage.pick(len(flows), len(flows), max(50, len(flows) // 2))
    held, turned_away = flows[:taken], flows[taken:]
    every_s = max(stage.spread(1, 30), taken * end_s / 15_000)
    drip = stage.repeated(held, (end_s - held["start_s"]) / every_s, every_s, UP, size)
    drip["at_s"] += every_s / 2
    if stage.chance(0.5):  # one loop over all the sockets, so the drips come together
        drip["at_s"] = np.ceil((drip["at_s"] + held["start_s"][drip["flow"]]) / every_s) * every_s
        drip["at_s"] -= held["start_s"][drip["flow"]] - drip["flow"] * 1e-4
    secure = stage.tls() if flows["server_port"][0] in (443, 8883) else []
    packets = stage.tcp(held, dialogue(held, *secure, *opening), drip, ending=stage.pick("open", "open", "client"))
    return Assault(
        merged([packets, tcp_attempts(turned_away, retries_s=(1, 3, 7, 15))]), flows["client"][:1], flows["server"][:1]
    )


def slow_headers(stage: Stage) -> Assault:
    opening: list[Step] = [(0, UP, stage.count(18, 250))] * stage.pick(1, 1, 3)
    return _trickle(stage, *_held(stage, 80, 80, 80, 8080, 443), opening, (6, stage.count(8, 60)))


def slow_post(stage: Stage) -> Assault:
    return _trickle(stage, *_held(stage, 80, 80, 8080, 443), [(0, UP, stage.count(200, 500))], (1, stage.count(1, 40)))


def idle_connections(stage: Stage) -> Assault:
    """Connections that are opened and left: MQTT sessions with a long keep-alive, or bare sockets."""
    flows, end_s = _held(stage, 1883, 1883, 8883, 80, 22, 502)
    opening: list[Step] = (
        [(0, UP, stage.count(14, 60)), (0, DOWN, 4)] if flows["server_port"][0] in (1883, 8883) else []
    )
    packets = stage.tcp(flows, dialogue(flows, *opening), ending=stage.pick("open", "server"), linger_s=min(end_s, 60))
    return Assault(packets, flows["client"][:1], flows["server"][:1])


def slow_read(stage: Stage) -> Assault:
    """The client asks for a page and keeps its window nearly shut, so the server can only drip it out."""
    flows, end_s = _held(stage, 80, 80, 8080, 443)
    every_s, window = max(stage.spread(2, 20), len(flows) * end_s / 15_000), stage.count(1, 512)
    drip = stage.repeated(flows, (end_s - flows["start_s"]) / every_s + 1, every_s, DOWN, (window, window))
    drip["at_s"] += 0.2
    packets = stage.tcp(
        flows, joined([events(np.arange(len(flows)), 0, UP, stage.count(100, 500)), drip]), ending="open"
    )
    from_client = packets["dst_port"] == flows["server_port"][0]
    packets["window"][from_client] = np.where(packets["payload_bytes"][from_client] > 0, window, stage.pick(0, window))
    return Assault(packets, flows["client"][:1], flows["server"][:1])
