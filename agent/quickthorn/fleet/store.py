"""What a gateway keeps of its updates: the bundles, how far each key has counted, and which bundle crashed."""

import faulthandler
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from quickthorn.errors import InputError
from quickthorn.fleet.protocol import Report

VERSION = 1
FOLDER_NAME, RECORD_NAME = "updates", "record.json"


class Installed(Struct, frozen=True):
    sha256: str
    signed_offer: bytes
    """Checked again at each start."""


class Record(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    serials: dict[str, int] = {}
    """By key, the highest that was installed or found unfit."""
    installed: tuple[Installed, ...] = ()
    """The newest first, then the one to fall back on."""
    outcome: Report | None = None
    """Of the offer with the highest serial."""


class _Versioned(Struct):
    version: int


class Store:
    """Nothing is written until there is an update, and each write survives a power cut whole or not at all."""

    def __init__(self, state_dir: Path | None) -> None:
        if state_dir is None:
            raise InputError("there is no state folder, without which an old update could be replayed")
        self._folder = state_dir / FOLDER_NAME
        self.record = _read_record(self._folder / RECORD_NAME)
        self._crash_log: BinaryIO | None = None

    def bundle_path(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.qtm"

    def save(self, record: Record) -> None:
        with self.writing(self._folder / RECORD_NAME) as file:
            file.write(msgspec.json.encode(record))
        self.record = record

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        partial = self._folder / "partial"
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def prune(self) -> None:
        """Delete the files of bundles that the record no longer names."""
        kept = {entry.sha256 for entry in self.record.installed}
        for path in (*self._folder.glob("*.qtm"), *self._folder.glob("*.crash")):
            if path.stem not in kept:
                path.unlink()

    def has_crashed(self, sha256: str) -> bool:
        path = self._crash_path(sha256)
        return path.exists() and path.stat().st_size > 0

    def forgive(self, sha256: str) -> None:
        if self.has_crashed(sha256):
            self._crash_path(sha256).unlink()

    def blame_crashes_on(self, sha256: str | None) -> None:
        """From now on a fatal signal, the watchdog's too, leaves its trace beside that bundle. A power cut does not."""
        previous, self._crash_log = self._crash_log, None
        if previous:
            faulthandler.disable()
            previous.close()
        if sha256:
            self._crash_log = self._crash_path(sha256).open("ab", buffering=0)
            faulthandler.enable(self._crash_log)

    def note_crash(self, cause: str) -> None:
        if self._crash_log:
            self._crash_log.write(f"{cause}\n".encode(errors="replace"))

    def _crash_path(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.crash"


def _read_record(path: Path) -> Record:
    try:
        text = path.read_bytes()
        if (version := msgspec.json.decode(text, type=_Versioned).version) <= VERSION:
            return msgspec.json.decode(text, type=Record)
    except FileNotFoundError:
        return Record()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged: delete it, restart, and deploy again") from None
    raise InputError(f"{path} is of version {version}, and this release reads {VERSION}: upgrade Quickthorn")
