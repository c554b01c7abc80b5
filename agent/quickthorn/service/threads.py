"""Small tools for work that crosses threads."""

import logging
import os
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from quickthorn.errors import QuickthornError
from quickthorn.text import printable

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

REPEAT_S = 3600.0

_last_errors: dict[str, tuple[str, float]] = {}


def guarded(callback: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T | None:
    """Call something that must not take its caller down. An error is logged, and the same one hourly at most."""
    try:
        return callback(*arguments, **keywords)
    except Exception as error:
        name = getattr(callback, "__qualname__", "a callback")
        problem = str(error) if isinstance(error, QuickthornError | OSError) else f"{name} failed: {error!r}"
        last_problem, logged_at = _last_errors.get(name, (None, 0.0))
        if problem != last_problem or time.monotonic() - logged_at >= REPEAT_S:
            log.error("%s", printable(problem))
            _last_errors[name] = (problem, time.monotonic())
        return None


class Bell:
    """Wakes a thread that waits in poll or select. It is safe to ring from any thread or signal handler."""

    def __init__(self) -> None:
        self._fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, self._fd).atexit = False

    def fileno(self) -> int:
        return self._fd

    def ring(self) -> None:
        os.eventfd_write(self._fd, 1)

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._fd)
