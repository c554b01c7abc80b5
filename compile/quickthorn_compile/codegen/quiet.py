"""Native libraries write notes and stack traces straight to the terminal, where a user expects one line."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

STDERR = 2
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def silenced() -> Iterator[None]:
    with _ONE_AT_A_TIME, Path(os.devnull).open("wb") as nowhere, redirect_stdout(io.StringIO()):
        sys.stderr.flush()
        saved = os.dup(STDERR)
        os.dup2(nowhere.fileno(), STDERR)
        try:
            yield
        finally:
            os.dup2(saved, STDERR)
            os.close(saved)
