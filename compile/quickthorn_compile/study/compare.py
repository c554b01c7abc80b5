"""`quickthorn compare`: runs a study and writes its report and results."""

from pathlib import Path

import msgspec

from quickthorn_compile.study.plan import Study
from quickthorn_compile.study.report import render_report
from quickthorn_compile.study.results import Trial
from quickthorn_compile.study.runner import Workers, run_experiments


def run_study(study: Study, folder: Path, workers: Workers, *, cost: bool = True) -> list[Trial]:
    folder.mkdir(parents=True, exist_ok=True)
    trials = run_experiments(study.experiments, workers, cost=cost)
    results = [result for trial in trials for result in trial.results]
    (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results), indent=1) + b"\n")
    (folder / "report.html").write_text(render_report(study, trials), encoding="utf-8")
    return trials
