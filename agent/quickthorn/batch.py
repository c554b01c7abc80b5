"""What every input hands to the models, and what comes back from a row that a model flags."""

from typing import Literal, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from quickthorn.alert import Evidence, Role

Input = Literal["host", "flow", "packet", "request"]


class Finding(Struct, frozen=True, kw_only=True):
    """What one flagged row says happened. An address or port is None where there are many."""

    subject: Role
    """Whose behaviour the row describes: the source's (`attacker`) or what reached the target (`victim`)."""
    started_s: float
    src_ip: str | None
    dest_ip: str | None
    dest_port: int | None = None
    proto: str | None = None
    src_mac: str | None = None
    dest_mac: str | None = None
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
