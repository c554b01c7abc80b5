"""From labelled captures to a bundle of two models: one that detects, and one that names the kind."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from quickthorn.errors import InputError
from quickthorn.model import BENIGN, load_models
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


def train_host_models(job: Job) -> None:
    if job.input not in (None, "host"):
        raise InputError(f"captures train host and packet models; for a {job.input} model, give a table")
    if job.learner not in recipe.LEARNERS:
        raise InputError(f"{job.learner} cannot learn from captures: choose one of {', '.join(recipe.LEARNERS)}")
    files = labelled_files(job.paths)
    if unknown := set(job.leave_out) - {file.network for file in files}:
        raise InputError(f"--leave-out names {min(unknown)}, but no capture is from that network")
    files = [file for file in files if file.network not in job.leave_out]
    log.info("metering %d captures, and synthetic traffic to go with them", len(files))
    features = recipe.DETECTOR_FEATURES
    fitter = Fitter(list(lessons(files, tuple(features), job.seed)), features, LEARNERS[job.learner], job.seed)
    folds = network_folds(fitter.lessons, job.folds or THRESHOLD_FOLDS, {file.network for file in files})
    name = Path(job.output).stem
    if job.folds:
        _cross_validate(fitter, folds, files, job)
    log.info("fitting %s to %d rows", job.learner, sum(len(lesson.examples.rows) for lesson in fitter.lessons))
    detector, _ = build_bundle(_sources(name, fitter, folds, frozenset(), files), job.output, job.target, job.backend)
    log.info("%s alerts at %s", printable(detector.entry.label), detector.entry.spec.threshold)
    log.info("wrote %s for %s", printable(job.output), ", ".join(job.target))


def _sources(
    name: str, fitter: Fitter, folds: Sequence[frozenset[str]], left_out: frozenset[str], files: Sequence[LabelledFile]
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
    threshold = fitter.threshold([fold - left_out for fold in folds if fold - left_out], left_out)
    return [
        ModelSource(
            fitter.detector(left_out),
            name=name,
            input="host",
            features=tuple(fitter.features),
            classes=(BENIGN, "attack"),
            threshold=threshold,
            training=summary,
        ),
        ModelSource(
            namer, name=f"{name}-kinds", input="host", features=tuple(fitter.features), classes=kinds, explains=name
        ),
    ]


def _cross_validate(fitter: Fitter, folds: Sequence[frozenset[str]], files: Sequence[LabelledFile], job: Job) -> None:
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
            build_bundle(_sources(name, fitter, folds, fold, files), folder / f"{name}.qtm", [host_target()])
            bundles |= dict.fromkeys(sorted(fold), f"{name}.qtm")
        (folder / "folds.json").write_text(json.dumps(bundles | {"synthetic": "fold-1.qtm"}, indent=1))
        models = {name: load_models(folder / name) for name in set(bundles.values())}
    print(as_text(summarise(evaluate_traffic(files, lambda network: models[bundles[network]]))))
