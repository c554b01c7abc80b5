# cython: boundscheck=True, initializedcheck=False
"""What each client has done lately, in a table of fixed size."""

import re
from zlib import crc32

import cython
import numpy as np
from cython.cimports.libc.math import exp
from cython.cimports.quickthorn.meter.records import FloatMatrix, mix
from numpy.typing import NDArray

from quickthorn.meter.memory import zeroed
from quickthorn.weblog import names
from quickthorn.weblog.characters import injected_part
from quickthorn.weblog.request import Request

CAPACITY = 4096
SESSION_GAP_S = cython.declare(cython.double, 1800)
MARKS = cython.declare(cython.uint, 128)
"""How many hashes of what it has asked for are kept for a client. A new one overwrites the one in its place."""

SPANS = cython.declare(cython.int, len(names.SPANS_S))
REQUESTS = cython.declare(cython.int, names.EVENTS.index("requests"))
PATHS = cython.declare(cython.int, names.EVENTS.index("paths"))
ERRORS = cython.declare(cython.int, names.EVENTS.index("errors"))
PROBES = cython.declare(cython.int, names.EVENTS.index("probes"))
INJECTIONS = cython.declare(cython.int, names.EVENTS.index("injections"))
REJECTED_POSTS = cython.declare(cython.int, names.EVENTS.index("rejected_posts"))
LOGINS = cython.declare(cython.int, names.EVENTS.index("logins"))
REPEATS = cython.declare(cython.int, names.EVENTS.index("repeats"))
EVENTS = cython.declare(cython.int, len(names.EVENTS))
SESSION_S = cython.declare(cython.int, names.HISTORY.index("session_s"))
SESSION_REQUESTS = cython.declare(cython.int, names.HISTORY.index("session_requests"))

_IMAGES = ("png", "jpg", "jpeg", "gif", "webp", "avif", "heic", "svg", "ico")
_PAGE_PARTS = frozenset(
    (*_IMAGES, "css", "js", "mjs", "map", "woff", "woff2", "otf", "ttf", "eot", "mp3", "mp4", "m4s", "ts", "webm")
)
_POLL = re.compile(r"poll/?$", re.I)
_WEBDAV = frozenset({"PROPFIND", "PROPPATCH", "MKCOL", "REPORT", "LOCK", "UNLOCK"})
"""A file manager asks with these for names that are not there, as a matter of course."""
_LOGIN = re.compile(r"(?<![a-z])(log[io]n|sign[_-]?in)|(auth|authenticate|sessions?|token|xmlrpc)(\.\w+|/)?$", re.I)
_FAILED = frozenset({400, 403, 404, 405, 406, 414, 444, 500, 501})
"""The request's own fault. 401, 408, 429, 499 and 502 to 504 befall anyone whose token ends or server is ill."""


@cython.final
@cython.cclass
class Client:
    slot: cython.int
    first_s: cython.double
    last_s: cython.double
    last_target: cython.uint
    last_denied: cython.uint


@cython.final
@cython.cclass
class Clients:
    """When it is full, the quarter that has been silent for longest is forgotten."""

    evicted = cython.declare(cython.longlong, visibility="readonly")
    _by_name: dict[str, Client]
    _free: list[int]
    _history: FloatMatrix
    _marks: FloatMatrix
    _spans_s: FloatMatrix

    def __init__(self, capacity: int = CAPACITY) -> None:
        self.evicted = 0
        self._by_name = {}
        self._free = list(reversed(range(capacity)))
        self._history = zeroed(capacity * len(names.HISTORY), np.float32).reshape(capacity, -1)
        self._marks = zeroed(capacity * MARKS, np.float32).reshape(capacity, -1)
        self._spans_s = np.array([names.SPANS_S], np.float32)

    def follow(
        self, clients: list[str], requests: list[Request], outlines: FloatMatrix
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """For each request, the columns of names.HISTORY with it counted, and a bit for each event that it is.

        A request without a client or a time has no history: its columns are NaN.
        """
        result = np.full((len(requests), len(names.HISTORY)), np.nan, np.float32)
        all_events = bytearray(len(requests))
        rows: FloatMatrix = result
        row: cython.Py_ssize_t
        column: cython.int
        for row in range(len(requests)):
            request = requests[row]
            time_s: cython.double = request.time_s
            if clients[row] and time_s >= 0:
                client: Client = self._find(clients[row], time_s)
                route: cython.uint = cython.cast(cython.uint, outlines[row, 0])
                events: cython.int = self._events(client, request, route, outlines[row, 1] > 0)
                self._count(client, events, time_s)
                all_events[row] = events
                for column in range(rows.shape[1]):
                    rows[row, column] = self._history[client.slot, column]
        return result, np.frombuffer(all_events, np.uint8)

    @cython.cfunc
    def _find(self, name: str, time_s: cython.double) -> Client:
        client: Client = self._by_name.get(name)  # type: ignore[assignment]
        if client is None:
            if not self._free:
                self._evict()
            client = self._by_name[name] = Client()
            client.slot = self._free.pop()
        elif abs(time_s - client.last_s) <= SESSION_GAP_S:
            return client
        client.first_s = client.last_s = time_s
        client.last_target = client.last_denied = 0
        self._history[client.slot, :] = 0
        self._marks[client.slot, :] = 0
        return client

    @cython.cfunc
    def _evict(self) -> cython.int:
        client: Client
        ages = [
            (client.last_s, self._history[client.slot, SESSION_REQUESTS], name)
            for name, client in self._by_name.items()
        ]
        for _, _, name in sorted(ages)[: len(ages) // 4 + 1]:
            client = self._by_name.pop(name)
            self._free.append(client.slot)
            self.evicted += 1
        return 0

    @cython.cfunc
    def _is_new(self, client: Client, event: cython.int, digest: cython.uint) -> cython.bint:
        mixed: cython.ulonglong = mix(event + 1, digest)
        mark: cython.float = (mixed >> 41) + 1
        if self._marks[client.slot, mixed % MARKS] == mark:
            return False
        self._marks[client.slot, mixed % MARKS] = mark
        return True

    @cython.cfunc
    def _forgive(self, client: Client, route: cython.uint) -> cython.int:
        """To ask whether a file is there, and then to upload it, is no probe."""
        span: cython.int
        if not self._is_new(client, PROBES, route):
            for span in range(PROBES * SPANS, (PROBES + 1) * SPANS):
                self._history[client.slot, span] = max(self._history[client.slot, span] - 1, 0)
        return 0

    @cython.cfunc
    def _events(self, client: Client, request: Request, route: cython.uint, injects: cython.bint) -> cython.int:
        status: cython.double = request.status
        posts: cython.bint = request.method == "POST"
        target: cython.uint = _checksum(request.target)
        events: cython.int = 1 << REQUESTS | self._is_new(client, PATHS, route) << PATHS
        events |= (target == client.last_target) << REPEATS
        client.last_target = target
        tried: cython.uint = _checksum(injected_part(request.target)) if injects else route
        if injects:
            events |= self._is_new(client, INJECTIONS, tried) << INJECTIONS
        if status >= 400 and status in _FAILED and (injects or not _may_well_fail(request)):
            events |= 1 << ERRORS | self._is_new(client, PROBES, tried) << PROBES
        elif status == 201 and request.method == "PUT":
            self._forgive(client, route)
        if posts and status < 500 and _is_login(request):
            return events | 1 << LOGINS
        if status == 401 and (_is_login(request) or not _is_for_programs(request)):
            events |= (target == client.last_denied) << LOGINS
            client.last_denied = target
        elif target == client.last_denied:  # it answered the challenge
            client.last_denied = 0
        if posts and (301 <= status <= 303 or events & 1 << ERRORS):
            events |= 1 << REJECTED_POSTS
        return events

    @cython.cfunc
    def _count(self, client: Client, events: cython.int, time_s: cython.double) -> cython.int:
        """Apache logs a request when it ends, under the time it began. So a line may be late, and then weighs less."""
        passed_s: cython.double = time_s - client.last_s
        span: cython.int
        event: cython.int
        for span in range(SPANS):
            fading: cython.double = exp(-abs(passed_s) / self._spans_s[0, span]) if passed_s else 1
            kept: cython.double = fading if passed_s > 0 else 1
            weight: cython.double = fading if passed_s < 0 else 1
            for event in range(EVENTS):
                count: cython.double = self._history[client.slot, event * SPANS + span] * kept
                count += weight * (events >> event & 1)
                self._history[client.slot, event * SPANS + span] = count if count > 1e-3 else 0
        client.first_s, client.last_s = min(client.first_s, time_s), max(client.last_s, time_s)
        self._history[client.slot, SESSION_S] = client.last_s - client.first_s
        self._history[client.slot, SESSION_REQUESTS] += 1
        return 0


@cython.cfunc
def _path(request: Request) -> str:
    return request.target.partition("?")[0]


@cython.cfunc
def _checksum(text: str) -> int:
    return crc32(text.encode("utf-8", "replace"))


@cython.cfunc
def _is_page_part(request: Request) -> bool:
    return _path(request).rpartition(".")[2].lower() in _PAGE_PARTS


@cython.cfunc
def _may_well_fail(request: Request) -> bool:
    """A page's broken images are the page's fault."""
    return request.method in _WEBDAV or _is_page_part(request)


@cython.cfunc
def _is_login(request: Request) -> bool:
    return bool(_LOGIN.search(_path(request))) and not _POLL.search(_path(request))


@cython.cfunc
def _is_for_programs(request: Request) -> bool:
    """A dashboard whose token has run out goes on asking for these, and guesses nothing."""
    return "/api/" in _path(request) or _is_page_part(request)
