"""The options that `train` and `compare` share. Each is None unless given, so that a study file's value stands."""

from typing import Annotated, Any

import typer


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Input = Annotated[
    str | None, _option("INPUT", "What a row describes: host, flow, packet or request. [default: by DATA]", "--input")
]
Label = Annotated[str | None, _option("COLUMN", "The label column, where it is not plain.")]
Benign = Annotated[list[str] | None, _option("A,B", "The classes that are benign, where that is not plain.")]
Attacks = Annotated[list[str] | None, _option("A,B", "Use only these attack classes; * is a wildcard.")]
Features = Annotated[list[str] | None, _option("A,B", "Use exactly these columns.")]
Keep = Annotated[list[str] | None, _option("A,B", "Use these columns although they are addresses, times or ids.")]
Ignore = Annotated[list[str] | None, _option("A,B", "Leave these columns out.")]
Bodies = Annotated[
    bool | None,
    typer.Option(help="Use the bodies in a table of web requests. [default: only to compare]", show_default=False),
]
Proxies = Annotated[list[str] | None, _option("A,B", "Access logs: the proxies whose X-Forwarded-For is believed.")]
Group = Annotated[str | None, _option("COLUMN", "The column that names a row's device, site or capture.")]
Task = Annotated[str | None, _option("KIND", "binary, multiclass or per-attack. [default: binary]")]
Scale = Annotated[str | None, _option("HOW", "min-max, or log and then min-max. [default: by learner]")]
Undersample = Annotated[
    bool | None, typer.Option("--undersample", help="Train on equally many rows of each class.", show_default=False)
]
Select = Annotated[str | None, _option("HOW", "Select features by correlation, splits or permutation.")]
Top = Annotated[int | None, _option("K", "Keep the K best features.")]
Threshold = Annotated[float | None, _option("SCORE", "The score, between 0 and 1, from which a row is an attack.")]
Params = Annotated[
    list[str] | None, _option("NAME=VALUE", "A parameter of the learner, such as max_depth=6.", "--param")
]
Seed = Annotated[int | None, _option("N", "Seeds the folds, the sampling and the learners. [default: 0]")]
Bounds = Annotated[
    list[str] | None, _option("NAME=LOW:HIGH", "With --epsilon: a feature's public range, or A|B|C; * is a wildcard.")
]
Unit = Annotated[str | None, _option("UNIT", "What --epsilon protects: a row, or a device of --group. [default: row]")]
DeviceRows = Annotated[int | None, _option("N", "With --unit device: the most rows used of each. [default: 10]")]
