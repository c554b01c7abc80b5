# cython: boundscheck=True
"""Reads the lines of an access log. Each line says for itself which format it has."""

import re
from functools import lru_cache

import msgspec

from quickthorn.weblog.records import from_json
from quickthorn.weblog.request import Request, parse_time, split_request_line

FORMATS = "the common and combined formats of nginx and Apache, and JSON lines of nginx or Caddy"

# Servers escape the quotes in whatever a client sent, so no user name or path can pass for another field.
_QUOTED = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_COMMON = re.compile(
    rf"((?:[^\[]*+\[)+?)([^\[\]]{{19,40}}+)\]\s++{_QUOTED}\s++(\d{{3}})\s++(\d{{1,18}}|-)"
    rf"(?:\s++{_QUOTED}\s++{_QUOTED}(?:\s++{_QUOTED})?)?",
    re.ASCII,
)
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{2})|(.))")
_CONTROLS = {"b": "\b", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_JSON = msgspec.json.Decoder(dict)
_CACHED_CHARACTERS = 200


def parse_lines(text: str) -> tuple[list[Request], int]:
    """The requests, and how many lines that are not blank hold none."""
    requests = []
    skipped = 0
    for line in text.split("\n"):
        if line := line.strip(" \t\r\0\ufeff"):
            request = _from_json(line) if line.startswith("{") else _from_common(line)
            if request is not None and request.peer and request.time_s >= 0 and request.status >= 0:
                requests.append(request)
            else:
                skipped += 1
    return requests, skipped


def _from_common(line: str) -> Request | None:
    match = _COMMON.match(line)
    if match is None:
        return None
    head, time, request_line, status, size, referrer, agent, forwarded_for = match.groups("")
    if "\\" in request_line:
        request_line = _ESCAPE.sub(_percent_encoded, request_line)
    method, target = split_request_line(request_line)
    return Request(
        _peer(head[:_CACHED_CHARACTERS]),
        parse_time(time),
        method,
        target,
        float(status),
        0.0 if size == "-" else float(size),
        "" if referrer == "-" else referrer,
        "" if agent == "-" else agent,
        "" if forwarded_for == "-" else forwarded_for,
    )


@lru_cache(maxsize=1024)
def _peer(head: str) -> str:
    """The word before the dash that stands for the unused identity. A virtual host or a syslog stamp may come first."""
    words = head.split()
    if len(words) < 2:
        return ""
    return words[words.index("-", 1) - 1] if "-" in words[1:] else words[0]


def _percent_encoded(escape: re.Match[str]) -> str:
    return f"%{escape[1]}" if escape[1] else f"%{ord(_CONTROLS.get(escape[2], escape[2])) & 255:02X}"


def _from_json(line: str) -> Request | None:
    if "\\x" in line:  # nginx without escape=json, or bytes that were not UTF-8
        line = _ESCAPE.sub(lambda escape: f"%{escape[1]}" if escape[1] else escape[0], line)
    try:
        record = _JSON.decode(line)
    except (ValueError, RecursionError):
        return None
    return from_json(record)
