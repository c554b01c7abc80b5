"""Builds, checks and writes a bundle."""

import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from quickthorn.errors import InputError
from quickthorn.model.bundle import MANIFEST_PATH, Bundle
from quickthorn.model.library import Library, host_target
from quickthorn.model.manifest import FORMAT_VERSION, MAX_MODELS, TARGETS, Entry, Manifest, Member, check_names
from quickthorn.shipped import bundle_path
from quickthorn_compile.codegen import backends
from quickthorn_compile.codegen.check import Agreement, check_probes
from quickthorn_compile.codegen.importers import import_model
from quickthorn_compile.codegen.sources import ModelSource, encode_source, make_spec, read_sources
from quickthorn_compile.codegen.table_check import TableCheck, check_table
from quickthorn_compile.codegen.toolchain import build_library

SOURCE_FILES = {"treelite": "source.tl", "dense": "source.json"}


@dataclass(frozen=True)
class Built:
    """What became of one model."""

    entry: Entry
    backend_reason: str
    agreement: Agreement
    table: TableCheck | None


def compile_model(
    model: Any,
    path: str | os.PathLike[str],
    targets: Iterable[str] = TARGETS,
    backend: str = "auto",
    **options: Any,
) -> list[Built]:
    """Compile a fitted model or a model file into a bundle, checked against the model's trainer.

    The options are those of ModelSource: name, input, features, classes, threshold, check and so on. Given a bundle, it
    rebuilds every model from its source and runs none of the bundle's code.
    """
    if not (isinstance(model, str | os.PathLike) and _is_zip(bundle_path(model))):
        return build_bundle([ModelSource(model, **options)], path, targets, backend)
    first, *others = read_sources(model)
    options = {name: value for name, value in options.items() if value is not None}
    renamed = replace(first, **options)
    others = [replace(other, explains=renamed.name) if other.explains == first.name else other for other in others]
    return build_bundle([renamed, *others], path, targets, backend)


def _is_zip(path: Path) -> bool:
    return path.suffix == ".qtm" or zipfile.is_zipfile(path)


def build_bundle(
    sources: Sequence[ModelSource],
    path: str | os.PathLike[str],
    targets: Iterable[str] = TARGETS,
    backend: str = "auto",
) -> list[Built]:
    """Write the bundle whole or not at all. The same sources give the same bytes."""
    wanted = {targets} if isinstance(targets, str) else set(targets)
    if not wanted or not wanted <= set(TARGETS):
        raise InputError(f"the targets must be among {', '.join(TARGETS)}, not {', '.join(sorted(wanted)) or 'none'}")
    if not 0 < len(sources) <= MAX_MODELS:
        raise InputError(f"a bundle holds from 1 to {MAX_MODELS} models")
    if host_target() not in TARGETS:
        raise InputError(f"libraries cannot be checked on a {host_target()} CPU: compile on {' or '.join(TARGETS[:2])}")
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InputError(f"cannot write {path}: name a file in a folder that exists")
    for given in (given for source in sources for given in (source.model, source.check)):
        if isinstance(given, str | os.PathLike) and Path(given).resolve() == Path(path).resolve():
            raise InputError(f"the bundle would overwrite {given}: name another file, ending in .qtm")

    files: dict[str, bytes] = {}
    ordered = [target for target in TARGETS if target in wanted]
    built = [_build(source, f"models/{index}", ordered, backend, files) for index, source in enumerate(sources)]
    try:
        check_names([model.entry.spec for model in built])
    except ValueError as error:
        raise InputError(str(error)) from None
    _write(Manifest(format_version=FORMAT_VERSION, models=tuple(model.entry for model in built)), files, Path(path))
    return built


def _build(source: ModelSource, folder: str, targets: Sequence[str], backend: str, files: dict[str, bytes]) -> Built:
    fitted = import_model(source.model)
    if source.score:
        fitted = replace(fitted, score=source.score, reference="trainer")
    spec = make_spec(source, fitted)
    backend, reason, program = backends.generate(fitted.model, backend)
    needed = list(dict.fromkeys([host_target(), *targets]))  # Only this machine's library can be run for the check.
    with ThreadPoolExecutor(len(needed)) as pool:
        libraries = dict(zip(needed, pool.map(lambda target: build_library(program, target), needed), strict=True))
    library = Library([libraries[host_target()]])
    table = check_table(fitted, spec, library, Path(source.check)) if source.check else None
    agreement, self_test = check_probes(fitted, spec, library)

    def add(name: str, data: bytes) -> Member:
        files[f"{folder}/{name}"] = data
        return Member(f"{folder}/{name}", len(data), hashlib.sha256(data).hexdigest())

    source_format, source_bytes = encode_source(fitted.model)
    entry = Entry(
        spec=spec,
        outputs=fitted.model.outputs,
        backend=backend,
        description=fitted.model.description,
        source_format=source_format,
        source=add(SOURCE_FILES[source_format], source_bytes),
        libraries={target: add(f"{target}.so", libraries[target]) for target in targets},
        self_test=self_test,
    )
    return Built(entry, reason, agreement, table)


def _write(manifest: Manifest, files: dict[str, bytes], path: Path) -> None:
    text = msgspec.json.format(msgspec.json.encode(manifest, order="deterministic"), indent=1)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in {MANIFEST_PATH: text, **files}.items():
            info = zipfile.ZipInfo(name)  # Dated 1980, whenever it is built.
            info.external_attr = 0o644 << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    with Bundle(packed.getvalue()):  # Refuses here what a gateway would refuse.
        pass
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(packed.getvalue())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from None
