"""The controller's loop: flow records in, diversions out; verdicts in, drop rules out."""

import logging
import math
import os
import select
import socket
import time
from collections import deque
from contextlib import ExitStack

import msgspec

from quickthorn.config.schema import Config
from quickthorn.errors import QuickthornError
from quickthorn.fleet.keys import MAX_SIGNED_BYTES
from quickthorn.ipfix.source import IpfixSource
from quickthorn.model import load_models
from quickthorn.outputs.connection import Connection, Message
from quickthorn.response.host import survey_host
from quickthorn.response.ledger import Notice
from quickthorn.response.policy import Block, Surroundings
from quickthorn.sdn.diversions import Diversions
from quickthorn.sdn.fabric import Fabric
from quickthorn.sdn.messages import DIVERSIONS, VERDICTS, Verdict, read_verdict
from quickthorn.sdn.neighbours import ANSWERS
from quickthorn.sdn.rules import Rule, copy_rules, drop_rules
from quickthorn.sdn.screen import Screen
from quickthorn.sdn.settings import ControllerConfig
from quickthorn.sdn.warden import Warden
from quickthorn.service.identity import claim_state_dir, default_state_dir, gateway_name
from quickthorn.service.threads import Bell, guarded
from quickthorn.site import PRIVATE_NETWORKS, Site
from quickthorn.text import counted, printable

log = logging.getLogger(__name__)

MAX_UNREAD_VERDICTS = 2048
TICK_MARGIN_S = 0.01


class Controller:
    """It runs on one thread. `cleanup` closes all that it opens."""

    def __init__(self, config: Config, settings: ControllerConfig, cleanup: ExitStack) -> None:
        self._config, self._settings = config, settings
        self._name = f"{gateway_name(config)}-controller"
        self._bell, self._running = Bell(), True
        self._models = load_models(settings.model or "records")
        self._site = Site(home_networks=config.home_networks or PRIVATE_NETWORKS)
        self._screen = Screen(self._models, self._site, key=int.from_bytes(os.urandom(8)))
        self._diversions = Diversions(settings.diversions)
        self._source = IpfixSource(settings.ipfix, config.ipfix)
        cleanup.callback(self._source.close)
        if folder := claim_state_dir(settings.state_dir or default_state_dir() / "controller", cleanup):
            self._source.keep_state(folder)
        self._unread: deque[bytes] = deque(maxlen=MAX_UNREAD_VERDICTS)
        self._broker = Connection(config.mqtt, f"{config.mqtt.client_id or gateway_name(config)}-controller")
        self._broker.subscribe(config.mqtt.topic("+", VERDICTS), self._on_verdict)
        self._broker_problem: str | None = None
        self._broker.on_failure.append(self._on_broker_failure)
        self._broker.on_connect.append(self._on_broker_connect)
        cleanup.callback(self._broker.close)
        self._warden = self._open_warden()
        self._broker.start()
        self._fabric = Fabric(settings)
        cleanup.callback(self._fabric.close)

    def run(self) -> None:
        """Until `stop`."""
        listening = f"switches on {self._settings.openflow} and {self._source.name}"
        log.info("Listening for %s, with %s", listening, printable(self._models[0].label))
        stepped_s = 0
        while self._running:
            readers: list[Bell | IpfixSource | socket.socket] = [self._bell, self._source, *self._fabric.to_read()]
            ready, writable, _ = select.select(
                readers, self._fabric.to_write(), [], 1 - time.time() % 1 + TICK_MARGIN_S
            )
            diverted = self._divert(time.monotonic())
            if diverted or writable or ready != [self._source] or stepped_s != int(time.time()):
                stepped_s = int(time.time())
                self._bell.clear()
                self._step(time.monotonic())
        for notice in self._warden.ledger.lift_all("the controller has stopped") if self._warden else ():
            self._announce(notice)
        self._broker.flush(1)

    def stop(self) -> None:
        self._running = False
        self._bell.ring()

    def _open_warden(self) -> Warden | None:
        if (blocking := self._config.blocking) is None:
            return None
        log.info("Blocking is on%s", ", as a dry run" if blocking.dry_run else "")
        routers = [str(router[0]) for router in self._settings.routers or ()]
        return Warden(blocking, self._site.home_networks, routers, self._survey)

    def _survey(self) -> Surroundings:
        """The address that the broker was last reached at saves a look-up, which may stall during the very attack."""
        endpoints = self._broker.endpoints
        return survey_host([endpoints[1] if endpoints else self._broker.address.host])

    def _on_broker_failure(self, failure: QuickthornError) -> None:
        if (problem := str(failure)) != self._broker_problem:
            log.warning("%s. No verdict can come meanwhile", printable(problem))
        self._broker_problem = problem

    def _on_broker_connect(self) -> None:
        self._broker_problem = None
        log.info("Connected to %s", self._broker.address)

    def _on_verdict(self, message: Message) -> None:
        """On the broker's thread."""
        self._unread.append(message.payload[: MAX_SIGNED_BYTES + 1])
        self._bell.ring()

    def _step(self, now_s: float) -> None:
        frames = self._fabric.receive(now_s)
        for _ in range(len(self._unread)):
            guarded(self._settle, self._unread.popleft(), now_s)
        for diversion in self._diversions.expire(now_s):
            log.warning("No verdict on %s: is the edge agent running?", diversion.suspect)
        notices = (guarded(self._block, self._warden, frames, now_s) or []) if self._warden else []
        self._fabric.hold(self._rules(now_s), now_s)
        for diversion in self._diversions.to_announce(now_s):
            self._publish(DIVERSIONS, diversion)
        for notice in notices:
            self._announce(notice)

    def _divert(self, now_s: float) -> bool:
        """Read flow records, and say whether any was flagged."""
        complete_s = time.time()
        for packets in self._source.read():
            self._screen.pipeline.feed(packets)
        self._screen.pipeline.advance(complete_s)
        if not (flags := self._screen.take()):
            return False
        blocked = {block.address for block in self._blocks(now_s)}
        refused = self._diversions.over_cap
        for diversion in self._diversions.consider(flags, now_s, blocked):
            log.info("Diverted %s", diversion.suspect)
            if self._warden:
                self._warden.ask(diversion.suspect.src_ip, now_s)
        if not refused and self._diversions.over_cap:
            log.warning("controller.diversions.most is reached, so some suspects must wait their turn")
        return True

    def _settle(self, payload: bytes, now_s: float) -> None:
        verdict = read_verdict(payload, self._settings.edge_keys, time.time())
        if self._diversions.settle(verdict.diversion, now_s):
            log.info("Verdict on %s: %s", verdict.diversion.suspect, printable(_in_words(verdict)))
            if self._warden:
                self._warden.take(verdict.alerts, now_s)

    def _block(self, warden: Warden, frames: list[bytes], now_s: float) -> list[Notice]:
        if not self._fabric.switches:
            return []
        for frame in frames:
            warden.neighbours.hear(frame, now_s)
        notices = warden.decide(now_s)
        self._fabric.hold(self._rules(now_s), now_s)  # first, so that the answers have a rule to bring them here
        while warden.questions:
            question = warden.questions.pop()
            for switch in self._fabric.switches:
                switch.flood(question)
        return notices

    def _blocks(self, now_s: float) -> dict[Block, float]:
        """How long each has left."""
        return self._warden.ledger.left_s(now_s) if self._warden and not self._warden.ledger.settings.dry_run else {}

    def _rules(self, now_s: float) -> dict[Rule, float]:
        rules = {rule: end_s for each, end_s in self._diversions.ends_s.items() for rule in copy_rules(each.suspect)}
        rules |= {rule: now_s + left_s for block, left_s in self._blocks(now_s).items() for rule in drop_rules(block)}
        return rules | {ANSWERS: math.inf} if self._warden else rules

    def _announce(self, notice: Notice) -> None:
        source = str(Block(notice.address, notice.mac)) or f"incident {notice.incident}"
        words = f"{'Dry run: ' * notice.dry_run}{notice.action.capitalize()} {source}: {notice.reason}"
        log.info("%s", printable(words))
        self._publish("blocks", notice)

    def _publish(self, leaf: str, message: object) -> None:
        self._broker.publish(self._config.mqtt.topic(self._name, leaf), msgspec.json.encode(message))


def _in_words(verdict: Verdict) -> str:
    if verdict.alerts:
        return f"{verdict.alerts[0].kind}: {verdict.alerts[0].summary}"
    if verdict.packets:
        return f"benign, after {counted(verdict.packets, 'packet')}"
    return "no packet was examined. If that repeats, check controller.edge_port and the edge agent's interface"
