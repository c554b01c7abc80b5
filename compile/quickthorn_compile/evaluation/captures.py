"""Evaluation on captures, as the command presents it."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.progress import track

from quickthorn.config.schema import load_config
from quickthorn.engine import FLOW_RECORDS
from quickthorn.service.survey import Survey
from quickthorn.site import Site
from quickthorn.text import counted
from quickthorn_compile.evaluation import replay
from quickthorn_compile.evaluation.command import Job, Result
from quickthorn_compile.evaluation.curve import curve_chart
from quickthorn_compile.evaluation.presentation import report_blocks
from quickthorn_compile.evaluation.summary import Report, summarise
from quickthorn_compile.labels import LabelledFile, LabelledTraffic, is_labels_file, labelled_files
from quickthorn_compile.report import Block, Text


def configured_site(config: Path | None) -> Site:
    return Survey("quickthorn", ()).site(load_config(config)) if config else Site()


def with_progress(files: Sequence[LabelledFile]) -> Iterable[LabelledFile]:
    console = Console(stderr=True)
    return track(files, "Replaying", console=console, transient=True, disable=not console.is_terminal)


def evaluate_captures(job: Job) -> Result:
    files = labelled_files(job.paths)
    has_curve = job.charts and {bool(file.attacks) for file in files} == {True, False}
    outcomes = replay.evaluate_traffic(
        _as_the_models_see(with_progress(files), job),
        lambda _: job.models,
        site=configured_site(job.config),
        limits=replay.CURVE_LIMITS if has_curve else replay.RULE_LIMITS,
        shifts=replay.CURVE_SHIFTS if has_curve else (),
    )
    report = summarise(outcomes)
    rules = [replay.rule_name(limit) for limit in replay.RULE_LIMITS]
    blocks = [
        *cautions(job, report.by_network),
        *report_blocks(report, rules, [_curve(job, report)] if has_curve else []),
    ]
    labels = ", ".join(model.label for model in job.models if not model.spec.explains)
    title = f"{labels} on {counted(len(files), 'capture')}"
    return Result(title, replace(report, rivals={name: report.rivals[name] for name in rules}), blocks)


def _as_the_models_see(files: Iterable[LabelledFile], job: Job) -> Iterable[LabelledFile | LabelledTraffic]:
    """A model of flow records is judged on a router's export of the captures."""
    if not any(model.spec.training.get(FLOW_RECORDS) for model in job.models):
        return files
    from quickthorn_compile.two_stage.export import ROUTER
    from quickthorn_compile.two_stage.record_course import exported_files

    return exported_files(files, ROUTER)


def cautions(job: Job, networks: Collection[str]) -> Iterable[Block]:
    if not all(map(is_labels_file, job.paths)):
        yield Text("A capture without a labels file is taken as benign, so each incident in it counts as false.", True)
    trained_on = {str(network) for model in job.models for network in model.spec.training.get("networks", ())}
    if seen := trained_on.intersection(networks):
        yield Text(
            f"The model was trained on {len(seen)} of these {len(networks)} networks, so these figures "
            "flatter it. `quickthorn train --folds` leaves each network out in turn.",
            warning=True,
        )


def _curve(job: Job, report: Report) -> Block:
    threshold = job.models[0].spec.threshold
    model = {
        f"{replay.shifted_threshold(threshold, shift):.5g}": report.rivals[replay.shift_name(shift)]
        if shift
        else report
        for shift in sorted((0, *replay.CURVE_SHIFTS))
    }
    rule = {f"{limit:,}": report.rivals[replay.rule_name(limit)] for limit in replay.CURVE_LIMITS}
    return curve_chart(report, {job.models[0].label: model, "packets a second, per host": rule})
