"""Learns from a site's unlabelled log which routes it has, and how far its own clients go."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.text import counted, printable
from quickthorn.weblog.columns import Columns
from quickthorn.weblog.proxies import address_of
from quickthorn_compile.codegen import ModelSource, read_sources
from quickthorn_compile.labels import labelled_files
from quickthorn_compile.weblog.habits import SIGNS, site_model
from quickthorn_compile.weblog.logs import log_batches, trusted_proxies

log = logging.getLogger(__name__)

MARGIN = 1.5
"""A limit lies this far above the most that a normal client did."""
SUSPECT = 1.5
"""A client that went this far past a floor is taken for an attacker. Any log of a public site has some."""
MAX_ROUTES = 5000
FEW_REQUESTS = 500
_LISTED_SUSPECTS = 5
_FLOORS = np.array([sign.floor for sign in SIGNS])


def calibrate_requests(paths: Sequence[Path], base: str | None, trust: bool, config: Path | None) -> list[ModelSource]:
    """A base that is named gives its models of other inputs, so that one bundle serves packets and the log."""
    others = [source for source in read_sources(base) if source.input != "request"] if base else []
    files, proxies = [file.path for file in labelled_files(paths) if not file.attacks], trusted_proxies(config)

    def read() -> Iterator[Columns]:
        return (batch.columns for path in files for batch in log_batches(path, proxies))

    _tell_of_proxy(read())
    suspects = {} if trust else _suspects(read())
    _tell_of(suspects)
    peaks, routes, requests = np.zeros(len(SIGNS)), Counter[float](), 0
    for columns in read():
        normal = np.array([client not in suspects for client in columns.clients])
        peaks = np.maximum(peaks, _counts(columns)[normal].max(axis=0, initial=0))
        routes.update(columns.numbers("route")[normal & (columns.numbers("status") < 400)].tolist())
        if len(routes) > 20 * MAX_ROUTES:
            routes = Counter(dict(routes.most_common(10 * MAX_ROUTES)))
        requests += int(normal.sum())
    if not requests:
        hint = "give a log with normal use, or add --trust" if suspects else "give a log with requests and no attack"
        raise InputError(f"there is no normal request to learn from: {hint}")
    limits = np.maximum(_FLOORS, np.ceil(MARGIN * peaks)).tolist()
    known = [route for route, _ in routes.most_common(MAX_ROUTES)]
    _tell_what_was_learned(requests, len(known), limits)
    named = {sign.feature: limit for sign, limit in zip(SIGNS, limits, strict=True)}
    return [*others, site_model(limits, known, {"requests": requests, "clients_left_out": len(suspects), **named})]


def _counts(columns: Columns) -> NDArray[np.float32]:
    return np.column_stack([sign.counts(columns) for sign in SIGNS])


def _suspects(blocks: Iterator[Columns]) -> dict[str, str]:
    """Each with the kind of attack that it first looked like."""
    suspects: dict[str, str] = {}
    for columns in blocks:
        beyond = _counts(columns) >= SUSPECT * _FLOORS
        rows = np.flatnonzero(beyond.any(axis=1))
        for row, sign in zip(rows.tolist(), beyond[rows].argmax(axis=1).tolist(), strict=True):
            suspects.setdefault(columns.clients[row], SIGNS[sign].kind)
    return suspects


def _tell_of(suspects: dict[str, str]) -> None:
    if suspects:
        shown = ", ".join(f"{client} ({kind})" for client, kind in list(suspects.items())[:_LISTED_SUSPECTS])
        more = f" and {len(suspects) - _LISTED_SUSPECTS:,} more" * (len(suspects) > _LISTED_SUSPECTS)
        log.warning(
            "Left out as likely attackers, and will raise alerts: %s%s. If all are harmless, add --trust; "
            "if some are, put those in the config's ignore list",
            printable(shown),
            more,
        )


def _tell_of_proxy(blocks: Iterator[Columns]) -> None:
    """Name an address that most requests were forwarded by, if it is not listed as a proxy."""
    forwarders, requests = Counter[str](), 0
    for columns in blocks:
        requests += len(columns.requests)
        for request, client in zip(columns.requests, columns.clients, strict=True):
            if request.forwarded_for and client == request.peer and address_of(request.forwarded_for.split(",")[-1]):
                forwarders[client] += 1
    if forwarders.total() > requests / 2:
        log.warning(
            "Most requests came through a proxy, such as %s, whose visitors all count as one client: "
            "list it under access_log.trusted_proxies, and give that config with -c",
            printable(forwarders.most_common(1)[0][0]),
        )


def _tell_what_was_learned(requests: int, routes: int, limits: Sequence[float]) -> None:
    raised = [f"{sign.feature} to {limit:g}" for sign, limit in zip(SIGNS, limits, strict=True) if limit > sign.floor]
    outcome = f"raised the limit of {', '.join(raised)}" if raised else "no limit had to be raised"
    log.info("Learned %s from %s; %s", counted(routes, "route"), counted(requests, "request"), outcome)
    if requests < FEW_REQUESTS:
        log.warning("That is little to learn from: calibrate again on a day or more of normal use")
