"""`quickthorn train`: one table says which code trains on which kind of data."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from quickthorn.errors import InputError
from quickthorn.model.manifest import TARGETS, Target
from quickthorn_compile.data_kinds import Kind, check_output, kind_of
from quickthorn_compile.learners.catalogue import find_learner
from quickthorn_compile.learners.fitting import check_task, deployable
from quickthorn_compile.learners.settings import Settings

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
    leave_out: tuple[str, ...] = ()
    keep_folds: str | None = None
    exported: bool = False
    bodies: bool = False
    """A gateway reads logs, which have none."""
    target: tuple[Target, ...] = TARGETS
    backend: Literal["auto", "tl2cgen", "vector"] = "auto"

    @property
    def paths(self) -> list[Path]:
        return list(map(Path, self.data))


def train_bundle(job: Job) -> None:
    """Refuse what can be refused before any data is read, then train."""
    learner = find_learner(job.learner)
    deployable(learner)
    check_task(learner, job)
    if job.folds == 1:
        raise InputError("--folds takes 2 or more, or 0 for no cross-validation")
    check_output(Path(job.output), job.paths)
    kind = kind_of(job.paths)
    if job.exported and (kind != "captures" or job.input not in (None, "host")):
        raise InputError("--exported trains a host model from captures")
    trainer = TRAINERS.get((kind, job.input)) or TRAINERS[kind, None]
    if job.epsilon is None:
        job.refuse_privacy_options()
    elif trainer == _TABLES:
        trainer = "quickthorn_compile.privacy.training:train_private"
    resolve_name(trainer)(msgspec.structs.replace(job, learner=learner.name))


def _train_from_captures(job: Job) -> None:
    taken = {"data", "learner", "output", "input", "seed", "folds", "leave_out", "keep_folds", "target", "backend"}
    taken.add("top" if job.input == "packet" else "exported")
    for field in msgspec.structs.fields(job):
        if field.name not in taken and getattr(job, field.name) != field.default:
            raise InputError(
                f"--{field.name.removesuffix('s') if field.name == 'params' else field.name} applies to tables, "
                "not to captures: write a table with `quickthorn flows --cic` and label it"
            )
    resolve_name("quickthorn_compile.hosts.training:train_from_captures")(job)
