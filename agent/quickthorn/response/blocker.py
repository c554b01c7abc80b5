"""The plug-in that blocks attackers. Its work runs programs, so it is done on a thread of its own."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from quickthorn.alert import Alert
from quickthorn.response.host import solicit, survey_host
from quickthorn.response.ledger import Ledger, Notice
from quickthorn.response.nftables import Firewall
from quickthorn.response.policy import Block, Surroundings
from quickthorn.response.settings import BlockingConfig
from quickthorn.service.parts import Plugin, Telemetry
from quickthorn.service.threads import guarded
from quickthorn.text import printable

if TYPE_CHECKING:
    from quickthorn.service.agent import Agent

log = logging.getLogger(__name__)

REVIEW_S = 30.0
"""How often standing blocks are checked against the never-block list, and written again."""
PATIENCE_S = 10.0
"""How long a neighbour has to answer. The kernel waits 5 s before it doubts an entry that it holds."""
WORDS = {"blocked": "Blocked", "spared": "Did not block", "expired": "Unblocked", "lifted": "Unblocked"}


class _Case(NamedTuple):
    alert: Alert
    decide_by_s: float


class Blocker(Plugin):
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._ledger = Ledger(self._settings())
        self._firewall = None if self._ledger.settings.dry_run else Firewall()
        survey_host()  # so that a missing tool shows now, and not during an attack
        self._lock = threading.Lock()
        self._cases: dict[str, _Case] = {}
        """The latest undecided alert of each open incident."""
        self._excuses: dict[str, str] = {}
        self._unannounced: list[Notice] = []
        self._review_at_s = 0.0
        self._worker = ThreadPoolExecutor(1, "blocking")
        self._round: Future[None] | None = None
        log.info("Blocking is on%s", "" if self._firewall else ", as a dry run")

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        with self._lock:
            for alert in alerts:
                if alert.status == "closed":
                    self._cases.pop(alert.incident, None)
                    self._excuses.pop(alert.incident, None)
                else:
                    self._cases[alert.incident] = _Case(alert, time.monotonic() + PATIENCE_S)
        self.tick()

    def tick(self) -> None:
        if (self._cases or self._ledger or self._unannounced) and (self._round is None or self._round.done()):
            self._round = self._worker.submit(guarded, self._work)

    def reload(self) -> None:
        self._worker.submit(guarded, self._adopt, self._settings())

    def telemetry(self) -> Telemetry:
        ledger = self._ledger
        return {"blocks": len(ledger), "blocks_over_cap": ledger.over_cap, "blocks_dry_run": ledger.settings.dry_run}

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self._stand_down("blocking has stopped")

    def _settings(self) -> BlockingConfig:
        return self._agent.config.blocking or BlockingConfig()

    def _adopt(self, settings: BlockingConfig) -> None:
        if settings.dry_run != self._ledger.settings.dry_run:
            firewall = None if settings.dry_run else Firewall()
            self._stand_down("blocking.dry_run has changed")
            self._firewall = firewall
        self._ledger.settings, self._review_at_s = settings, 0.0

    def _stand_down(self, reason: str) -> None:
        if self._firewall:
            self._firewall.remove()
        self._unannounced = []
        for notice in self._ledger.lift_all(reason):
            self._announce(notice)

    def _work(self) -> None:
        """If a tool fails, the next tick tries again. No block is announced before the kernel has it."""
        now_s = time.monotonic()
        self._unannounced += self._ledger.expire(now_s)
        review = bool(self._ledger) and now_s >= self._review_at_s
        if self._cases or review:
            around = survey_host(self._broker_hosts())
            self._unannounced += self._ledger.lift_protected(around) + self._decide(around)
        if review or any(notice.action != "spared" for notice in self._unannounced):
            del self._unannounced[: -2 * self._ledger.settings.max_blocks - 1000]
            if self._firewall:
                self._firewall.hold(self._ledger.left_s(time.monotonic()))
            self._review_at_s = now_s + REVIEW_S
        while self._unannounced:
            self._announce(self._unannounced.pop(0))

    def _decide(self, around: Surroundings) -> list[Notice]:
        notices, now_s = [], time.monotonic()
        with self._lock:
            cases, self._cases = self._cases, {}
            for incident, case in cases.items():
                notice, unknown = self._ledger.consider(case.alert, around, now_s)
                if unknown and now_s < case.decide_by_s:
                    solicit(unknown)
                    self._cases[incident] = case
                elif notice.action != "spared" or self._excuses.get(incident) != notice.reason:
                    self._excuses[incident] = notice.reason
                    notices.append(notice)
        return notices

    def _broker_hosts(self) -> list[str]:
        """The address that it was last reached at saves a look-up, which may stall during the very attack."""
        if (connection := self._agent.connection) is None:
            return []
        return [connection.endpoints[1] if connection.endpoints else connection.address.host]

    def _announce(self, notice: Notice) -> None:
        if words := WORDS.get(notice.action):
            source = str(Block(notice.address, notice.mac)) or f"incident {notice.incident}"
            log.info("%s%s %s: %s", "Dry run: " * notice.dry_run, words, source, printable(notice.reason))
        self._agent.publish(self._agent.topic("blocks"), msgspec.json.encode(notice))
