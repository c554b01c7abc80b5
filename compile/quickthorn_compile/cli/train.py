from pathlib import Path
from typing import Annotated

import typer

from quickthorn_compile.cli import table_options as shared


def train(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Tables, access logs, or labelled captures.")],
    learner: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="xgboost, lightgbm, catboost, random-forest, cart, sgd, naive-bayes, logistic, lda, linear-svm, "
            "iforest, hbos, pca or autoencoder.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The bundle to write.")],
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
    group: shared.Group = None,
    epsilon: Annotated[
        float | None, typer.Option(metavar="E", help="Train with this differential-privacy budget.")
    ] = None,
    bounds: shared.Bounds = None,
    unit: shared.Unit = None,
    device_rows: shared.DeviceRows = None,
    folds: Annotated[
        int, typer.Option(metavar="N", min=0, help="Cross-validate first; captures are split by network.")
    ] = 0,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="NETWORK", help="Captures only: do not train on this network.")
    ] = None,
    keep_folds: Annotated[
        str | None, typer.Option(metavar="DIR", help="Captures only: keep each fold's bundle in this folder.")
    ] = None,
    exported: Annotated[
        bool,
        typer.Option("--exported", help="Captures only: learn from their flow export, for --ipfix and controller."),
    ] = False,
    seed: shared.Seed = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="CPU", help="x86_64, aarch64 or armv7. [default: all three]")
    ] = None,
    backend: Annotated[str, typer.Option(metavar="NAME", help="auto, tl2cgen or vector.")] = "auto",
) -> None:
    """Train a model and compile it into a bundle that a gateway can run."""
    options = dict(locals())

    from quickthorn_compile.learners.training import Job, train_bundle

    options["input"] = options.pop("input_")
    train_bundle(Job.parse(options | {"data": list(map(str, data)), "output": str(output)}))
