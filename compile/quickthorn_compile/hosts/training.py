"""From labelled captures to a bundle of two models: one that detects, and one that names the kind."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from quickthorn.batch import Input
from quickthorn.errors import InputError
from quickthorn.model import BENIGN, Model, load_models
from quickthorn.model.library import host_target
from quickthorn.text import printable
from quickthorn_compile.codegen import ModelSource, build_bundle
from quickthorn_compile.evaluation import as_text, evaluate_traffic, summarise
from quickthorn_compile.hosts import recipe
from quickthorn_compile.hosts.corpus import lessons
from quickthorn_compile.hosts.fitting import Fitter, network_folds
from quickthorn_compile.labels import LabelledFile, labelled_files
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.learners.training import Job

log = logging.getLogger(__name__)

THRESHOLD_FOLDS = 3
COURSES = {
    "host": f"{__name__}:Course",
    "exported": "quickthorn_compile.two_stage.record_course:RecordCourse",
    "packet": "quickthorn_compile.two_stage.packet_course:PacketCourse",
}


class Course:
    """How a model is taught and judged. This is the default model's; a subclass changes what differs."""

    input: Input = "host"

    def fitter(self, files: Sequence[LabelledFile], job: Job) -> Fitter:
        features = recipe.DETECTOR_FEATURES
        return Fitter(list(lessons(files, tuple(features), job.seed)), features, LEARNERS[job.learner], job.seed)

    def folds(self, fitter: Fitter, files: Sequence[LabelledFile], count: int) -> list[frozenset[str]]:
        return network_folds(fitter.lessons, count, {file.network for file in files})

    def notes(self, fitter: Fitter, folds: Sequence[frozenset[str]], left_out: frozenset[str]) -> dict[str, object]:
        """More for the training summary."""
        return {}

    def judge(self, files: Sequence[LabelledFile], models_for: Callable[[str], Sequence[Model]]) -> str:
        return as_text(summarise(evaluate_traffic(files, models_for)))


def train_from_captures(job: Job) -> None:
    if job.input not in (None, "host", "packet"):
        raise InputError(f"captures train host and packet models; for a {job.input} model, give a table")
    course: Course = resolve_name(COURSES["exported" if job.exported else job.input or "host"])()
    if job.learner not in recipe.LEARNERS:
        raise InputError(f"{job.learner} cannot learn from captures: choose one of {', '.join(recipe.LEARNERS)}")
    files = labelled_files(job.paths)
    if unknown := set(job.leave_out) - {file.network for file in files}:
        raise InputError(f"--leave-out names {min(unknown)}, but no capture is from that network")
    files = [file for file in files if file.network not in job.leave_out]
    log.info("metering %d captures, and synthetic traffic to go with them", len(files))
    fitter = course.fitter(files, job)
    folds = course.folds(fitter, files, job.folds or THRESHOLD_FOLDS)
    name = Path(job.output).stem
    if job.folds:
        _cross_validate(course, fitter, folds, files, job)
    log.info("fitting %s to %d rows", job.learner, sum(len(lesson.examples.rows) for lesson in fitter.lessons))
    sources = _sources(course, name, fitter, folds, frozenset(), files)
    detector, _ = build_bundle(sources, job.output, job.target, job.backend)
    log.info("%s alerts at %s", printable(detector.entry.label), detector.entry.spec.threshold)
    log.info("wrote %s for %s", printable(job.output), ", ".join(job.target))


def _sources(
    course: Course,
    name: str,
    fitter: Fitter,
    folds: Sequence[frozenset[str]],
    left_out: frozenset[str],
    files: Sequence[LabelledFile],
) -> list[ModelSource]:
    taught = [file for file in files if file.network not in left_out]
    summary = {
        "learner": fitter.learner.name,
        "networks": sorted({file.network for file in taught}),
        "attack_captures": sum(bool(file.attacks) for file in taught),
        "benign_captures": sum(not file.attacks for file in taught),
        "synthetic_traffic": True,
        "seed": fitter.seed,
    }
    namer, kinds = fitter.namer(left_out)
    others = [fold - left_out for fold in folds if fold - left_out]
    threshold = fitter.threshold(others, left_out)
    return [
        ModelSource(
            fitter.detector(left_out),
            name=name,
            input=course.input,
            features=tuple(fitter.features),
            classes=(BENIGN, "attack"),
            threshold=threshold,
            training=summary | course.notes(fitter, others, left_out),
        ),
        ModelSource(
            namer,
            name=f"{name}-kinds",
            input=course.input,
            features=tuple(fitter.features),
            classes=kinds,
            explains=name,
        ),
    ]


def _cross_validate(
    course: Course, fitter: Fitter, folds: Sequence[frozenset[str]], files: Sequence[LabelledFile], job: Job
) -> None:
    """Judge each network with the real agent and models that never saw it, nor had their threshold set on it."""
    if len(folds) < 2:
        raise InputError("--folds leaves whole networks out, so it needs captures from two networks or more")
    with TemporaryDirectory() as scratch:
        folder = Path(job.keep_folds or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        bundles: dict[str, str] = {}
        for number, fold in enumerate(folds, 1):
            log.info("fold %d of %d leaves out %s", number, len(folds), printable(", ".join(sorted(fold))))
            name = f"fold-{number}"
            build_bundle(_sources(course, name, fitter, folds, fold, files), folder / f"{name}.qtm", [host_target()])
            bundles |= dict.fromkeys(sorted(fold), f"{name}.qtm")
        (folder / "folds.json").write_text(json.dumps(bundles | {"synthetic": "fold-1.qtm"}, indent=1))
        models = {name: load_models(folder / name) for name in set(bundles.values())}
    print(course.judge(files, lambda network: models[bundles[network]]))
