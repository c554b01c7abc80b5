"""Reads the user's rows for a model. A gateway has no data frame library, so there it reads delimited text only."""

import csv
import gzip
import zlib
from contextlib import suppress
from importlib.metadata import entry_points
from itertools import islice
from pathlib import Path

from quickthorn.errors import InputError
from quickthorn.model.manifest import ModelSpec
from quickthorn.model.preprocessing import Rows
from quickthorn.model.rows import find_columns, table_rows

MAX_ROWS = 16_384
SEPARATORS = ",\t;|"
TITLE_LINES = 20


def read_rows(path: Path, spec: ModelSpec) -> Rows:
    """The first MAX_ROWS rows, through training's reader of every format where that is installed."""
    for reader in entry_points(group="quickthorn.readers", name="table"):
        try:
            rows: Rows = reader.load()(path, spec)
        except ModuleNotFoundError:
            break
        return rows[:MAX_ROWS].copy()
    return read_delimited(path, spec)


def read_delimited(path: Path, spec: ModelSpec) -> Rows:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
            header, *records = _records(list(islice(file, TITLE_LINES + MAX_ROWS)), spec.features)
        wanted = find_columns(spec.features, filter(None, header))
        records = [record for record in records if record != header][:MAX_ROWS]
        if not records or any(len(record) != len(header) for record in records):
            raise InputError("it needs rows, each with as many cells as the header")
        places = zip(spec.features, map(header.index, wanted), strict=True)
        columns = {name: [record[place].strip() or "nan" for record in records] for name, place in places}
        return table_rows(columns, spec.features, spec.preprocessing)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, csv.Error, EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is not a UTF-8 CSV or TSV file: other formats need the [train] extra") from None


def _records(lines: list[str], features: tuple[str, ...]) -> list[list[str]]:
    """From the header on, which is the first line that has the features. Failing that, the longest near the top."""
    top = "".join(lines[:TITLE_LINES])
    parsed = csv.reader(lines, delimiter=max(SEPARATORS, key=top.count))
    records = [record for record in parsed if any(map(str.strip, record))]
    for start, record in enumerate(records[:TITLE_LINES]):
        with suppress(InputError):
            find_columns(features, filter(None, record))
            return records[start:]
    return [max(records[:TITLE_LINES], key=len, default=[])]
