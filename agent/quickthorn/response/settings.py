"""The `blocking` section of the config."""

from typing import Annotated

from msgspec import Meta

from quickthorn.config.values import Kind, Mac, Seconds, Section
from quickthorn.errors import InputError
from quickthorn.site import Network

MAX_DURATION_S = 30 * 86400
UNPROVEN_KINDS = ("anomaly", "amplification")
"""Unusual is not hostile, and the source of an amplification is a server that was tricked."""


class BlockingConfig(Section, frozen=True):
    dry_run: bool = False
    duration: Seconds = Seconds(600)
    max_blocks: Annotated[int, Meta(ge=1, le=4096)] = 256
    kinds: tuple[Kind, ...] = ()
    never: tuple[Network, ...] = ()
    never_macs: tuple[Mac, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.duration <= MAX_DURATION_S:
            raise InputError("duration must be from 1 second to 30 days")

    def covers(self, kind: str) -> bool:
        """Whether incidents of this kind lead to a block."""
        if self.kinds:
            return kind in self.kinds
        return kind not in UNPROVEN_KINDS
