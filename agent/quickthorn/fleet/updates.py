"""The plug-in that takes signed model updates from the broker, while detection goes on."""

import logging
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet.installer import Installer, Update, report
from quickthorn.fleet.keys import PublicKey
from quickthorn.fleet.protocol import EVERY_GATEWAY, OFFER_LEAF, REPORT_LEAF, Report, offer_id
from quickthorn.fleet.store import Store
from quickthorn.fleet.transfer import POLL_S, Abandoned, fetch
from quickthorn.fleet.trial import try_out
from quickthorn.model import Model
from quickthorn.outputs.connection import Message
from quickthorn.service.parts import Plugin, Telemetry
from quickthorn.service.threads import guarded
from quickthorn.text import printable

if TYPE_CHECKING:
    from quickthorn.service.agent import Agent

log = logging.getLogger(__name__)

MAX_UNCHECKED = 16
PAUSE_S = 1.0
"""After a bad signature, so that forged offers cannot keep a core busy."""


class Updates(Plugin):
    """The loop's thread decides. One thread checks signatures, and another fetches, tries and loads."""

    def __init__(self, agent: "Agent") -> None:
        if agent.connection is None:
            raise InputError("updates come through a broker: set mqtt.url")
        self._agent, self._connection = agent, agent.connection
        self._trusted = self._configured_keys()
        self._names = (agent.gateway, EVERY_GATEWAY)
        self._wanted: Update | None = None
        self._last_report: Report | None = None
        self._latest_offers: dict[str, Message] = {}
        """By topic, as the broker retains them."""
        self._closing = threading.Event()
        self._unchecked: set[bytes] = set()
        self._checker = ThreadPoolExecutor(1, "signatures")
        self._worker = ThreadPoolExecutor(1, "updates")
        self._installer: Installer | str
        """Or why there can be none."""
        try:
            self._installer = Installer(Store(agent.state_dir))
        except InputError as error:
            self._installer = str(error)
            log.error("No update will be taken: %s", error)
        else:
            self._installer.restore(self._trusted, agent.swap_models)
        for name in self._names:
            agent.subscribe(agent.config.mqtt.topic(name, OFFER_LEAF), self._on_message)

    def on_connect(self) -> None:
        if isinstance(self._installer, Installer) and self._installer.outcome and not self._wanted:
            self._publish(self._installer.outcome)

    def reload(self) -> None:
        """A key that is no longer trusted takes its bundles with it, and a new one brings what it has on offer."""
        before, self._trusted = self._trusted, self._configured_keys()
        if not set(before) <= set(self._trusted) and isinstance(self._installer, Installer):
            if self._wanted and self._wanted.key not in self._trusted:
                self._wanted = None
            self._worker.submit(guarded, self._restore, self._installer)
        if not set(self._trusted) <= set(before):
            for message in self._latest_offers.values():
                self._on_offer(message._replace(retained=True))

    def telemetry(self) -> Telemetry:
        return {"model_deployed": isinstance(self._installer, Installer) and self._installer.running is not None}

    def close(self) -> None:
        self._closing.set()
        self._checker.shutdown(cancel_futures=True)
        self._worker.shutdown(cancel_futures=True)
        if isinstance(self._installer, str):
            return
        if isinstance(error := sys.exception(), Exception) and not isinstance(error, QuickthornError | OSError):
            self._installer.store.note_crash(repr(error))
        self._installer.store.blame_crashes_on(None)
        if self._agent.config.updates is None:
            self._agent.swap_models(None)

    def _configured_keys(self) -> tuple[PublicKey, ...]:
        return self._agent.config.updates.trusted_keys if self._agent.config.updates else ()

    def _on_message(self, message: Message) -> None:
        self._latest_offers[message.topic] = message
        self._on_offer(message)

    def _on_offer(self, message: Message, *, genuine: bool = False) -> None:
        if not message.payload:  # `deploy` has withdrawn an offer
            return
        try:
            update = Update(message.payload, self._trusted)
            if update.offer.gateway not in self._names:
                raise InputError(f"it is meant for the gateway {update.offer.gateway}")
            if isinstance(installer := self._installer, str):
                raise InputError(installer)
            if not self._is_new(installer, update):
                self._answer_old(installer, message)
            elif genuine:
                self._wanted = update
                self._worker.submit(guarded, self._install, installer, update)
            elif len(self._unchecked) >= MAX_UNCHECKED:
                raise InputError("too many offers are waiting to be checked")
            elif update.payload not in self._unchecked:
                self._unchecked.add(update.payload)
                self._publish(report(update.payload, "fetching"))
                self._checker.submit(guarded, self._check_signature, message, update)
        except InputError as error:
            self._conclude(report(message.payload, "refused", error))

    def _is_new(self, installer: Installer, update: Update) -> bool:
        serials = [installer.store.record.serials.get(key, 0) for key in self._trusted]
        return update.offer.serial > max(self._wanted.offer.serial if self._wanted else 0, *serials)

    def _answer_old(self, installer: Installer, message: Message) -> None:
        if self._wanted and self._wanted.payload == message.payload:
            self._publish(report(message.payload, "fetching"))
        elif installer.outcome and installer.outcome.offer == offer_id(message.payload):
            self._publish(installer.outcome)
        elif not message.retained:  # the broker still holds the fleet's offer after this gateway has had a newer one
            raise InputError("it is a replay: this gateway has had a newer update")

    def _check_signature(self, message: Message, update: Update) -> None:
        try:
            try_out(update.payload, update.key)
        except (QuickthornError, OSError) as error:
            self._on_loop(partial(self._conclude, report(update.payload, "refused", error)))
            self._closing.wait(PAUSE_S)
        else:
            self._on_loop(partial(self._on_offer, message, genuine=True))
        finally:
            self._unchecked.discard(update.payload)

    def _on_loop(self, call: Callable[[], None]) -> None:
        self._agent.call_soon(lambda: None if self._closing.is_set() else call())

    def _install(self, installer: Installer, update: Update) -> None:
        def wanted() -> bool:
            return self._wanted is update and not self._closing.is_set()

        pieces = fetch(self._connection, update.offer.piece_topics(self._agent.config.mqtt), wanted)
        try:
            outcome = installer.install(update, pieces, self._swap)
        except Abandoned:
            return
        except (QuickthornError, OSError) as error:
            outcome = report(update.payload, "refused", error)
        self._on_loop(partial(self._finish, update, outcome))

    def _finish(self, update: Update, outcome: Report) -> None:
        if self._wanted is update:
            self._wanted = None
        self._conclude(outcome)

    def _restore(self, installer: Installer) -> None:
        with suppress(Abandoned):
            installer.restore(self._trusted, self._swap)
            self._on_loop(self.on_connect)

    def _swap(self, models: Sequence[Model] | None) -> None:
        """Have the loop swap them in between two batches, and wait for its answer."""
        answer: Future[None] = Future()

        def swap() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    self._agent.swap_models(models)
                    answer.set_result(None)
                except Exception as error:
                    answer.set_exception(InputError(str(error)))

        self._on_loop(swap)
        while not wait([answer], POLL_S).done:
            if self._closing.is_set() and answer.cancel():
                raise Abandoned
        answer.result()

    def _conclude(self, outcome: Report) -> None:
        if outcome.state == "installed":
            log.info("Installed an update; the models are %s", printable(self._labels()))
        elif self._last_report is None or self._last_report.detail != outcome.detail:
            log.warning("Refused an update: %s", printable(outcome.detail))
        self._publish(outcome)

    def _publish(self, outcome: Report) -> None:
        if outcome.state == "installed":
            outcome = outcome.saying(self._labels())
        self._last_report = outcome
        self._agent.publish(self._agent.topic(REPORT_LEAF), msgspec.json.encode(outcome), retain=True)

    def _labels(self) -> str:
        return ", ".join(model.label for model in self._agent.models)
