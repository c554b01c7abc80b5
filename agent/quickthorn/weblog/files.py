"""A log file, plain or gzipped, as blocks of whole lines."""

import gzip
import logging
import os
import sys
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from quickthorn.errors import InputError
from quickthorn.text import printable

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 17
MAX_LINE_BYTES = 1 << 17
GZIP_MAGIC = b"\x1f\x8b"
_UNREADABLE_LINE = b"?\n"


def open_log(path: Path) -> BufferedReader:
    """`-` is standard input."""
    try:
        return os.fdopen(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {printable(str(path))}: {error.strerror}") from None


class Lines:
    """Holds back the end of a block until its line is whole. A line that is too long comes out as one unreadable."""

    def __init__(self) -> None:
        self._rest = b""
        self._too_long = False

    def add(self, block: bytes) -> bytes:
        block = block.replace(b"\r", b"\n")
        # A writer that does not append leaves a hole of zeros in a file that was truncated.
        lines, newline, self._rest = (self._rest + block).lstrip(b"\0").rpartition(b"\n")
        if newline and self._too_long:
            lines, self._too_long = _UNREADABLE_LINE + lines.partition(b"\n")[2], False
        if len(self._rest) > MAX_LINE_BYTES:
            self._rest, self._too_long = b"", True
        return lines

    def flush(self) -> bytes:
        return self.add(b"\n")


def read_blocks(file: BufferedReader, name: str) -> Iterator[bytes]:
    """An archive that is cut off or damaged gives the lines before that point, and a warning."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    lines, started = Lines(), False
    try:
        while block := stream.read1(BLOCK_BYTES):
            started = True
            yield lines.add(block)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        if not started:
            raise InputError(f"{name} is cut off or damaged before its first line: copy it again") from None
        log.warning("%s is cut off or damaged; the lines before that were read", name)
    yield lines.flush()
