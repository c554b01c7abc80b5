# cython: boundscheck=True
"""The seam for per-flow and per-packet work that the meter does only when something asks for it."""

import cython
from cython.cimports.quickthorn.meter.records import FlowPtr, PacketPtr


class Tap:
    """A compiled subclass keeps what it needs in arrays of its own, indexed by the flow's slot."""

    def __init__(self) -> None:
        self.next: Tap | None = None

    def packet(self, slot: cython.int, flow: FlowPtr, packet: PacketPtr, forward: cython.bint) -> cython.int:
        """The flow has just counted this packet. `forward` is the way of the flow's first packet."""
        return 0

    def export(self, slot: cython.int, flow: FlowPtr) -> cython.int:
        """The flow has ended, or has run for so long that its totals start again."""
        return 0

    def flush(self, time_s: float) -> None:
        """Hand on whatever has been collected: the meter is about to return, and has reached this time."""
