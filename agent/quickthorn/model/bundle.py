"""Reads a bundle's zip within fixed bounds, and checks each file against the manifest. Runs none of its code."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from quickthorn.digest import sha256
from quickthorn.errors import InputError
from quickthorn.model.manifest import FORMAT_VERSION, Manifest, Member
from quickthorn.shipped import bundle_path

MANIFEST_PATH = "manifest.json"
MAX_BUNDLE_BYTES = 1 << 30
"""Of the file, and of all that it unpacks to."""
MAX_MANIFEST_BYTES = 16 << 20
MAX_DIRECTORY_BYTES = 1 << 20
CHUNK_BYTES = 1 << 16

BundleLocation = str | os.PathLike[str] | bytes


class _Versioned(msgspec.Struct):
    format_version: int


class _ShortReads(io.BufferedReader):
    """zipfile reads a directory of any size in one call, and makes an object for each 46 bytes of it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY_BYTES:
            raise zipfile.BadZipFile("it lists too many files")
        return super().read(size)


class Bundle:
    """An open bundle, from a path, a shipped bundle's name or its bytes. Use it as a context manager."""

    def __init__(self, location: BundleLocation) -> None:
        if isinstance(location, bytes):
            self.name = "the bundle"
            self._file = _ShortReads(io.BytesIO(location))
        else:
            self.name = os.fspath(location)
            try:
                self._file = _ShortReads(io.FileIO(bundle_path(location)))
            except OSError as error:
                raise InputError(f"cannot read the bundle {self.name}: {error.strerror}") from None
        try:
            with self._refusing_damage():
                self.size_bytes = self._file.seek(0, os.SEEK_END)
                self._zip = zipfile.ZipFile(self._file)
                self.manifest = self._read_manifest()
        except InputError:
            self._file.close()
            raise

    def __enter__(self) -> "Bundle":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def chunks(self, member: Member) -> Iterator[bytes]:
        """The file's bytes. They can be trusted once the iteration has ended without an InputError."""
        digest = sha256()
        with self._refusing_damage():
            for chunk in self._unpack(member.path, member.size_bytes):
                digest.update(chunk)
                yield chunk
            if digest.hexdigest() != member.sha256:
                raise ValueError(f"{member.path} does not match its hash")

    def read(self, member: Member) -> bytes:
        return b"".join(self.chunks(member))

    def verify(self) -> None:
        """Check every file, so that a damaged bundle is refused on every CPU alike."""
        for member in _members(self.manifest):
            for _ in self.chunks(member):
                pass

    def _read_manifest(self) -> Manifest:
        text = b"".join(self._unpack(MANIFEST_PATH, MAX_MANIFEST_BYTES))
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.name} has bundle format {version}, and this release reads up to {FORMAT_VERSION}: "
                "upgrade Quickthorn"
            )
        manifest = msgspec.json.decode(text, type=Manifest)
        if max(self.size_bytes, sum(member.size_bytes for member in _members(manifest))) > MAX_BUNDLE_BYTES:
            raise InputError(f"{self.name} is over the limit of {MAX_BUNDLE_BYTES >> 20} MiB, unpacked")
        return manifest

    def _unpack(self, path: str, limit_bytes: int) -> Iterator[bytes]:
        info = self._zip.getinfo(path)
        if info.file_size > limit_bytes:  # zipfile never gives more than this stated size.
            raise ValueError(f"{path} is larger than {limit_bytes} bytes")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # The others inflate without bound.
            raise ValueError(f"{path} is not compressed with deflate")
        with self._zip.open(info) as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            OverflowError,
            RuntimeError,
            ValueError,
            msgspec.DecodeError,
        ) as error:
            cause = str(error).strip('"')[:200]
            raise InputError(
                f"{self.name} is damaged or not a Quickthorn bundle ({cause}): "
                "copy it again, or build one with `quickthorn compile`"
            ) from None


def _members(manifest: Manifest) -> list[Member]:
    return [member for entry in manifest.models for member in (entry.source, *entry.libraries.values())]
