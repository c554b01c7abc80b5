"""Datagrams in, packets for the meter out. It does no I/O and reads no clock."""

from collections.abc import Hashable, Iterator

import numpy as np

from quickthorn.ipfix.decoder import Decoder, remember
from quickthorn.ipfix.player import Player
from quickthorn.ipfix.records import Records
from quickthorn.ipfix.timeline import MAX_BACKLOG, SECOND, STRIDE_NS, Timeline, shorten
from quickthorn.meter.records import Packets

CAPACITY = 48 * 1024
RESERVE = 4096
"""Of the capacity, what is kept for records that pass straight through."""
MAX_STREAMS = 1024


class Collector:
    """Give the `decoder` datagrams, and `play` once a second and whenever that is full. Times must only go forward."""

    def __init__(self) -> None:
        self.decoder = Decoder()
        self._player = Player(CAPACITY)
        self._timelines: dict[Hashable, Timeline] = {}
        self._holding: dict[Timeline, None] = {}

    def play(self, now_ns: int, *, wait: bool = True) -> Iterator[Packets]:
        """The packets that are due. Each array is valid until the next."""
        self._sort_out()
        wait &= sum(map(len, self._holding)) < MAX_BACKLOG
        for timeline in list(self._holding):
            records = timeline.take(now_ns, wait=wait)
            if not len(timeline):
                del self._holding[timeline]
            yield from self._admit(records, now_ns)
        yield from self._player.play(now_ns)

    def finish(self, now_ns: int) -> Iterator[Packets]:
        """All that is left, as the past that ends now."""
        yield from self.play(now_ns, wait=False)
        ahead_ns = max(self._player.last_ns - now_ns, 0)
        for packets in self._player.play(now_ns + ahead_ns + SECOND):
            packets["time_ns"] -= ahead_ns
            yield packets

    def _sort_out(self) -> None:
        records, arrivals_ns, streams, keys = self.decoder.take()
        for stream, key in enumerate(keys):
            if len(rows := np.flatnonzero(streams == stream)):
                timeline = self._timelines[key] if key in self._timelines else Timeline()
                remember(self._timelines, key, timeline, MAX_STREAMS)
                timeline.add(records.take(rows), arrivals_ns[rows])
                self._holding[timeline] = None

    def _admit(self, records: Records, now_ns: int) -> Iterator[Packets]:
        """Records that find no room cannot wait: each gives one second's worth of itself, now."""
        if len(records) > self._player.room - RESERVE:
            yield from self._player.play(now_ns)
        room = max(self._player.room - RESERVE, 0)
        self._player.add(records[:room])
        for first in range(room, len(records), RESERVE):
            hurried = records[first : first + RESERVE]
            self.decoder.counts["hurried_records"] += len(hurried)
            shorten(hurried, SECOND)
            hurried["start_ns"] = hurried["end_ns"] = now_ns - STRIDE_NS
            self._player.add(hurried)
            yield from self._player.play(now_ns)
