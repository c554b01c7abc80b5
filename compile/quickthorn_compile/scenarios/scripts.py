"""Programs that log in again and again, and succeed. Unlike a guesser, they are answered at once and then do work."""

import numpy as np

from quickthorn.meter.records import Packets
from quickthorn.synthetic.flows import DOWN, UP, Flows, dialogue, merged
from quickthorn_compile.scenarios.sessions import SSH_GREETING, login_steps
from quickthorn_compile.scenarios.stage import Stage


def _rounds(stage: Stage, least_s: float, port: int) -> Flows:
    every_s = stage.spread(least_s, 40)
    count = min(int(stage.spread(100, 900) / every_s) + 12, 200)
    return stage.flows((np.arange(count) + stage.rng.uniform(0, 0.1, count)) * every_s, *stage.pair(), port)


def ssh_command(stage: Stage) -> Packets:
    """A sensor or a fetch: a key is offered and accepted, a channel opens, and one command runs."""
    flows = _rounds(stage, 1, 22)
    login = stage.pick((370, -330, 650, -28), (140, -100, 230, -28), (150, -28))
    command = (112, -630, *stage.pick((), (60, -44)), 130, -stage.count(70, 3000), 36, -100, 60)
    steps = login_steps(stage, (*SSH_GREETING, *login, *command), len(flows), stage.pick(1, 1, 40))
    return stage.tcp(flows, dialogue(flows, *steps), ending=stage.pick("client", "client", "server"))


def ftp_upload(stage: Stage) -> Packets:
    """A camera that logs in anew for each picture."""
    flows = _rounds(stage, 0.7, 21)
    commands = (8, -31, 6, -50) * stage.pick(1, 1, 2)
    steps = login_steps(stage, (-30, 14, -34, 16, -23, *commands, 40, -22, -24, 6, -14), len(flows))
    data_ports = stage.rng.integers(30_000, 60_000, len(flows))
    data = stage.flows(flows["start_s"] + 0.1, flows["client"], flows["server"], data_ports)
    pictures = dialogue(data, (0, UP, stage.sizes(stage.count(10_000, 60_000), 0.1, len(data))))
    return merged([stage.tcp(flows, dialogue(flows, *steps)), stage.tcp(data, pictures, ending="client")])


def telnet_query(stage: Stage) -> Packets:
    """Amplifiers and projectors take short commands on the telnet port, with no login."""
    flows = _rounds(stage, 3, 23)
    exchange = [(0.01, UP, stage.count(3, 12)), (stage.spread(0.005, 0.05), DOWN, stage.count(5, 40))]
    return stage.tcp(flows, dialogue(flows, *exchange * stage.count(1, 5)), ending="client")
