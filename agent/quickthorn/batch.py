"""What every input hands to the models, and what comes back from a row that a model flags."""

from typing import Literal, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from quickthorn.alert import Evidence

Input = Literal["host", "flow", "packet", "request"]


class Finding(Struct, frozen=True, kw_only=True):
    """What one flagged row says happened. An address or port is None where there are many."""

    started_s: float
    src_ip: str | None
    dest_ip: str | None
    src_port: int | None = None
    dest_port: int | None = None
    proto: str | None = None
    src_mac: str | None = None
    dest_mac: str | None = None
    """Each MAC is the host's own, or None: never that of a router on the way."""
    sender_mac: str | None = None
    """The MAC that most frames from `src_ip` came from, whoever's it is."""
    forger_ip: str | None = None
    """Where the sources are many but all come from `src_mac`: the address that this MAC really has."""
    client: str | None = None
    """Who it is in an access log. All that one client does is one incident."""
    weight: float = 1.0
    """How much traffic the row stands for, to compare with other rows of the same model and second."""
    replies: bool = False
    """Whether that traffic is answers, which may be a victim's reaction to an attack and not an attack."""
    source_verified: bool = False
    summary: str
    evidence: Evidence


class Batch(Protocol):
    """Rows of one input, in time order. It is valid until its producer is called again."""

    @property
    def input(self) -> Input: ...

    @property
    def times_s(self) -> NDArray[np.float64]:
        """When each row was decided, in seconds since the epoch."""

    def rows(self, features: tuple[str, ...]) -> NDArray[np.float32]:
        """A C-contiguous (n, len(features)) matrix. Only the features asked for are computed."""

    def finding(self, row: int, kind: str) -> Finding:
        """Describe a row that a model took for an attack of this kind."""
