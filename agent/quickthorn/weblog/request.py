# cython: boundscheck=True
"""One request, and the parts of it that every format spells alike."""

import math
import re
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LOG_TIME = re.compile(r"\[?(\d\d?)/([A-Za-z]{3})/(\d{4})[: ]([\d:.]+) ?([^\]]*)\]?")
_ORIGIN = re.compile(r"[A-Za-z]+://[^/?]*")
_LATEST_S = 2**33


class Request(Struct, gc=False):
    """Text that the record lacks is empty, and a number NaN."""

    peer: str
    """Who connected to the server."""
    time_s: float
    method: str
    target: str
    """The path and the query, still percent-encoded."""
    status: float
    response_bytes: float
    referrer: str = ""
    agent: str = ""
    forwarded_for: str = ""
    language: str = ""
    country: str = ""
    body: str = ""


def split_request_line(line: str) -> tuple[str, str]:
    """The method and the target. What is not HTTP, such as a TLS greeting, has neither."""
    method, space, rest = line.partition(" ")
    return (method, plain_target(rest)) if space and len(method) <= 20 and method.isalpha() else ("", "")


def plain_target(target: str) -> str:
    """Without a version after it, or a scheme and host before it."""
    before, found, version = target.rpartition(" HTTP/")
    if found and len(version) <= 3:
        target = before
    if not target.startswith("/") and (origin := _ORIGIN.match(target)):
        return target[origin.end() :] or "/"
    return target


@lru_cache(maxsize=256)
def parse_time(text: str) -> float:
    """A log's own form, ISO 8601, or a count since 1970; NaN for any other. Without a zone it is local time."""
    try:
        if match := _LOG_TIME.fullmatch(text):
            day, month, year, clock, zone = match.groups()
            text = f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{day:0>2}T{clock}{zone}"
        return epoch_seconds(datetime.fromisoformat(text).timestamp() if "-" in text else float(text))
    except (ValueError, OverflowError, OSError):
        return math.nan


def epoch_seconds(count: float) -> float:
    """The count may be of seconds, milliseconds, microseconds or nanoseconds."""
    for per_s in (1, 1e3, 1e6, 1e9):
        if 0 <= count < _LATEST_S * per_s:
            return count / per_s
    return math.nan
