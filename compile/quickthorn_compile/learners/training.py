"""`quickthorn train`: one table says which code trains on which kind of data."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from quickthorn.errors import InputError
from quickthorn.model.manifest import TARGETS, Target
from quickthorn_compile.data.files import first_bytes
from quickthorn_compile.labels import is_labels_file
from quickthorn_compile.learners.catalogue import find_learner
from quickthorn_compile.learners.fitting import check_task, deployable
from quickthorn_compile.learners.settings import Settings

Kind = Literal["captures", "tables"]
_CAPTURE_MAGIC = (b"\xa1\xb2\xc3\xd4", b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x4d\x3c\xb2\xa1", b"\n\r\r\n")

_TABLES = "quickthorn_compile.learners.deploy:train_from_tables"
_CAPTURES = f"{__name__}:_train_from_captures"
TRAINERS: dict[tuple[Kind, str | None], str] = {
    ("tables", None): _TABLES,
    ("captures", None): _CAPTURES,
    ("captures", "request"): _TABLES,
}
"""By kind of data and `--input`, the function that takes the Job. None stands for every input that is not listed."""


class Job(Settings, frozen=True, kw_only=True):
    data: list[str]
    learner: str
    output: str
    epsilon: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    folds: Annotated[int, Meta(ge=0, le=100)] = 0
    target: tuple[Target, ...] = TARGETS
    backend: Literal["auto", "tl2cgen", "vector"] = "auto"

    @property
    def paths(self) -> list[Path]:
        return list(map(Path, self.data))


def _kind(path: Path) -> Kind:
    is_capture = not path.is_dir() and first_bytes(path, 4) in _CAPTURE_MAGIC
    return "captures" if is_capture or is_labels_file(path) else "tables"


def train_bundle(job: Job) -> None:
    """Refuse what can be refused before any data is read, then train."""
    learner = find_learner(job.learner)
    deployable(learner)
    check_task(learner, job)
    if job.folds == 1:
        raise InputError("--folds takes 2 or more, or 0 for no cross-validation")
    output = Path(job.output)
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: name a file in a folder that exists")
    if output.resolve() in [path.resolve() for path in job.paths]:
        raise InputError(f"{output} is the data: name another file for the bundle")
    kind, *others = set(map(_kind, job.paths))
    if others:
        raise InputError("DATA mixes captures and tables: train on one kind at a time")
    trainer = TRAINERS.get((kind, job.input)) or TRAINERS[kind, None]
    resolve_name(trainer)(msgspec.structs.replace(job, learner=learner.name))


def _train_from_captures(job: Job) -> None:
    taken = {"data", "learner", "output", "input", "seed", "folds", "target", "backend"}
    for field in msgspec.structs.fields(job):
        if field.name not in taken and getattr(job, field.name) != field.default:
            raise InputError(
                f"--{field.name.removesuffix('s') if field.name == 'params' else field.name} applies to tables, "
                "not to captures: write a table with `quickthorn flows` and label it"
            )
    resolve_name("quickthorn_compile.hosts:train_from_captures")(
        job.paths,
        learner=job.learner,
        output=Path(job.output),
        input=job.input or "host",
        seed=job.seed,
        folds=job.folds,
        targets=job.target,
        backend=job.backend,
    )
