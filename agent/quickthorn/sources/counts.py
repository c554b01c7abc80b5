"""What a source has seen so far."""

from msgspec import Struct


class FrameCounts(Struct, frozen=True):
    frames: int = 0
    ip_packets: int = 0
    malformed: int = 0
    dropped: int = 0
    """Frames that the kernel had no room for."""
