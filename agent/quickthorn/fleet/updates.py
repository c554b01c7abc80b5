"""The plug-in that takes signed model updates from the broker, while detection goes on."""

import logging
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet.installer import Installer, Update, report
from quickthorn.fleet.keys import PublicKey
from quickthorn.fleet.protocol import EVERY_GATEWAY, OFFER_LEAF, REPORT_LEAF, Report, offer_id
from quickthorn.fleet.store import Store
from quickthorn.fleet.transfer import POLL_S, Abandoned, fetch
from quickthorn.model import Model
from quickthorn.outputs.connection import Message
from quickthorn.service.parts import Plugin, Telemetry
from quickthorn.service.threads import guarded
from quickthorn.text import printable

if TYPE_CHECKING:
    from quickthorn.service.agent import Agent

log = logging.getLogger(__name__)


class Updates(Plugin):
    """Offers are judged on the loop's thread. Fetching, trying and loading are the worker's, one update at a time."""

    def __init__(self, agent: "Agent") -> None:
        if agent.connection is None:
            raise InputError("updates come through a broker: set mqtt.url")
        self._agent, self._connection = agent, agent.connection
        self._trusted = self._configured_keys()
        self._names = (agent.gateway, EVERY_GATEWAY)
        self._wanted: Update | None = None
        self._last_report: Report | None = None
        self._closing = threading.Event()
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
            agent.subscribe(agent.config.mqtt.topic(name, OFFER_LEAF), self._on_offer)

    def on_connect(self) -> None:
        if isinstance(self._installer, Installer) and self._installer.outcome and not self._wanted:
            self._publish(self._installer.outcome)

    def reload(self) -> None:
        """A key that is no longer trusted takes its bundles with it."""
        before, self._trusted = self._trusted, self._configured_keys()
        if not set(before) <= set(self._trusted) and isinstance(self._installer, Installer):
            if self._wanted and self._wanted.key not in self._trusted:
                self._wanted = None
            self._worker.submit(guarded, self._restore, self._installer)

    def telemetry(self) -> Telemetry:
        return {"model_deployed": isinstance(self._installer, Installer) and self._installer.running is not None}

    def close(self) -> None:
        self._closing.set()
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

    def _on_offer(self, message: Message) -> None:
        if not message.payload:  # `deploy` has withdrawn an offer
            return
        try:
            self._consider(Update(message.payload, self._trusted, self._names), message.retained)
        except InputError as error:
            self._conclude(report(message.payload, "refused", error))

    def _consider(self, update: Update, retained: bool) -> None:
        if isinstance(installer := self._installer, str):
            raise InputError(installer)
        wanted, serials = self._wanted, installer.store.record.serials
        latest = max(wanted.offer.serial if wanted else 0, *(serials.get(key, 0) for key in self._trusted))
        if update.offer.serial > latest:
            self._wanted = update
            self._publish(report(update.payload, "fetching"))
            self._worker.submit(guarded, self._install, installer, update)
        elif wanted and wanted.payload == update.payload:
            self._publish(report(update.payload, "fetching"))
        elif installer.outcome and installer.outcome.offer == offer_id(update.payload):
            self._publish(installer.outcome)
        elif not retained:  # the broker still holds the fleet's offer after this gateway has had a newer one
            raise InputError("it is a replay: this gateway has had a newer update")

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
        self._agent.call_soon(lambda: self._finish(update, outcome))

    def _finish(self, update: Update, outcome: Report) -> None:
        if self._wanted is update:
            self._wanted = None
        self._conclude(outcome)

    def _restore(self, installer: Installer) -> None:
        with suppress(Abandoned):
            installer.restore(self._trusted, self._swap)
            self._agent.call_soon(self.on_connect)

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

        self._agent.call_soon(swap)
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
