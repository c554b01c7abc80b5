from pathlib import Path
from typing import Annotated

import typer

from quickthorn_compile.cli import table_options as shared


def compare(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For report.html and results.json.")],
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="[DATA]...", help="Tables, access logs, or labelled captures.")
    ] = None,
    study: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="STUDY", help="A study file. Options override it.")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", envvar="QUICKTHORN_DATA", help="Where a study file's data is.")
    ] = None,
    learners: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Learner names, or `all`. [default: the five trees, logistic, naive-bayes]"),
    ] = None,
    input_: shared.Input = None,
    label: shared.Label = None,
    benign: shared.Benign = None,
    attacks: shared.Attacks = None,
    features: shared.Features = None,
    keep: shared.Keep = None,
    ignore: shared.Ignore = None,
    bodies: shared.Bodies = None,
    proxies: shared.Proxies = None,
    task: shared.Task = None,
    scale: shared.Scale = None,
    undersample: shared.Undersample = None,
    select: shared.Select = None,
    top: shared.Top = None,
    threshold: shared.Threshold = None,
    params: shared.Params = None,
    epsilon: Annotated[
        list[str] | None, typer.Option(metavar="E,E", help="Also train with each differential-privacy budget.")
    ] = None,
    bounds: shared.Bounds = None,
    unit: shared.Unit = None,
    device_rows: shared.DeviceRows = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", help="Draw the folds and any noise anew N times. [default: 1]")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="HOW", help="stratified, shuffled, group or time. [default: stratified]")
    ] = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="[default: 5]")] = None,
    group: shared.Group = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column for a split by time.")] = None,
    duplicates: Annotated[
        str | None,
        typer.Option(metavar="HOW", help="Identical rows stay together in a fold; or drop them; or let them straddle."),
    ] = None,
    seed: shared.Seed = None,
    cost: Annotated[bool, typer.Option(help="Compile each learner, to measure its size and time per row.")] = True,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help="Fits at once. Each needs its own memory.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the fits to this Dask scheduler.")
    ] = None,
) -> None:
    """Cross-validate learners on a table, and report their quality beside their cost on a gateway."""
    options = dict(locals())

    from quickthorn_compile.study.compare import run_study
    from quickthorn_compile.study.plan import plan_study
    from quickthorn_compile.study.runner import Workers
    from quickthorn_compile.study.summary import print_summary

    options["input"] = options.pop("input_")
    plan = plan_study(study, data or [], data_dir, options)
    print_summary(run_study(plan, output, Workers(jobs, scheduler), cost=cost))
    typer.echo(f"Wrote {output / 'report.html'} and {output / 'results.json'}", err=True)
