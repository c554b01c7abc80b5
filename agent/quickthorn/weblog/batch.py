"""Requests as the engine takes them, and what is said of one that a model flags."""

import re
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from quickthorn.alert import Evidence
from quickthorn.batch import Finding, Input
from quickthorn.text import counted
from quickthorn.weblog.columns import Columns
from quickthorn.weblog.names import EVENTS
from quickthorn.weblog.proxies import Proxies, address_of

QUOTED_PATHS = 3
QUOTED_CHARACTERS = 60
_SEARCHED_CHARACTERS = 4096
DESCRIBE_EVERY_S = 10
LOOK_BACK_ROWS = 200
_SECRETS_FROM = re.compile(r"[?#;&]|%(25)*(3f|23|3b)", re.IGNORECASE)
_TOKEN = re.compile(r"(?=[\w:=+-]{0,64}(\d|[A-Z][a-z]{0,2}[A-Z]))[\w:=+-]{15,}|[A-Za-z]{24,}")
"""What may be a webhook's id, a share link or a key."""
_PHRASES = {
    "probes": "{} for different paths that failed",
    "injections": "{} with injected code",
    "rejected_posts": "{} with a form that was turned away",
    "logins": "{} to log in",
    "repeats": "{} the same as the one before",
}
_TELLING = sum(1 << EVENTS.index(event) for event in _PHRASES if event != "repeats")


def quoted_path(target: str) -> str:
    """Short, without the query or what looks like a key, and with no character that is markup anywhere."""
    path = _SECRETS_FROM.split(target, maxsplit=1)[0]
    if not path.startswith("/"):
        return "(no path)"
    inert = quote(_TOKEN.sub("...", path[:_SEARCHED_CHARACTERS])[: QUOTED_CHARACTERS + 1], safe="/%", errors="replace")
    return inert if len(inert) <= QUOTED_CHARACTERS else f"{inert[:QUOTED_CHARACTERS]}..."


class RequestBatch:
    input: Input = "request"

    def __init__(self, columns: Columns, times_s: NDArray[np.float64], proxies: Proxies) -> None:
        self.columns, self.times_s, self._proxies = columns, times_s, proxies

    def rows(self, features: tuple[str, ...]) -> NDArray[np.float32]:
        return self.columns.rows(features)

    def representatives(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Of these rows, each client's first in every few seconds. The others would say the same."""
        periods = (self.times_s[rows] // DESCRIBE_EVERY_S).tolist()
        first: dict[tuple[str, float], int] = {}
        for row, period in zip(rows.tolist(), periods, strict=True):
            first.setdefault((self.columns.clients[row], period), row)
        return np.array(list(first.values()), np.intp)

    def finding(self, row: int, kind: str) -> Finding:
        request, client = self.columns.requests[row], self.columns.clients[row]
        span_s = 60 if self._number("requests_60s", row) >= 10 else 600
        counts = {event: round(self._number(f"{event}_{span_s}s", row)) for event in ("requests", *_PHRASES)}
        paths, lasted_s = self._paths(row), min(self._number("session_s", row), span_s)
        address = address_of(client)
        evidence: Evidence = {
            **counts,
            "window_s": span_s,
            "error_share": round(self._number(f"error_share_{span_s}s", row), 2),
            "status": int(request.status),
            "paths": " ".join(paths),
        }
        return Finding(
            started_s=float(self.times_s[row]) - lasted_s,
            src_ip=address,
            dest_ip=None,
            proto="TCP",
            client=client,
            # To block a forwarded address stops nothing, and to block a proxy stops everyone behind it.
            source_verified=self._proxies.is_direct(request.peer, request.forwarded_for),
            summary=f"{address or quote(client, safe=':')} {_deeds(counts, lasted_s)}, such as {paths[0]}",
            evidence=evidence,
        )

    def _number(self, name: str, row: int) -> float:
        return float(self.columns.numbers(name)[row])

    def _paths(self, row: int) -> list[str]:
        """The client's latest telling requests, or else this one."""
        columns, first = self.columns, max(0, row - LOOK_BACK_ROWS)
        telling = (np.flatnonzero(columns.events[first : row + 1] & _TELLING)[::-1] + first).tolist()
        its_own = [each for each in telling if columns.clients[each] == columns.clients[row]][:QUOTED_PATHS]
        return list(dict.fromkeys(quoted_path(columns.requests[each].target) for each in its_own or [row]))


def _deeds(counts: dict[str, int], lasted_s: float) -> str:
    total = counts["requests"]
    most = sorted(_PHRASES, key=lambda event: (event == "repeats", -counts[event]))
    parts = [_PHRASES[event].format(f"{counts[event]:,}") for event in most if counts[event] > total / 20][:2]
    volume = f"made {counted(total, 'web request')} in about {max(lasted_s, 1):.0f} s"
    return f"{volume}: {' and '.join(parts)}" if parts else volume
