"""`quickthorn train --folds`: one learner's scores on held-out rows, before it is fitted to all of them."""

import msgspec

from quickthorn.errors import InputError
from quickthorn_compile.data import Dataset
from quickthorn_compile.learners.training import Job
from quickthorn_compile.study.metrics import METRICS
from quickthorn_compile.study.plan import Experiment
from quickthorn_compile.study.runner import run_trial
from quickthorn_compile.study.summary import print_summary


def cross_validate(data: Dataset, attack: str, job: Job) -> dict[str, object]:
    """Print the scores, and return them for the bundle's training summary."""
    experiment = Experiment.parse(msgspec.structs.asdict(job) | {"learners": [job.learner]})
    trial = run_trial(data, attack, experiment, cost=False)
    if not trial.results:
        raise InputError(f"{data.name} has too few different rows to cross-validate: leave --folds out")
    print_summary([trial])
    result = trial.results[-1]
    return {"split": result.split, "folds": len(result.folds)} | {name: getattr(result, name) for name in METRICS}
