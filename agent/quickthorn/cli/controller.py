"""`quickthorn controller`."""

from pathlib import Path
from typing import Annotated

import typer


def controller(
    config: Annotated[
        Path, typer.Option("--config", "-c", metavar="CONFIG", help="A config file with a `controller` section.")
    ],
) -> None:
    """Run the OpenFlow controller: score flow records, and divert suspects to an edge agent."""
    from quickthorn.sdn.command import run_controller

    run_controller(config)
