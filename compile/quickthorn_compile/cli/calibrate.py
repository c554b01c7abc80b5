from pathlib import Path
from typing import Annotated

import typer


def calibrate(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="A site's normal traffic: captures, `run --record` files or access logs."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The site's bundle, to write.")],
    model: Annotated[
        str | None, typer.Option(metavar="BUNDLE", help="The bundle to start from. [default: default]")
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Take all of it for normal, even what looks like an attack.")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="CONFIG", help="A gateway's config, for its trusted proxies."),
    ] = None,
) -> None:
    """Fit the default model to one site: quiet its false alarms, and learn its normal."""
    from quickthorn_compile.calibration import command

    command.calibrate(data, output, model, trust=trust, config=config)
