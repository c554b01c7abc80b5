"""From tables to a bundle."""

import logging

from quickthorn.features import missing_features
from quickthorn.text import printable
from quickthorn_compile.codegen import Built, ModelSource, build_bundle
from quickthorn_compile.data import Dataset, load_dataset
from quickthorn_compile.data.cic_release import FOREIGN
from quickthorn_compile.data.describe import describe, giveaway_warnings
from quickthorn_compile.data.giveaways import find_giveaways
from quickthorn_compile.data.names import listed
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.learners.fitting import fit, tasks
from quickthorn_compile.learners.training import Job
from quickthorn_compile.study.cross_validation import cross_validate

log = logging.getLogger(__name__)


def train_from_tables(job: Job) -> None:
    needs_labels = LEARNERS[job.learner].learns_from == "labels" or job.task == "per-attack" or bool(job.folds)
    data = load_dataset(job.paths, job, seed=job.seed, needs_labels=needs_labels)
    _introduce(data)
    labels: dict[str, object] = {"labels": {"column": job.label, "benign": job.benign, "attacks": data.classes[1:]}}
    sources = []
    for attack, rows in tasks(data, job):
        held_out = {"cross_validation": cross_validate(rows, attack, job)} if job.folds else {}
        trained = fit(rows, job.learner, job)
        training = trained.training | held_out | labels
        name = f"{job.learner}-{attack}" if job.task == "per-attack" else job.learner
        revisions = {feature: data.revisions[feature] for feature in trained.features if feature in data.revisions}
        sources.append(trained.source(name, input=data.input, training=training, revisions=revisions))
    write_bundle(sources, job)


def write_bundle(sources: list[ModelSource], job: Job) -> None:
    for built in build_bundle(sources, job.output, job.target, job.backend):
        _announce(built)
    log.info("wrote %s for %s", printable(job.output), ", ".join(job.target))


def _introduce(data: Dataset) -> None:
    for line in describe(data):
        log.info("%s", printable(line))
    for line in giveaway_warnings(find_giveaways(data)):
        log.warning("%s", printable(line))


def _announce(built: Built) -> None:
    spec = built.entry.spec
    log.info(
        "%s: %d %s features; %s; gives the trainer's scores to within %.0e",
        *(printable(built.entry.label), len(spec.features), spec.input, built.entry.description),
        max(built.agreement.largest_difference, 1e-9),
    )
    if missing := missing_features(spec):
        log.warning(
            "`quickthorn run` cannot compute %s, so it will refuse this model; load_model, evaluate and bench take it",
            printable(listed(missing, 5)),
        )
    if foreign := [name for name in missing if spec.revisions.get(name) == FOREIGN]:
        log.warning(
            "the agent has its own %s, but this table is not as CICFlowMeter writes it, so the units may differ",
            listed(foreign, 5),
        )
