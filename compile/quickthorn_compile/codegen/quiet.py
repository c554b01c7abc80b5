"""Native libraries write notes and stack traces straight to the terminal, where a user expects one line."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

STDERR = 2


@contextmanager
def silenced() -> Iterator[None]:
    sys.stderr.flush()
    saved = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere, redirect_stdout(io.StringIO()):
            os.dup2(nowhere.fileno(), STDERR)
            yield
    finally:
        os.dup2(saved, STDERR)
        os.close(saved)
