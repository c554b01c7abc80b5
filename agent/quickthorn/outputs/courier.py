"""Carries alerts from the run loop through the outbox to the broker, on a thread that alone waits for the disk."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from quickthorn.alert import Alert
from quickthorn.errors import InputError
from quickthorn.outputs.connection import WINDOW, Connection
from quickthorn.outputs.echo import WAIT_S, EchoCheck
from quickthorn.outputs.outbox import Outbox
from quickthorn.service.threads import guarded

log = logging.getLogger(__name__)

CHORES_S = 60.0
RETRY_SET_ASIDE_S = 3600.0

OnStored = Callable[[Sequence[Alert]], None]


class Courier:
    def __init__(self, connection: Connection, outbox: Outbox, topic: str, echo: EchoCheck | None) -> None:
        self.outbox = outbox
        self._connection, self._topic, self._echo = connection, topic, echo
        self._inbox: deque[tuple[Sequence[Alert], OnStored]] = deque()
        self._taken = self._stored = self._turned_away = 0
        self._outcomes: deque[tuple[int, bool]] = deque()
        self._settled = 0
        self._session = self._last_sent_seq = self._unsettled = 0
        self._reported_dropped = outbox.dropped
        self._chores_at = self._retry_at = 0.0
        self._closing = False
        self._wake = threading.Event()
        self._progress = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="outbox", daemon=True)
        connection.on_connect.append(self._wake.set)
        connection.on_failure.append(lambda _: self._wake.set())

    def start(self) -> None:
        self._do_chores()
        self._thread.start()

    @property
    def undelivered(self) -> int:
        return self._taken - self._stored + self.outbox.waiting

    def counts(self) -> dict[str, int | bool]:
        return {
            "outbox_alerts": self.undelivered,
            "outbox_durable": self.outbox.durable,
            "alerts_dropped": self.outbox.dropped + self._turned_away,
            "alerts_set_aside": self.outbox.set_aside,
            "alerts_unconfirmed": self._echo.missing if self._echo else 0,
        }

    def send(self, alerts: Sequence[Alert], on_stored: OnStored) -> None:
        """Never blocks. `on_stored` gets the alerts once a crash can no longer lose them."""
        if self._taken - self._stored >= self.outbox.capacity:  # the disk hangs
            self._turned_away += len(alerts)
            on_stored(alerts)
            return
        self._taken += len(alerts)
        self._inbox.append((alerts, on_stored))
        self._wake.set()

    def wait_until(self, left: int, patience_s: float, at_most_s: float = math.inf) -> bool:
        """Wait until at most `left` alerts are undelivered. Give up when refused, or none moves for `patience_s`."""
        deadline = time.monotonic() + at_most_s
        with self._progress:
            while self.undelivered > left:
                moved = partial(self._has_moved, self._settled, left)
                if self._refused() or time.monotonic() > deadline or not self._progress.wait_for(moved, patience_s):
                    return False
        return True

    def wait_for_echoes(self) -> None:
        with self._progress:
            self._progress.wait_for(lambda: not (self._echo and self._echo.pending), WAIT_S + 1)

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(10)

    def _refused(self) -> bool:
        return isinstance(self._connection.failure, InputError)

    def _has_moved(self, settled_before: int, left: int) -> bool:
        return self._settled != settled_before or self.undelivered <= left or self._refused()

    def _work(self) -> None:
        closing = False
        while not closing:
            self._wake.wait(0.05 if self._echo and self._echo.pending else CHORES_S)
            self._wake.clear()
            closing = self._closing
            for step in (self._store, self._deliver, self._do_chores):
                guarded(step)
            with self._progress:
                self._progress.notify_all()
        self.outbox.close()

    def _store(self) -> None:
        parcels = [self._inbox.popleft() for _ in range(len(self._inbox))]
        alerts = [alert for parcel, _ in parcels for alert in parcel]
        try:
            if alerts:
                self.outbox.add(alerts)
        finally:
            self._stored += len(alerts)
            for parcel, on_stored in parcels:
                on_stored(parcel)

    def _deliver(self) -> None:
        session = self._connection.session
        if outcomes := [self._outcomes.popleft() for _ in range(len(self._outcomes))]:
            self.outbox.settle(outcomes)
            self._settled += len(outcomes)
            self._unsettled -= len(outcomes)
        if session != self._session:
            self._session, self._last_sent_seq, self._unsettled = session, 0, 0
        if not self._connection.connected:
            return
        for seq, payload in self.outbox.after(self._last_sent_seq, max(5 * WINDOW - self._unsettled, 0)):
            if self._connection.session != session:  # those before it must go again first
                return
            if self._echo:
                self._echo.sending(payload)
            if not self._connection.publish(self._topic, payload, done=partial(self._on_done, seq, payload)):
                return
            self._last_sent_seq = seq
            self._unsettled += 1

    def _on_done(self, seq: int, payload: bytes, acknowledged: bool) -> None:
        if not acknowledged:
            log.warning("The broker keeps hanging up on an alert of %d bytes, which is now set aside", len(payload))
        elif self._echo:
            self._echo.acknowledged(payload)
        self._outcomes.append((seq, acknowledged))
        self._wake.set()

    def _do_chores(self) -> None:
        if self._echo:
            self._echo.count_overdue()
        now = time.monotonic()
        if self._closing or now >= self._chores_at:
            self._report_losses()
        if now < self._chores_at:
            return
        self._chores_at = now + CHORES_S
        self.outbox.return_to_disk()
        if now >= self._retry_at and not self._unsettled:
            self._retry_at, self._last_sent_seq = now + RETRY_SET_ASIDE_S, 0
            self.outbox.retry_set_aside()
            self._wake.set()

    def _report_losses(self) -> None:
        dropped = self.outbox.dropped + self._turned_away
        if dropped > self._reported_dropped:
            log.warning("Alerts dropped from a full or damaged outbox: %d", dropped - self._reported_dropped)
        self._reported_dropped = dropped
