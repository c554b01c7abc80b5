"""The alerts that the broker has not yet acknowledged, in SQLite.

When the disk fails, the whole database moves to memory and the same code carries on. It moves back when it can.
"""

import itertools
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from quickthorn.alert import Alert
from quickthorn.errors import InputError

log = logging.getLogger(__name__)

T = TypeVar("T")

FILE_NAME = "outbox.sqlite"
VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE alerts (seq INTEGER PRIMARY KEY, is_update INT, set_aside INT, payload BLOB);
CREATE INDEX by_worth ON alerts (is_update DESC, seq, set_aside);
CREATE TABLE open_incidents (incident TEXT PRIMARY KEY, payload BLOB);
CREATE TABLE losses (dropped INT);
INSERT INTO losses VALUES (0);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Outbox:
    """For one thread at a time; the counts may be read from any. With no path it is in memory only."""

    def __init__(self, path: Path | None, capacity: int) -> None:
        self.capacity = capacity
        self.waiting = self.set_aside = self.dropped = 0
        self.durable = False
        self._path = path
        self._db = self._open(path) if path else _in_memory()
        self._transact(self._count)
        (last_seq,) = self._db.execute("SELECT max(seq) FROM alerts").fetchone()
        self._seqs = itertools.count((last_seq or 0) + 1)
        """Not SQLite's own, which would begin anew with the database, below those that have been sent."""

    def add(self, alerts: Sequence[Alert]) -> None:
        """Returns once they are on the disk. Past the capacity the oldest go, updates before the others."""
        self._transact(lambda: self._add(alerts))

    def after(self, seq: int, limit: int) -> list[tuple[int, bytes]]:
        """The next alerts to send, oldest first."""
        query = "SELECT seq, payload FROM alerts WHERE seq > ? AND NOT set_aside ORDER BY seq LIMIT ?"
        return self._transact(lambda: self._db.execute(query, (seq, limit)).fetchall())

    def settle(self, outcomes: Sequence[tuple[int, bool]]) -> None:
        """Remove the alerts that were acknowledged (True), and set the others aside."""

        def change() -> None:
            for seq, acknowledged in outcomes:
                action = "DELETE FROM alerts" if acknowledged else "UPDATE alerts SET set_aside = 1"
                self._db.execute(f"{action} WHERE seq = ?", (seq,))
            self._count()

        self._transact(change)

    def retry_set_aside(self) -> None:
        def change() -> None:
            self._db.execute("UPDATE alerts SET set_aside = 0 WHERE set_aside")
            self._count()

        self._transact(change)

    def close_open_incidents(self) -> int:
        """Add a closing alert for each incident that an earlier run left open, and say how many there were."""
        rows = self._transact(lambda: self._db.execute("SELECT payload FROM open_incidents").fetchall())
        if rows:
            self.add([_closing(payload) for (payload,) in rows])
        return len(rows)

    def return_to_disk(self) -> None:
        """Does nothing if the outbox is there already, or the disk still fails."""
        if self.durable or self._path is None:
            return
        with suppress(sqlite3.Error, OSError):
            disk = _connect(self._path)
            self._db.backup(disk)
            self._db.close()
            self._db, self.durable = disk, True
            log.info("The outbox is on disk again")

    def close(self) -> None:
        self.return_to_disk()
        self._db.close()

    def _add(self, alerts: Sequence[Alert]) -> None:
        db = self._db
        for alert in alerts:
            payload = msgspec.json.encode(alert)
            db.execute("INSERT INTO alerts VALUES (?, ?, 0, ?)", (next(self._seqs), alert.status == "update", payload))
            if alert.status == "closed":
                db.execute("DELETE FROM open_incidents WHERE incident = ?", (alert.incident,))
            else:
                db.execute("REPLACE INTO open_incidents VALUES (?, ?)", (alert.incident, payload))
        excess = db.execute("SELECT count(*) FROM alerts").fetchone()[0] - self.capacity
        if excess > 0:
            least_worth = "SELECT seq FROM alerts ORDER BY is_update DESC, seq LIMIT ?"
            db.execute(f"DELETE FROM alerts WHERE seq IN ({least_worth})", (excess,))
            db.execute("UPDATE losses SET dropped = dropped + ?", (excess,))
        self._count()

    def _count(self) -> None:
        query = "SELECT count(*) FILTER (WHERE NOT set_aside), count(*) FILTER (WHERE set_aside) FROM alerts"
        self.waiting, self.set_aside = self._db.execute(query).fetchone()
        (self.dropped,) = self._db.execute("SELECT dropped FROM losses").fetchone()

    def _transact(self, work: Callable[[], T]) -> T:
        if self.durable:
            try:
                with self._db:
                    return work()
            except sqlite3.Error as error:
                self._move_to_memory(error)
        with self._db:
            return work()

    def _move_to_memory(self, error: Exception) -> None:
        self._warn_of_memory(error)
        disk, self._db, self.durable = self._db, _in_memory(), False
        try:
            disk.backup(self._db)
            _check(self._db)
        except sqlite3.Error as damage:
            self._db = _in_memory()
            with self._db:
                self._db.execute("UPDATE losses SET dropped = ?", (self.dropped + self.waiting + self.set_aside,))
            self._count()
            path, self._path = self._path, None  # never write over alerts that could not be read
            if path and not isinstance(damage, sqlite3.OperationalError):
                with suppress(OSError):
                    _put_aside(path, damage)
                    self._path = path
        disk.close()

    def _open(self, path: Path) -> sqlite3.Connection:
        try:
            try:
                db = _open_file(path)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError as error:
                _put_aside(path, error)
                db = _open_file(path)
        except (sqlite3.Error, OSError) as error:
            self._warn_of_memory(error)
            with suppress(OSError):
                self._path = None if path.stat().st_size else path  # never write over alerts that could not be read
            return _in_memory()
        self.durable = True
        return db

    def _warn_of_memory(self, error: Exception) -> None:
        log.warning("Cannot use %s (%s): unsent alerts wait in memory, where a restart loses them", self._path, error)


def _connect(path: Path) -> sqlite3.Connection:
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))  # alerts say what goes on in a home
    db = sqlite3.connect(path, check_same_thread=False, timeout=1)
    # Not WAL, whose files a read-only disk could not open.
    db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;")
    return db


def _open_file(path: Path) -> sqlite3.Connection:
    db = _connect(path)
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(f"{path} was written by a newer Quickthorn: upgrade, or use another --state-dir")
    if version == 0:
        db.executescript(_SCHEMA)
    _check(db)
    return db


def _put_aside(path: Path, damage: Exception) -> None:
    kept = path.replace(path.with_suffix(".damaged"))
    log.warning("The outbox is damaged (%s), so a new one begins. The old one is now %s", damage, kept)


def _in_memory() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.executescript(_SCHEMA)
    return db


def _check(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("it fails SQLite's check")
    if db.execute("PRAGMA user_version").fetchone() == (0,):
        raise sqlite3.DatabaseError("it has been emptied")


def _closing(payload: bytes) -> Alert:
    """It keeps the time of the last message, since the attack was not seen later and the clock may now be wrong."""
    last = msgspec.json.decode(payload)
    # JSON has made null of any infinite figure, which Alert would refuse, at this start and at every later one.
    evidence = {name: value for name, value in last["evidence"].items() if value is not None}
    changes = {"id": f"{last['id']}-restart", "status": "closed", "evidence": evidence | {"closed_by": "restart"}}
    return msgspec.convert(last | changes, Alert)
