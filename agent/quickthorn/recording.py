"""`run --record`: a small summary of the host windows, from which `calibrate` learns a site's normal.

The file is a line that names the format, then periods, each compressed and led by its length. A period stands alone,
so a later run can append, and a power cut costs the last one at most.
"""

import logging
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn.sampling import Period, Sampler
from quickthorn.service.parts import Plugin, Telemetry
from quickthorn.text import printable

if TYPE_CHECKING:
    from quickthorn.service.agent import Agent

log = logging.getLogger(__name__)

MAGIC = b"quickthorn recording "
FORMAT_VERSION = 1
MAX_BYTES = 64_000_000
MAX_PERIOD_BYTES = 4_000_000
_LENGTH = struct.Struct("<I")


class Recording(Plugin):
    """It notes what the shipped model flags, whichever models run, since that is the one that gets calibrated."""

    def __init__(self, agent: "Agent") -> None:
        reads_hosts = any(model.spec.input == "host" for model in agent.models)
        if not reads_hosts or not any("host" in source.supplies for source in agent.sources):
            raise InputError(
                "--record needs packets or flow records, and a model that reads hosts, as the default does"
            )
        self._writer = RecordingWriter(Path(agent.options.record or ""))
        self._sampler = Sampler(load_models("default"), self._writer.write)
        self._sampler.attach(agent.engine)

    def telemetry(self) -> Telemetry:
        return {"recording_bytes": self._writer.size_bytes, "recording_dropped": self._writer.dropped}

    def close(self) -> None:
        self._sampler.flush()
        self._writer.close()


class RecordingWriter:
    """Appends to the recording at `path`, or starts one. Periods past the size limit are dropped and counted."""

    def __init__(self, path: Path, max_bytes: int = MAX_BYTES) -> None:
        self.dropped = 0
        self._path, self._max_bytes = path, max_bytes
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                _check_header(file, path)
                self.size_bytes = file.tell() + sum(_LENGTH.size + len(frame) for frame in _frames(file))
        else:
            self.size_bytes = path.write_bytes(b"%s%d\n" % (MAGIC, FORMAT_VERSION))
        self._descriptor = os.open(path, os.O_WRONLY)
        if path.is_file():
            os.ftruncate(self._descriptor, self.size_bytes)

    def write(self, period: Period) -> None:
        packed = zlib.compress(msgspec.msgpack.encode(period), 1)
        frame = _LENGTH.pack(len(packed)) + packed
        if self.size_bytes + len(frame) > self._max_bytes:
            return self._drop(f"it has reached {self._max_bytes / 1e6:g} MB, which is enough to calibrate from")
        try:
            written = os.pwrite(self._descriptor, frame, self.size_bytes)
        except OSError as error:
            return self._drop(str(error.strerror))
        if written < len(frame):
            return self._drop("the disk is full")
        self.size_bytes += written
        return None

    def close(self) -> None:
        os.close(self._descriptor)

    def _drop(self, reason: str) -> None:
        if not self.dropped:
            log.warning("Not recording to %s: %s", printable(str(self._path)), reason)
        self.dropped += 1


def is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_recording(path: Path) -> Iterator[Period]:
    """A recording that is cut off or damaged gives the periods before that point."""
    with path.open("rb") as file:
        _check_header(file, path)
        for frame in _frames(file):
            try:
                yield msgspec.msgpack.decode(zlib.decompressobj().decompress(frame, MAX_PERIOD_BYTES), type=Period)
            except (zlib.error, ValueError, RecursionError):
                log.warning("%s is damaged near byte %d; that part is skipped", printable(str(path)), file.tell())


def _check_header(file: BinaryIO, path: Path) -> None:
    line = file.readline(len(MAGIC) + 10)
    version = line.removeprefix(MAGIC).strip()
    if not line.startswith(MAGIC) or not version.isdigit():
        raise InputError(f"{path} exists and is not a recording: name another file")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} is a recording of version {int(version)}; upgrade Quickthorn, which reads {FORMAT_VERSION}"
        )


def _frames(file: BinaryIO) -> Iterator[bytes]:
    while len(prefix := file.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(prefix)
        start = file.tell()
        if not 0 < length <= MAX_PERIOD_BYTES or len(frame := file.read(length)) < length:
            log.warning("%s is cut off or damaged near byte %d; the rest is lost", printable(file.name), start)
            return
        yield frame
