"""The plug-in that makes an agent the second stage: it hears of diversions, and answers with signed verdicts."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from quickthorn.alert import Alert
from quickthorn.errors import InputError
from quickthorn.fleet.key_files import read_key
from quickthorn.sdn.examiner import Examiner
from quickthorn.sdn.messages import DIVERSIONS, PURPOSE, VERDICT_LIFE_S, VERDICTS, Verdict, read_diversion
from quickthorn.service.parts import Plugin, Telemetry

if TYPE_CHECKING:
    from quickthorn.outputs.connection import Message
    from quickthorn.service.agent import Agent


class Edge(Plugin):
    def __init__(self, agent: "Agent") -> None:
        if agent.connection is None or agent.config.edge is None:
            raise InputError("edge needs the controller's broker: set mqtt.url")
        self._agent = agent
        self._key = read_key(agent.config.edge.key_file)
        self._examiner = Examiner()
        self._examiner.hear(agent.open_incidents.values(), time.monotonic())
        self._verdicts = {"attack_verdicts": 0, "benign_verdicts": 0}
        agent.engine.observers.append(self._examiner.count)
        agent.subscribe(agent.config.mqtt.topic("+", DIVERSIONS), self._on_diversion)

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        self._examiner.hear(alerts, time.monotonic())
        self.tick()

    def tick(self) -> None:
        """An agent that cannot see says nothing, and the diversion runs out."""
        sees = not any(source.blind for source in self._agent.sources)
        for outcome in self._examiner.decide(time.monotonic()):
            if outcome.alerts or sees:
                verdict = Verdict(**outcome._asdict(), expires_s=time.time() + VERDICT_LIFE_S)
                self._agent.publish(self._agent.topic(VERDICTS), self._key.sign(PURPOSE, verdict))
                self._verdicts["attack_verdicts" if outcome.alerts else "benign_verdicts"] += 1

    def telemetry(self) -> Telemetry:
        return {"diversions": len(self._examiner), **self._verdicts}

    def close(self) -> None:
        self._agent.engine.observers.remove(self._examiner.count)

    def _on_diversion(self, message: "Message") -> None:
        if not message.retained:
            self._examiner.begin(read_diversion(message.payload), time.monotonic())
