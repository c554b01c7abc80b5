# cython: boundscheck=True, initializedcheck=False
"""Reads the lines of an access log. Each line says for itself which format it has."""

import re

import cython
import msgspec
from cython.cimports.libc.string import memchr, memcmp
from cython.cimports.quickthorn.meter.records import ByteView

from quickthorn.weblog.records import from_json
from quickthorn.weblog.request import Request, parse_time, split_request_line

FORMATS = "the common and combined formats of nginx and Apache, and JSON lines of nginx or Caddy"

# In a time such as 04/May/2026:12:15:00 +0200
USUAL_TIME_BYTES = cython.declare(cython.int, 26)
MINUTES_AT = cython.declare(cython.int, 15)
ZONE_AT = cython.declare(cython.int, 20)
MAX_TIME_BYTES = cython.declare(cython.int, 40)
MAX_DIGITS = cython.declare(cython.int, 18)

_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{2})|(.))")
_CONTROLS = {"b": "\b", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_JSON = msgspec.json.Decoder(dict)


def requests_in(lines: bytes) -> tuple[list[Request], int]:
    """The requests, and how many lines that are not blank hold none."""
    requests = []
    skipped = 0
    scanner: Scanner = Scanner(lines)
    while scanner.next_line():
        request = scanner.request()
        if request is not None and request.peer and request.time_s >= 0 and request.status >= 0:
            requests.append(request)
        else:
            skipped += 1
    return requests, skipped


@cython.final
@cython.cclass
class Scanner:
    """Walks from `at` to the `end` of one line at a time."""

    lines: bytes
    data: ByteView
    at: cython.Py_ssize_t
    end: cython.Py_ssize_t
    hour_at: cython.Py_ssize_t
    hour_s: cython.double

    def __init__(self, lines: bytes) -> None:
        self.lines = self.data = lines
        self.end = 0
        self.hour_at = -1

    @cython.cfunc
    def next_line(self) -> cython.bint:
        """Pass over blank lines, the zeros of a hole in the file, and a byte order mark."""
        self.at, self.end = self.end, len(self.lines)
        while self.at < self.end and (self.data[self.at] <= ord(" ") or self.data[self.at] in (0xEF, 0xBB, 0xBF)):
            self.at += 1
        self.end = self.find(ord("\n"), self.at)
        return self.at < self.end

    @cython.cfunc
    def request(self) -> Request | None:
        if self.data[self.at] == ord("{"):
            return _from_json(self.text(self.at, self.end))
        # Servers escape the quotes in whatever a client sent, so no user name can pass for the end of the time.
        quote: cython.Py_ssize_t = self.find(ord('"'), self.at + 2)
        while quote < self.end and not (self.data[quote - 2] == ord("]") and self.data[quote - 1] <= ord(" ")):
            quote = self.find(ord('"'), quote + 1)
        bracket: cython.Py_ssize_t
        if quote < self.end:
            for bracket in range(quote - 3, max(self.at, quote - 4 - MAX_TIME_BYTES), -1):
                if self.data[bracket] == ord("["):
                    return self.common(self.peer(bracket), self.time_s(bracket + 1, quote - 2), quote)
        return None

    @cython.cfunc
    def common(self, peer: str, time_s: cython.double, quote: cython.Py_ssize_t) -> Request | None:
        self.at = quote
        line: str = self.quoted()
        method, target = split_request_line(_ESCAPE.sub(_percent_encoded, line) if "\\" in line else line)
        status: cython.double = self.number()
        size: cython.double = self.number()
        if size < 0 or status > 999:
            return None
        return Request(peer, time_s, method, target, status, size, self.quoted(), self.quoted(), self.quoted())

    @cython.cfunc
    def peer(self, bracket: cython.Py_ssize_t) -> str:
        """The word before the dash of the unused identity, or else the first. A host or a syslog stamp may lead."""
        start: cython.Py_ssize_t = self.at
        at: cython.Py_ssize_t
        for at in range(self.at, bracket - 2):
            if self.data[at] <= ord(" "):
                if self.data[at + 1] == ord("-") and self.data[at + 2] <= ord(" "):
                    return self.text(start, at)
                start = at + 1
        return self.text(self.at, min(self.find(ord(" "), self.at), bracket))

    @cython.cfunc
    def time_s(self, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.double:
        """The date and the hour are worked out only when they differ from the last line's."""
        within_hour_s: cython.int = self.within_hour_s(start) if end - start == USUAL_TIME_BYTES else -1
        if within_hour_s < 0:
            return parse_time(self.text(start, end))
        if not (
            self.hour_at >= 0
            and self.same(start, self.hour_at, MINUTES_AT)
            and self.same(start + ZONE_AT, self.hour_at + ZONE_AT, USUAL_TIME_BYTES - ZONE_AT)
        ):
            self.hour_at, self.hour_s = start, parse_time(self.text(start, end)) - within_hour_s
        return self.hour_s + within_hour_s

    @cython.cfunc
    def within_hour_s(self, time_at: cython.Py_ssize_t) -> cython.int:
        """-1 unless the minutes and seconds stand in their usual place."""
        total_s: cython.int = 0
        part: cython.int
        for part in range(2):
            at: cython.Py_ssize_t = time_at + MINUTES_AT + 3 * part
            tens: cython.int = self.data[at] - ord("0")
            ones: cython.int = self.data[at + 1] - ord("0")
            if self.data[at - 1] != ord(":") or not (0 <= tens < 6 and 0 <= ones < 10):
                return -1
            total_s = 60 * total_s + 10 * tens + ones
        return total_s

    @cython.cfunc
    def quoted(self) -> str:
        """The next field, if it is in quotes. A dash stands for nothing."""
        if self.next_letter() != ord('"'):
            return ""
        start: cython.Py_ssize_t = self.at + 1
        end: cython.Py_ssize_t = self.find(ord('"'), start)
        while end < self.end and self.is_escaped(end):
            end = self.find(ord('"'), end + 1)
        self.at = end + 1
        return "" if end == start + 1 and self.data[start] == ord("-") else self.text(start, end)

    @cython.cfunc
    def is_escaped(self, at: cython.Py_ssize_t) -> cython.bint:
        backslashes: cython.Py_ssize_t = 0
        while self.data[at - 1 - backslashes] == ord("\\"):
            backslashes += 1
        return backslashes % 2 == 1

    @cython.cfunc
    def number(self) -> cython.double:
        """The next field: 0 for a dash, and -1 if it is no number."""
        if self.next_letter() == ord("-"):
            self.at += 1
            return 0
        start: cython.Py_ssize_t = self.at
        value: cython.double = 0
        while self.at < self.end and ord("0") <= self.data[self.at] <= ord("9"):
            value = 10 * value + self.data[self.at] - ord("0")
            self.at += 1
        return value if 0 < self.at - start <= MAX_DIGITS else -1

    @cython.cfunc
    def next_letter(self) -> cython.int:
        while self.at < self.end and self.data[self.at] <= ord(" "):
            self.at += 1
        return self.data[self.at] if self.at < self.end else 0

    @cython.cfunc
    def find(self, letter: cython.int, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Where it next is, or else the end of the line."""
        if start >= self.end:
            return self.end
        first: cython.size_t = cython.cast(cython.size_t, cython.address(self.data[start]))
        found = cython.cast(cython.size_t, memchr(cython.address(self.data[start]), letter, self.end - start))
        return start + found - first if found else self.end

    @cython.cfunc
    def same(self, one: cython.Py_ssize_t, other: cython.Py_ssize_t, length: cython.int) -> cython.bint:
        return not memcmp(cython.address(self.data[one]), cython.address(self.data[other]), length)

    @cython.cfunc
    def text(self, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> str:
        return self.lines[start:end].decode("utf-8", "backslashreplace")


def _percent_encoded(escape: re.Match[str]) -> str:
    return f"%{escape[1]}" if escape[1] else f"%{ord(_CONTROLS.get(escape[2], escape[2])) & 255:02X}"


def _from_json(line: str) -> Request | None:
    if "\\x" in line:  # nginx without escape=json, or bytes that were not UTF-8
        line = _ESCAPE.sub(lambda escape: f"%{escape[1]}" if escape[1] else escape[0], line)
    try:
        record = _JSON.decode(line.rstrip(",\r"))
    except (ValueError, RecursionError):
        return None
    return from_json(record)
