from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Labels files, benign captures, labelled tables or access logs."),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="BUNDLE", help="A bundle to judge; repeat it to run several. [default: default]"),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    html: Annotated[
        Path | None, typer.Option("--html", "-o", metavar="FILE", help="Also write a page, with charts.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config", "-c", metavar="CONFIG", help="A gateway's config, for its home networks and ignore list."
        ),
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="A table's label column.")] = None,
    benign: Annotated[list[str] | None, typer.Option(metavar="A,B", help="A table's benign classes.")] = None,
) -> None:
    """Measure what a model finds, and how often it is wrong, on labelled data."""
    from quickthorn_compile.evaluation import command

    print(command.evaluate(data, model or [], as_json=json, page=html, config=config, label=label, benign=benign or ()))
