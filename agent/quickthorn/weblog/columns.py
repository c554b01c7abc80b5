"""The `request` features of some requests, each computed when it is first asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from quickthorn.model.preprocessing import category_code
from quickthorn.weblog import names
from quickthorn.weblog.characters import field_makeup, outlines, path_makeup
from quickthorn.weblog.clients import Clients
from quickthorn.weblog.request import Request
from quickthorn.weblog.software import software_of

Column = NDArray[np.float32]
MAX_WORD = 12
MAX_EXTENSION = 5
"""What is longer may be part of a token or a name, and a bundle stores its categories as text."""


def _extension(request: Request) -> str:
    _, dot, ending = request.target.partition("?")[0].rpartition("/")[2].rpartition(".")
    if not dot:
        return "none"
    return f".{ending.lower()}" if len(ending) <= MAX_EXTENSION else "other"


_WORDS: dict[str, Callable[[Request], str]] = {
    "method": lambda request: request.method[:MAX_WORD].upper() or "none",
    "extension": _extension,
    "browser": lambda request: software_of(request.agent)[0],
    "system": lambda request: software_of(request.agent)[1],
    "device_type": lambda request: software_of(request.agent)[2],
    "language": lambda request: request.language[:2].lower(),
    "country": lambda request: request.country[:MAX_WORD].upper(),
}
_NUMBERS: dict[str, Callable[[Request], float]] = {
    "status": lambda request: request.status,
    "response_bytes": lambda request: request.response_bytes,
    "url_length": lambda request: len(request.target),
    "referred": lambda request: bool(request.referrer),
}
_code = lru_cache(maxsize=2048)(category_code)


def digest_word(digest: float) -> str:
    return f"#{int(digest):06x}"


class Columns:
    """Making one counts the requests in `table`, each for the client at the same place in `clients`."""

    def __init__(self, requests: list[Request], clients: list[str], table: Clients) -> None:
        self.requests, self.clients = requests, clients
        outline = outlines([request.target for request in requests])
        history, self.events = table.follow(clients, requests, outline)
        self._known: dict[str, Column] = {}
        self._keep(("route", "injection"), outline)
        self._keep(names.HISTORY, history)

    def words(self, name: str) -> list[str]:
        """A category as text. It is empty where the record lacks it."""
        if name in names.DIGESTS:
            return list(map(digest_word, self.numbers(name).tolist()))
        return list(map(_WORDS[name], self.requests))

    def numbers(self, name: str) -> Column:
        if name not in self._known:
            self._compute(name)
        return self._known[name]

    def rows(self, features: Sequence[str]) -> NDArray[np.float32]:
        rows = np.empty((len(self.requests), len(features)), np.float32)
        for index, name in enumerate(features):
            if name in names.DIGESTS:
                digests, places = np.unique(self.numbers(name), return_inverse=True)
                rows[:, index] = np.array([_code(digest_word(digest)) for digest in digests.tolist()])[places]
            else:
                rows[:, index] = list(map(_code, self.words(name))) if name in _WORDS else self.numbers(name)
        return rows

    @cached_property
    def _queries(self) -> list[str]:
        return [request.target.partition("?")[2] for request in self.requests]

    def _compute(self, name: str) -> None:
        if name in _NUMBERS:
            self._known[name] = np.array(list(map(_NUMBERS[name], self.requests)), np.float32)
        elif name in names.RATIOS:
            part, whole = map(self.numbers, names.RATIOS[name])
            self._known[name] = np.divide(part, np.maximum(whole, 1), dtype=np.float32).clip(max=1)
        elif name == "requests_per_s":
            self._known[name] = self.numbers("requests_10s") / np.float32(10)
        elif name.startswith("path_"):
            self._keep(names.MAKEUP, path_makeup([each.target.partition("?")[0] for each in self.requests]), "path_")
        elif name.startswith("query_"):
            self._keep(names.FIELDS, field_makeup(self._queries), "query_")
        else:
            both = zip(self._queries, (request.body for request in self.requests), strict=True)
            self._keep(names.FIELDS, field_makeup(["&".join(filter(None, parts)) for parts in both]), "form_")

    def _keep(self, columns: Sequence[str], matrix: NDArray[np.float32], prefix: str = "") -> None:
        self._known.update({prefix + name: matrix[:, index] for index, name in enumerate(columns)})
