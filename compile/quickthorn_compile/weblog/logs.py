"""Finds the access logs among DATA, and reads them as the agent does."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from quickthorn.config.schema import load_config
from quickthorn.site import Network
from quickthorn.text import printable
from quickthorn.weblog.batch import RequestBatch
from quickthorn.weblog.files import BLOCK_BYTES, Lines
from quickthorn.weblog.formats import requests_in
from quickthorn.weblog.reader import LogReader
from quickthorn_compile.data.files import blaming, first_bytes, open_unpacked
from quickthorn_compile.labels import MAX_BYTES, is_labels_file, read_labels


def lists_logs(labels: Path) -> bool:
    has_key = labels.is_file() and b"logs" in first_bytes(labels, MAX_BYTES)  # spares reading a long list of captures
    return has_key and any(holds_logs(file.path) for file in read_labels(labels))


def holds_logs(path: Path) -> bool:
    """Whether it is an access log, or a labels file that lists one."""
    if is_labels_file(path):
        return lists_logs(path)
    if not path.is_file():
        return False
    requests, _ = requests_in(first_bytes(path, BLOCK_BYTES))
    return bool(requests)


def trusted_proxies(config: Path | None) -> Sequence[Network]:
    return load_config(config).access_log.trusted_proxies or ()


def log_batches(path: Path, proxies: Sequence[Network]) -> Iterator[RequestBatch]:
    """Each file starts with no memory of any client."""
    return LogReader(proxies).whole_file(_blocks(path), printable(str(path)))


def _blocks(path: Path) -> Iterator[bytes]:
    lines = Lines()
    with blaming(path), open_unpacked(path) as stream:
        yield from map(lines.add, iter(partial(stream.read, BLOCK_BYTES), b""))
    yield lines.flush()
