"""Turns table files into data frames whose columns hold either numbers or text."""

import bz2
import gzip
import io
import logging
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa

from quickthorn.errors import InputError
from quickthorn.model.rows import column_key
from quickthorn_compile.data.cells import join_chunks, typed
from quickthorn_compile.data.formats import text_chunks
from quickthorn_compile.data.names import name_columns

log = logging.getLogger(__name__)

_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, OSError, ValueError)


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise InputError("it is a workbook: save the sheet as CSV")
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files: unpack it and name the tables")
        return archive.open(names[0])


_OPENERS: dict[bytes, Callable[[Path], object]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _open_zip,
    b"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(str(path), compression="zstd"),
}


def open_unpacked(path: Path) -> IO[bytes]:
    """The bytes of a file, decompressed if its first bytes say that it is compressed."""
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
    return opener(path) if opener else path.open("rb")  # type: ignore[return-value]


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while a file is read into one line that names it."""
    try:
        yield
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).rpartition("C error:")[2].split())
        raise InputError(f"{path}: {reason}") from error


def first_bytes(path: Path, count: int = 4096) -> bytes:
    """The start of a file's content, to tell what kind of data it holds."""
    with blaming(path), open_unpacked(path) as stream:
        return stream.read(count)


def _chunks(path: Path) -> Iterator[pd.DataFrame]:
    with open_unpacked(path) as stream:
        is_parquet = stream.read(4) == b"PAR1"
    with open_unpacked(path) as stream:
        if is_parquet:
            yield typed(pd.read_parquet(stream).reset_index(drop=True))
        else:
            yield from text_chunks(io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace"))


def read_table(path: Path) -> pd.DataFrame:
    """One CSV, TSV, Parquet or Zeek file. CICFlowMeter's columns get their one name; others keep theirs."""
    with blaming(path):
        frame = join_chunks([chunk for chunk in _chunks(path) if len(chunk)])
        if frame.empty:
            raise InputError("the table has no rows")
    return name_columns(frame)


def table_paths(paths: Sequence[Path]) -> list[Path]:
    """The files named, each once, with every folder replaced by the tables in it."""
    endings = {".csv", ".tsv", ".parquet", ".log", ".labeled"}
    files: list[Path] = []
    for path in paths:
        inside = [path]
        if path.is_dir():
            inside = sorted(file for file in path.iterdir() if endings & set(map(str.lower, file.suffixes)))
        if not inside:
            raise InputError(f"{path}: the folder holds no CSV, TSV, Parquet or log file")
        files += inside
    return list({file.resolve(): file for file in files}.values())


def read_tables(paths: Sequence[Path]) -> pd.DataFrame:
    """Several files as one table, with the columns that all of them have.

    A column that only some files have would tell a learner which file a row came from, so it is left out.
    """
    files = table_paths(paths)
    frames = [read_table(path) for path in files]
    if len(frames) == 1:
        return frames[0]
    spellings: dict[str, str] = {}
    for frame in frames:
        frame.columns = [spellings.setdefault(column_key(name), name) for name in frame.columns]
    shared = list(frames[0].columns)
    for path, frame in zip(files, frames, strict=True):
        shared = [name for name in shared if name in frame.columns]
        if 2 * len(shared) <= min(frame.shape[1], frames[0].shape[1]):
            raise InputError(f"{path} and {files[0]} have too few columns in common to be read as one table")
    if others := [name for name in spellings.values() if name not in shared]:
        log.warning("left out, since only some of the files have them: %s", ", ".join(map(repr, others)))
    return join_chunks([frame[shared] for frame in frames])
