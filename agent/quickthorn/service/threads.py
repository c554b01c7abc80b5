"""Small tools for work that crosses threads."""

import logging
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from quickthorn.errors import QuickthornError
from quickthorn.text import printable

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_last_errors: dict[str, str] = {}


def guarded(callback: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T | None:
    """Call something that must not take its caller down. An error is logged, but not again while it repeats."""
    try:
        return callback(*arguments, **keywords)
    except Exception as error:
        name = getattr(callback, "__qualname__", "a callback")
        problem = str(error) if isinstance(error, QuickthornError | OSError) else f"{name} failed: {error!r}"
        if _last_errors.get(name) != problem:
            log.error("%s", printable(problem))
        _last_errors[name] = problem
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
