from pathlib import Path
from typing import Annotated

import typer


def bench(
    bundles: Annotated[
        list[str] | None, typer.Argument(metavar="[BUNDLE]...", help="Bundles to time. Default: the shipped one.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Time the models on these rows instead of synthetic ones.")
    ] = None,
    capture: Annotated[
        Path | None,
        typer.Option(
            "--read", "-r", metavar="CAPTURE", help="Time the agent on this capture instead of synthetic ones."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, which --compare reads.")] = False,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="RESULT.json...", help="Show saved results side by side, and beside any bundles named."),
    ] = None,
) -> None:
    """Measure what models and the whole agent cost on this device."""
    from quickthorn.bench.results import encode_results
    from quickthorn.bench.run import gather_results
    from quickthorn.bench.table import print_results

    results = gather_results(bundles or [], compare or [], data, capture)
    if as_json:
        print(encode_results(results))
    else:
        print_results(results)
