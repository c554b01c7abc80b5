"""Whole lines in, batches out. It does no I/O, so a replay, a live run and the trainer all read a log alike."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.site import Network
from quickthorn.weblog.batch import RequestBatch
from quickthorn.weblog.clients import Clients
from quickthorn.weblog.columns import Columns
from quickthorn.weblog.formats import FORMATS, requests_in
from quickthorn.weblog.proxies import Proxies
from quickthorn.weblog.request import Request

LATE_S = 3600
"""A line from further back than this follows a clock that was set, or starts an older log."""
MAX_LINES_BEFORE_A_REQUEST = 100_000


def not_a_log(name: str) -> str:
    return f"no line of {name} is a request with a client, a time and a status: Quickthorn reads {FORMATS}"


class LogReader:
    def __init__(self, trusted_proxies: Sequence[Network] | None = None) -> None:
        self.requests = self.skipped = 0
        self.table = Clients()
        self._proxies = Proxies(trusted_proxies)
        self._clock_s = 0.0

    def columns(self, requests: list[Request]) -> Columns:
        client = self._proxies.client
        return Columns(requests, [client(request.peer, request.forwarded_for) for request in requests], self.table)

    def batches(self, blocks: Iterable[bytes]) -> Iterator[RequestBatch]:
        for lines in blocks:
            requests, skipped = requests_in(lines)
            self.requests += len(requests)
            self.skipped += skipped
            if requests:
                yield RequestBatch(self.columns(requests), self._decided_s(requests), self._proxies)

    def whole_file(self, blocks: Iterable[bytes], name: str) -> Iterator[RequestBatch]:
        """Like `batches`, but it refuses a file that has lines and no request."""
        requests, skipped = self.requests, self.skipped
        for lines in blocks:
            yield from self.batches([lines])
            if self.requests == requests and self.skipped - skipped > MAX_LINES_BEFORE_A_REQUEST:
                break
        if self.requests == requests and self.skipped > skipped:
            raise InputError(not_a_log(name))

    def _decided_s(self, requests: list[Request]) -> NDArray[np.float64]:
        """A late line is decided at the latest time that the log has shown."""
        times_s = np.array([self._clock_s, *(request.time_s for request in requests)])
        decided_s = np.maximum.accumulate(times_s)
        if (decided_s - times_s).max() > LATE_S:
            clock_s = self._clock_s
            for row, time_s in enumerate(times_s.tolist()):
                decided_s[row] = clock_s = clock_s if clock_s - LATE_S <= time_s < clock_s else time_s
        self._clock_s = float(decided_s[-1])
        return decided_s[1:]
