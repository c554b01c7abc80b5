"""The text forms of a table: delimited, Zeek's, and one JSON object a line. Each is read in chunks."""

import csv
import io
import json
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

import pandas as pd

from quickthorn.errors import InputError
from quickthorn_compile.data.cells import MISSING, NUMBER, decimal_mark, typed

CHUNK_ROWS = 50_000
MAX_LINE_CHARACTERS = 1 << 20
_HEAD_LINES = 500
_BLOCK_CHARACTERS = 1 << 18
_NOT_TEXT = "it is not UTF-8 text: save the table as CSV in UTF-8, or as Parquet"
_SEPARATORS = ",\t;|"


class _Layout(NamedTuple):
    fitting_rows: int
    width: int
    separator: str
    header_at: int
    records: list[list[str]]


class _Rewound(io.TextIOBase):
    """A stream with the lines that were already taken from it put back."""

    def __init__(self, head: str, rest: IO[str]) -> None:
        self._head, self._rest = io.StringIO(head), rest

    def read(self, size: int | None = -1) -> str:
        """Whole lines, and perhaps more than `size`, which pandas accepts."""
        if head := self._head.read():
            return head
        block = self._rest.read(_BLOCK_CHARACTERS)
        return block + _line(self._rest, begun=len(block) - block.rfind("\n") - 1)


def _line(stream: IO[str], begun: int = 0) -> str:
    """The next line, or the rest of one of which so many characters have been read."""
    line = stream.readline(MAX_LINE_CHARACTERS - begun + 1)
    if begun + len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
        if "\0" in line:
            raise InputError(_NOT_TEXT)
        raise InputError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters, so it is not a table")
    return line


def text_chunks(stream: IO[str]) -> Iterator[pd.DataFrame]:
    lines = iter(lambda: _line(stream), "")
    head = list(islice(lines, _HEAD_LINES))
    if not any(line.strip() for line in head):
        raise InputError("the file is empty")
    if "\0" in head[0]:
        raise InputError(_NOT_TEXT)
    if any(line.startswith("#fields\t") for line in head):
        return _zeek_chunks(chain(head, lines))
    if head[0].lstrip().startswith("{"):
        return _json_chunks(chain(head, lines))
    return _delimited_chunks(head, stream)


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell.strip() and not NUMBER.fullmatch(cell.strip())]
    numbered = len(cells) > 2 and cells[:-1] == list(map(str, range(len(cells) - 1)))  # as pandas names an array's
    return numbered or (len(names) > 1 and 2 * len(names) > len(cells))


def _layout(head: list[str], separator: str) -> _Layout | None:
    """Where the header is under this separator: the first line of names that is as wide as the rows."""
    try:
        records = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None
    filled = [_without_padding(cells) for cells in records]
    widths = Counter(len(cells) for cells in filled if len(cells) > 1)
    if not widths:
        return None
    width, fitting_rows = max(widths.items(), key=lambda item: item[::-1])
    header_at = next((at for at, cells in enumerate(filled) if len(cells) >= width), 0)
    return _Layout(fitting_rows, width, separator, header_at, records) if _is_header(filled[header_at]) else None


def _without_padding(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)]


def _delimited_chunks(head: list[str], stream: IO[str]) -> Iterator[pd.DataFrame]:
    layouts = [layout for separator in _SEPARATORS if (layout := _layout(head, separator))]
    if not layouts:
        raise InputError("no header row found: a table is CSV or TSV with named columns, Parquet, or a Zeek log")
    layout = max(layouts, key=lambda layout: layout.fitting_rows * layout.width)
    header, *sample = layout.records[layout.header_at :]
    width = max(len(header), *(len(cells) for cells in sample if len(_without_padding(cells)) <= len(header)), 0)
    names = [name.strip() for name in header] + [""] * (width - len(header))
    decimal = decimal_mark(chain.from_iterable(sample), layout.separator)
    reader = pd.read_csv(
        _Rewound("".join(head), stream),
        sep=layout.separator,
        names=range(width),
        index_col=False,
        skiprows=layout.header_at + 1,
        skipinitialspace=True,
        na_values=MISSING,
        keep_default_na=False,
        dtype=None if decimal == "." else str,
        chunksize=CHUNK_ROWS,
        low_memory=False,
    )
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        try:
            for chunk in reader:
                yield typed(_without_repeated_headers(chunk, names), decimal).set_axis(names, axis=1)
        except pd.errors.ParserWarning:
            raise InputError(f"a row has more cells than the header's {len(header)}") from None


def _without_repeated_headers(chunk: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Files that were joined with `cat`, as CSE-CIC-IDS2018's were, repeat the header among the rows."""
    named = [at for at, name in enumerate(names) if name and not NUMBER.fullmatch(name)][-3:]
    if any(pd.api.types.is_numeric_dtype(chunk[at]) for at in named):
        return chunk
    repeats = pd.concat([chunk[at].astype("str").str.strip() == names[at] for at in named], axis=1).all(axis=1)
    return chunk[~repeats]


def _zeek_chunks(lines: Iterator[str]) -> Iterator[pd.DataFrame]:
    names: list[str] = []
    rows: list[str] = []

    def chunk() -> pd.DataFrame:
        options = {"quoting": csv.QUOTE_NONE, "na_values": [*MISSING, "(empty)"], "keep_default_na": False}
        frame = pd.read_csv(io.StringIO("".join(rows)), sep="\t", names=names, low_memory=False, **options)
        rows.clear()
        return typed(frame)

    spaced = False
    for number, line in enumerate(lines, 1):
        if line.startswith("#fields\t"):
            spaced = "   " in line  # IoT-23 appends its labels after three spaces
            fields = line.split()[1:]
            if names and fields != names:
                raise InputError(f"line {number} starts a Zeek log with other fields")
            names = fields
        elif line.strip() and not line.startswith("#"):
            rows.append(line.replace("   ", "\t") if spaced else line)
            if (count := rows[-1].count("\t") + 1) != len(names):
                raise InputError(f"line {number} has {count} fields, where #fields names {len(names)}")
            if len(rows) == CHUNK_ROWS:
                yield chunk()
    if rows:
        yield chunk()


def _json_chunks(lines: Iterator[str]) -> Iterator[pd.DataFrame]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    while records := [_json_record(number, line) for number, line in islice(numbered, CHUNK_ROWS)]:
        yield typed(pd.DataFrame(records))


def _json_record(number: int, line: str) -> dict[str, object]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(f"line {number} is not one JSON object")
    return record
