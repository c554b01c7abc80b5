# cython: boundscheck=True
"""Requests from named fields: a JSON line of nginx or Caddy, or a row of a table."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import cython

from quickthorn.weblog.request import Request, epoch_seconds, parse_time, plain_target, split_request_line

MAX_KEYS = 200


class Layout(NamedTuple):
    """Under which key a record has each part, or None."""

    peer: str | None
    time: str | None
    line: str | None
    method: str | None
    target: str | None
    query: str | None
    status: str | None
    size: str | None
    referrer: str | None
    agent: str | None
    forwarded_for: str | None
    language: str | None
    country: str | None
    body: str | None


_SPELLINGS = {
    "peer": "remoteaddr remoteip remoteaddress remotehost clientip clientaddr client srcip sourceip ipaddress ip",
    "time": "msec timeiso8601 timelocal timestamp time ts datetime date",
    "line": "request requestline",
    "method": "requestmethod method httpmethod verb",
    "target": "requesturi url requesturl uri path requestpath",
    "query": "args querystring query",
    "status": "status statuscode responsestatus response",
    "size": "bodybytessent bytessent size bytes responsebytes responsesize",
    "referrer": "httpreferer httpreferrer referer referrer",
    "agent": "httpuseragent useragent agent ua",
    "forwarded_for": "httpxforwardedfor xforwardedfor forwardedfor xff",
    "language": "httpacceptlanguage acceptlanguage language",
    "country": "geoipcountrycode geoip2datacountrycode httpcfipcountry cfipcountry countrycode country",
    "body": "requestbody body content postdata",
}
"""In lower case without punctuation, the best first."""


@lru_cache(maxsize=64)
def layout_of(keys: tuple[str, ...]) -> Layout:
    plain = {re.sub(r"[\W_]", "", key.lower()): key for key in keys}
    return Layout(
        **{part: next((plain[s] for s in words.split() if s in plain), None) for part, words in _SPELLINGS.items()}
    )


def from_json(record: dict[str, Any]) -> Request | None:
    if isinstance(request := record.get("request"), dict):
        return _from_caddy(record, request)
    if len(record) > MAX_KEYS:
        return None
    layout = layout_of(tuple(record))
    return from_record(record, layout) if layout.line or layout.target else None


def from_record(record: Mapping[Any, Any], layout: Layout) -> Request:
    get = record.get
    method, target = split_request_line(line := _text(get(layout.line)))
    if not target:
        method, target = _text(get(layout.method)), plain_target(_text(get(layout.target)) or line)
        if "?" not in target and (query := _text(get(layout.query))):
            target = f"{target}?{query.removeprefix('?')}"
    return Request(
        _text(get(layout.peer)),
        _time(get(layout.time)),
        method,
        target,
        _number(get(layout.status)),
        _number(get(layout.size)),
        _text(get(layout.referrer)),
        _text(get(layout.agent)),
        _text(get(layout.forwarded_for)),
        _text(get(layout.language)),
        _text(get(layout.country)),
    )


def _from_caddy(record: dict[str, Any], request: dict[str, Any]) -> Request | None:
    """Its `client_ip` is passed over: that is whom Caddy believes, and our own config says whom we do."""
    headers = request.get("headers", {})
    if not isinstance(headers, dict):
        return None
    return Request(
        _text(request.get("remote_ip") or request.get("remote_addr")),
        _time(record.get("ts")),
        _text(request.get("method")),
        plain_target(_text(request.get("uri"))),
        _number(record.get("status")),
        _number(record.get("size")),
        _header(headers.get("Referer")),
        _header(headers.get("User-Agent")),
        _header(headers.get("X-Forwarded-For")),
        _header(headers.get("Accept-Language")),
        _header(headers.get("Cf-Ipcountry")),
    )


@cython.cfunc
def _header(values: object) -> str:
    return ",".join([_text(value) for value in values]) if isinstance(values, list) else ""


@cython.cfunc
def _text(value: object) -> str:
    return value if isinstance(value, str) and value != "-" else ""


@cython.cfunc
def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if 0 <= number < 1e19 else math.nan


@cython.cfunc
def _time(value: object) -> float:
    if isinstance(value, str):
        return parse_time(value) if len(value) < 50 else math.nan
    return epoch_seconds(_number(value))
