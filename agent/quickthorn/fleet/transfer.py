"""Moves a bundle through the broker in retained pieces. Neither end holds more than a few in memory."""

import hashlib
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from quickthorn.errors import QuickthornError
from quickthorn.fleet.protocol import PIECE_BYTES, Offer
from quickthorn.outputs.connection import Connection, Message

WINDOW = 8
STALL_S = 60.0
POLL_S = 0.2


class Abandoned(Exception):
    """The bundle is no longer wanted."""


def fetch(connection: Connection, topics: Sequence[str], wanted: Callable[[], bool]) -> Iterator[bytes]:
    """The pieces in order. Each is subscribed to by name, since some brokers send nothing retained to a wildcard."""
    for first in range(0, len(topics), WINDOW):
        yield from _fetch_window(connection, topics[first : first + WINDOW], wanted)


def _fetch_window(connection: Connection, topics: Sequence[str], wanted: Callable[[], bool]) -> list[bytes]:
    pieces: dict[str, bytes] = {}
    arrivals: queue.SimpleQueue[None] = queue.SimpleQueue()

    def keep(message: Message) -> None:
        if 0 < len(message.payload) <= PIECE_BYTES and message.topic not in pieces:
            pieces[message.topic] = message.payload
            arrivals.put(None)

    for topic in topics:
        connection.subscribe(topic, keep)
    try:
        give_up_s = time.monotonic() + STALL_S
        while wanted():
            if len(pieces) == len(topics):
                return [pieces[topic] for topic in topics]
            if time.monotonic() > give_up_s:
                missing = next(topic for topic in topics if topic not in pieces)
                raise QuickthornError(f"the broker did not send {missing}: check its ACL, and deploy again")
            try:
                arrivals.get(timeout=POLL_S)
                give_up_s = time.monotonic() + STALL_S
            except queue.Empty:
                continue
        raise Abandoned
    finally:
        for topic in topics:
            connection.unsubscribe(topic)


def checked(pieces: Iterator[bytes], offer: Offer) -> Iterator[bytes]:
    """Passes them on, and raises at the end unless they were exactly what the offer's signature covers."""
    digest, size_bytes = hashlib.sha256(), 0
    for piece in pieces:
        size_bytes += len(piece)
        if size_bytes > offer.size_bytes:
            break
        digest.update(piece)
        yield piece
    if (size_bytes, digest.hexdigest()) != (offer.size_bytes, offer.sha256):
        raise QuickthornError("the bundle is not the one that was signed, so it was altered or damaged")


def pieces_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE_BYTES), b"")
