"""Reads a log as it grows, through renaming and through copying and truncating."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from quickthorn.errors import InputError
from quickthorn.text import printable
from quickthorn.weblog.files import BLOCK_BYTES, GZIP_MAGIC, Lines, open_log

LINGER_S = 600
"""How long a renamed file is still read after its last line. A server writes there until it is told to reopen."""
MAX_RENAMED = 4
MARK_BYTES = 512


class Tail:
    """One open file, and how far it has been read."""

    def __init__(self, file: BufferedReader, offset: int = 0) -> None:
        self.file, self.offset, self.lines = file, offset, Lines()
        self.mark = self._before(file)
        self.active_at = time.monotonic()

    def read(self) -> bytes:
        block = os.pread(self.file.fileno(), BLOCK_BYTES, self.offset)
        if not block or not self.continues_in(self.file):
            return b""
        self.offset += len(block)
        self.mark = (self.mark + block[-MARK_BYTES:])[-MARK_BYTES:]
        self.active_at = time.monotonic()
        return block

    def continues_in(self, file: BufferedReader) -> bool:
        """Whether that file has what was last read in the same place. A size cannot tell, as a file may regrow."""
        return self._before(file) == self.mark

    def _before(self, file: BufferedReader) -> bytes:
        return os.pread(file.fileno(), min(self.offset, MARK_BYTES), max(self.offset - MARK_BYTES, 0))


class Follower:
    """It starts after the last whole line, so that a restart does not report old attacks again."""

    def __init__(self, path: Path) -> None:
        self.backlog = self.missing = False
        self._path = path
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise InputError(f"--follow needs a plain file, and {printable(str(path))} is none: read it without")
        file = open_log(path)
        if file.peek(2).startswith(GZIP_MAGIC):
            file.close()
            raise InputError(f"{printable(str(path))} is compressed, so it will not grow: leave out --follow")
        start = max(0, os.fstat(file.fileno()).st_size - BLOCK_BYTES)
        end = os.pread(file.fileno(), BLOCK_BYTES, start)
        self.earlier_lines = end[: end.rfind(b"\n") + 1]
        """The last of what the file held at the start."""
        self._current = Tail(file, start + len(self.earlier_lines))
        self._renamed: list[Tail] = []

    def read(self) -> Iterator[bytes]:
        """Whole lines: one block at most from each file, and from a newer file only once the older ones are drained."""
        yield from self._notice_rotation()
        for tail in (*self._renamed, self._current):
            block = tail.read()
            self.backlog = len(block) == BLOCK_BYTES
            if block:
                yield tail.lines.add(block)
            if self.backlog:
                return
        for tail in self._renamed[:]:
            if len(self._renamed) > MAX_RENAMED or time.monotonic() - tail.active_at > LINGER_S:
                self._renamed.remove(tail)
                tail.file.close()
                yield tail.lines.flush()

    def close(self) -> None:
        for tail in (*self._renamed, self._current):
            tail.file.close()

    def _notice_rotation(self) -> Iterator[bytes]:
        tail = self._current
        if not tail.continues_in(tail.file):
            self._current = Tail(tail.file)
            if copy := self._find_copy(tail):
                self._retire(tail, copy)
            else:
                yield tail.lines.flush()
        try:
            named = self._path.stat()
            self.missing = not stat.S_ISREG(named.st_mode)
            if not self.missing and not os.path.samestat(named, os.fstat(self._current.file.fileno())):
                self._switch(named)
        except OSError:
            self.missing = True

    def _switch(self, named: os.stat_result) -> None:
        """A file that was moved away and back carries on where it was. So does a longer copy, as rsync leaves."""
        known = next((t for t in self._renamed if os.path.samestat(named, os.fstat(t.file.fileno()))), None)
        old, new = self._current, known or Tail(self._path.open("rb"))
        if known:
            self._renamed.remove(known)
        elif old.mark and old.continues_in(new.file):
            old.file.close()
            old.file = new.file
            return
        self._current = new
        self._retire(old, old.file)

    def _retire(self, tail: Tail, file: BufferedReader) -> None:
        tail.file, tail.active_at = file, time.monotonic()
        self._renamed.append(tail)

    def _find_copy(self, tail: Tail) -> BufferedReader | None:
        """The copy that was made before the truncation has the lines that were not read in time."""
        with suppress(OSError):
            for path in self._path.parent.iterdir():
                if path != self._path and path.name.startswith(self._path.stem) and path.is_file():
                    with suppress(OSError), path.open("rb") as file:
                        if tail.continues_in(file):
                            return os.fdopen(os.dup(file.fileno()), "rb")
        return None
