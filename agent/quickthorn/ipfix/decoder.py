"""From datagrams of IPFIX, NetFlow v9 and NetFlow v5 to flow records. It does no I/O, and all its state is bounded."""

import struct
from collections import Counter, deque
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from quickthorn.ipfix.records import ORIGIN, Records, one_way_records, sampling_of
from quickthorn.ipfix.templates import (
    COLUMNS,
    FIRST_DATA_SET,
    NETFLOW_5,
    VALUES,
    Clock,
    MalformedError,
    Template,
    make_template,
    read_templates,
)
from quickthorn.ipfix.unpack import unpack

BATCH_ROWS = 2048
SET_ROWS = 4096
"""The most records in one datagram. A real one of the greatest size holds half as many."""
MAX_TEMPLATES = 2048
MAX_DOMAINS = 1024
MAX_SAMPLERS = 64
MAX_INTERFACES = 4096
MAX_EARLY_SETS = 256
MAX_EARLY_SET_BYTES = 9000
TEMPLATE_SETS = {(9, 0): False, (9, 1): True, (10, 2): False, (10, 3): True}
"""By version and set number, whether the templates are of options."""

_V5, _V9, _V10, _SET = map(struct.Struct, (">2xHII8xHH", ">4xII4xI", ">2xHI4xI", ">HH"))
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Domain(NamedTuple):
    """Template numbers and samplers are each domain's own."""

    exporter: str
    version: int
    number: int


class Header(NamedTuple):
    domain: Domain
    port: int
    arrival_ns: int
    export_s: int
    uptime_ms: int = 0
    sampling: int = 0


StreamKey = tuple[Domain, int, Clock]
"""With the port that it is sent from."""


class Decoded(NamedTuple):
    records: Records
    arrivals_ns: NDArray[np.int64]
    streams: NDArray[np.intp]
    """For each record, an index into `stream_keys`. The times within one stream are on one clock."""
    stream_keys: list[StreamKey]


def remember(table: dict[K, V], key: K, value: V, limit: int) -> bool:
    """Make the key the table's newest. True if the oldest had to go."""
    table.pop(key, None)
    table[key] = value
    if len(table) <= limit:
        return False
    del table[next(iter(table))]
    return True


class Decoder:
    """`receive` datagrams, and `take` their records at the latest when it is `full`."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.templates: dict[tuple[Domain, int], Template] = {}
        self.template_changes = 0
        self._samplers: dict[Domain, dict[int, int]] = {}
        self._watched: dict[tuple[Domain, int], None] = {}
        self._early: deque[tuple[Header, int, bytes]] = deque(maxlen=MAX_EARLY_SETS)
        self._rows = np.zeros((BATCH_ROWS + SET_ROWS, len(COLUMNS)), np.uint64)
        self._values = self._rows.view(VALUES).ravel()
        self._filled = 0
        self._sets: list[tuple[Header, Template, int]] = []
        self._has_news = False

    @property
    def full(self) -> bool:
        return self._filled >= BATCH_ROWS

    def receive(self, datagram: bytes | memoryview, sender: tuple[str, int], arrival_ns: int) -> None:
        """Whatever precedes a fault in the datagram is kept."""
        self.counts["datagrams"] += 1
        try:
            self._read(memoryview(datagram), *sender, arrival_ns)
        except (MalformedError, struct.error):
            self.counts["malformed_datagrams"] += 1
        if self._has_news:
            self._read_early()

    def learn(self, domain: Domain, number: int, fields: list[tuple[int, int]], is_options: bool) -> None:
        template = self.templates.get((domain, number))
        if template is None or template[:2] != (tuple(fields), is_options):
            template = make_template(fields, is_options)
            self.template_changes += 1
            self._has_news = bool(self._early)
        if remember(self.templates, (domain, number), template, MAX_TEMPLATES):
            self.counts["templates_evicted"] += 1

    def take(self) -> Decoded:
        values, sets = self._values[: self._filled], self._sets
        self._filled, self._sets = 0, []
        keys: dict[StreamKey, int] = {}
        facts = [
            (h.export_s, h.uptime_ms, t.clock, h.sampling, h.arrival_ns, keys.setdefault(key, len(keys)))
            for h, t, _ in sets
            for key in [(h.domain, h.port, t.clock)]
        ]
        table = np.array(facts, np.int64).reshape(-1, 6).repeat([count for *_, count in sets], axis=0)
        origins, streams = np.ascontiguousarray(table[:, :4]).view(ORIGIN).ravel(), table[:, 5]
        domains = [domain for domain, *_ in keys]
        self._look_up_sampling(origins["sampling"], values["sampler"], streams, domains)
        copies = self._copies(values, streams, domains)
        values["packets"][copies] = values["back_packets"][copies] = 0
        records, rows = one_way_records(values, origins)
        return Decoded(records, table[rows, 4], streams[rows], list(keys))

    def _look_up_sampling(
        self, rates: NDArray[np.int64], samplers: NDArray[np.uint64], streams: NDArray[np.int64], domains: list[Domain]
    ) -> None:
        for stream, domain in enumerate(domains):
            if known := self._samplers.get(domain):
                rows = streams == stream
                rates[rows] = known[0]
                for sampler in known.keys() & set(samplers[rows].tolist()):
                    rates[rows & (samplers == sampler)] = known[sampler]

    def _copies(self, values: NDArray[Any], streams: NDArray[np.int64], domains: list[Domain]) -> NDArray[np.bool_]:
        """Which records count packets on their way out that the exporter has counted on their way in."""
        ways_in = streams << 32 | (values["came_in_by"] & 0xFFFFFFFF).astype(np.int64)
        leaving = (
            (values["leaving"] == 1) & (values["came_in_by"] != values["went_out_by"]) & (values["came_in_by"] > 0)
        )
        for way in set(ways_in[values["leaving"] == 0].tolist()):
            remember(self._watched, (domains[way >> 32], way & 0xFFFFFFFF), None, MAX_INTERFACES)
        ways = set(ways_in[leaving].tolist())
        counted = [way for way in ways if (domains[way >> 32], way & 0xFFFFFFFF) in self._watched]
        return np.asarray(leaving & np.isin(ways_in, counted)) if counted else np.zeros(len(values), bool)

    def _read(self, data: memoryview, exporter: str, port: int, arrival_ns: int) -> None:
        version = int.from_bytes(data[:2])
        if version == 5:
            count, uptime_ms, export_s, engine, sampling = _V5.unpack_from(data)
            header = Header(Domain(exporter, 5, engine), port, arrival_ns, export_s, uptime_ms, sampling & 0x3FFF)
            length = _V5.size + count * NETFLOW_5.least_bytes
            self._read_records(header, NETFLOW_5, data[_V5.size : length])
        elif version == 9:
            length, (uptime_ms, export_s, number) = len(data), _V9.unpack_from(data)
            self._read_sets(Header(Domain(exporter, 9, number), port, arrival_ns, export_s, uptime_ms), data[20:])
        elif version == 10:
            length, export_s, number = _V10.unpack_from(data)
            self._read_sets(Header(Domain(exporter, 10, number), port, arrival_ns, export_s), data[16:length])
        else:
            raise MalformedError
        if not _V10.size <= length <= len(data):
            raise MalformedError

    def _read_sets(self, header: Header, data: memoryview) -> None:
        at, domain = 0, header.domain
        while len(data) - at >= _SET.size:
            number, length = _SET.unpack_from(data, at)
            if not number and not length:  # some exporters pad with zeros
                return
            if length < _SET.size or at + length > len(data):
                raise MalformedError
            body, at = data[at + _SET.size : at + length], at + length
            if template := self.templates.get((domain, number)):
                self._read_records(header, template, body)
            elif number >= FIRST_DATA_SET:
                self.counts["sets_without_template"] += 1
                if len(body) <= MAX_EARLY_SET_BYTES:
                    self._early.append((header, number, bytes(body)))
            elif (is_options := TEMPLATE_SETS.get((domain.version, number))) is not None:
                for defined, fields in read_templates(body, domain.version, is_options):
                    self.learn(domain, defined, fields, is_options)

    def _read_early(self) -> None:
        """Data that overtook its template is read once that comes."""
        self._has_news = False
        for _ in range(len(self._early)):
            header, number, body = early = self._early.popleft()
            template = self.templates.get((header.domain, number))
            if template is None or self.full:
                self._has_news |= template is not None
                self._early.append(early)
                continue
            self.counts["sets_without_template"] -= 1
            try:
                self._read_records(header, template, memoryview(body))
            except MalformedError:
                self.counts["malformed_datagrams"] += 1

    def _read_records(self, header: Header, template: Template, body: memoryview) -> None:
        count, used_bytes = unpack(body, template.layout, template.least_bytes, self._rows[self._filled :])
        self.counts["flow_records"] += count
        if template.is_options:
            self._note_sampling(header.domain, self._filled, count)
        elif count:
            self._sets.append((header, template, count))
            self._filled += count
        if len(body) - used_bytes >= template.least_bytes:
            raise MalformedError

    def _note_sampling(self, domain: Domain, first: int, count: int) -> None:
        """Sampler 0 stands for the records that name none, or one that is unknown."""
        values = self._values[first : first + min(count, MAX_SAMPLERS)]
        for sampler, rate in zip(values["sampler"].tolist(), sampling_of(values).tolist(), strict=True):
            if rate:
                rates = self._samplers.get(domain, {})
                remember(rates, sampler, rate, MAX_SAMPLERS)
                remember(self._samplers, domain, rates | {0: rate}, MAX_DOMAINS)
