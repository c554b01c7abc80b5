"""Runs every fold of every learner through joblib: here, in worker processes, or on a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import msgspec
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from quickthorn.errors import InputError
from quickthorn.model.library import host_target
from quickthorn.text import printable
from quickthorn_compile.data import Dataset, load_dataset
from quickthorn_compile.data.describe import describe, giveaway_warnings
from quickthorn_compile.data.giveaways import find_giveaways
from quickthorn_compile.learners.fitting import tasks
from quickthorn_compile.study.cost import measure_cost
from quickthorn_compile.study.plan import Experiment
from quickthorn_compile.study.results import FoldScore, Trial
from quickthorn_compile.study.scoring import mean_curves, score_fold, select_on_fold, summarise
from quickthorn_compile.study.splits import Fold, make_folds

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 10


class Workers(NamedTuple):
    jobs: int = 1
    scheduler: str | None = None


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {str(error).splitlines()[0]}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no workers") from None
        yield client


def run_experiments(experiments: list[Experiment], workers: Workers, *, cost: bool) -> list[Trial]:
    trials = []
    said: set[str] = set()
    with ExitStack() as stack:
        client = stack.enter_context(_cluster(workers.scheduler)) if workers.scheduler else None
        for experiment in experiments:
            if experiment.splitting == "time":
                experiment = msgspec.structs.replace(experiment, time=experiment.time or "")
            whole = load_dataset(list(map(Path, experiment.data)), experiment, seed=experiment.seed)
            if len(whole.classes) < 2:
                raise InputError(f"{whole.name} has no attack rows: add a table that has some")
            giveaways = find_giveaways(whole)
            _say_once(said, logging.INFO, describe(whole))
            _say_once(said, logging.WARNING, giveaway_warnings(giveaways))
            for attack, data in tasks(whole, experiment):
                backend = {"backend": "dask", "client": client, "scatter": [data]} if client else {}
                with joblib.parallel_config(n_jobs=-1 if client else workers.jobs, **backend):
                    trial = run_trial(data, attack, experiment, cost=cost)
                per_attack = experiment.task == "per-attack"
                trial.description[:0] = describe(data if per_attack else whole)
                trial.giveaways.extend(find_giveaways(data) if per_attack else giveaways)
                trials += [trial] if trial.results else []
    if not trials:
        raise InputError("no attack has enough different rows to train on some and test on others")
    return trials


def _say_once(said: set[str], level: int, lines: list[str]) -> None:
    for line in lines:
        if line not in said:
            log.log(level, "%s", printable(line))
    said.update(lines)


def _draw_folds(data: Dataset, experiment: Experiment) -> list[tuple[Fold, Experiment]]:
    """Each fold with the settings to fit it under, since every repeat has a seed of its own."""
    straddle = experiment.duplicates == "straddle"
    return [
        (fold, msgspec.structs.replace(experiment, seed=seed))
        for seed in range(experiment.seed, experiment.seed + experiment.repeats)
        for fold in make_folds(data, experiment.splitting, experiment.folds, seed, straddle=straddle)
    ]


def run_trial(data: Dataset, attack: str, experiment: Experiment, *, cost: bool) -> Trial:
    """It has no results if no fold can be made."""
    if data.groups is not None and not (experiment.split or experiment.time):
        experiment = msgspec.structs.replace(experiment, split="group")
    trial = Trial(experiment, attack, [], [], [], {})
    folds = _draw_folds(data, experiment)
    if len(folds) < (wanted := experiment.folds * experiment.repeats):
        trial.description.append(
            f"Only {len(folds)} of {wanted} folds have rows to test, and both benign rows and attacks to train on."
        )
        log.warning("%s: %s", printable(data.name if attack == "all" else attack), trial.description[-1])
    if not folds:
        return trial
    # Private fits go first, so that a learner with no private form is refused before time is spent.
    entries = [(learner, epsilon) for epsilon in (*experiment.epsilon, None) for learner in experiment.learners]
    scored = _score_all(data, folds, entries, host_target() if cost else None, trial.part)
    for learner in experiment.learners:
        for epsilon in (None, *experiment.epsilon):
            scores = scored[learner, epsilon]
            result = summarise(scores, data, attack, learner, epsilon, experiment)
            result.compiled = measure_cost(scores[0].bundle, data) if scores[0].bundle else None
            trial.results.append(result)
            if curves := mean_curves(scores):
                trial.curves[result.title] = curves
    return trial


def _score_all(
    data: Dataset,
    folds: list[tuple[Fold, Experiment]],
    entries: list[tuple[str, float | None]],
    target: str | None,
    title: str,
) -> dict[tuple[str, float | None], list[FoldScore]]:
    experiment = folds[0][1]
    selections: list[tuple[str, ...] | None] = [None] * len(folds)
    if experiment.selection:
        selections = joblib.Parallel()(joblib.delayed(select_on_fold)(data, *each) for each in folds)
    compiled = (None, *experiment.epsilon[-1:])  # noise changes a model's numbers, and hardly its cost
    calls = [
        joblib.delayed(score_fold)(
            *(data, fold, learner, settings, epsilon),
            selected=selected if epsilon is None else None,
            target=target if number == 0 and epsilon in compiled else None,
        )
        for learner, epsilon in entries
        for number, ((fold, settings), selected) in enumerate(zip(folds, selections, strict=True))
    ]
    scores = joblib.Parallel(return_as="generator")(calls)
    console = Console(stderr=True)
    scored: dict[tuple[str, float | None], list[FoldScore]] = {}
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=len(calls))
        for number, (learner, epsilon) in enumerate(entries, 1):
            doing = printable(f"{title}: {learner}" if title else learner)
            progress.update(bar, description=escape(doing))
            if not console.is_terminal and epsilon is None:
                log.info("%s (%d of %d)", doing, number, len(entries))
            for score in islice(scores, len(folds)):
                scored.setdefault((learner, epsilon), []).append(score)
                progress.advance(bar)
    list(scores)  # joblib gives its workers back when the generator ends
    return scored
