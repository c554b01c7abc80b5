from pathlib import Path
from typing import Annotated

import typer

from quickthorn.text import printable


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def compile_(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="An XGBoost, LightGBM or CatBoost file, a Treelite checkpoint, or a bundle to rebuild.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The .qtm file to write.")],
    target: Annotated[
        list[str] | None, typer.Option(metavar="CPU", help="x86_64, aarch64 or armv7; repeat it. Default: all three.")
    ] = None,
    backend: Annotated[str, typer.Option(metavar="NAME", help="auto, vector or tl2cgen.")] = "auto",
    input_: Annotated[
        str | None,
        typer.Option("--input", metavar="INPUT", help="host, flow, packet or request. Default: by the features."),
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="The model's columns, in order. Default: the model's own names.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The model's classes, in order, with the harmless one as benign.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="Alert from this attack score up. Default: 0.5.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The model's name in alerts. Default: its family.")
    ] = None,
    check: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Also compare on these rows, and report what rounding to float32 changes."),
    ] = None,
) -> None:
    """Compile a tree model into a bundle, checked against its trainer."""
    from quickthorn_compile.codegen import ALL, compile_model
    from quickthorn_compile.codegen.summary import summary_lines

    options = {"input": input_, "features": _names(features), "classes": _names(classes)}
    given = options | {"threshold": threshold, "name": name, "check": check}
    for built in compile_model(model, output, target or ALL, backend, **given):
        print(*map(printable, summary_lines(built)), sep="\n")
    print(printable(f"Wrote {output}"))
