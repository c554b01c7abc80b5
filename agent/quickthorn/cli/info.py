import json
from typing import Annotated

import typer


def info(
    bundle: Annotated[str, typer.Argument(metavar="BUNDLE", help='A .qtm file, or "default" for the shipped one.')],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole manifest as JSON.")] = False,
) -> None:
    """Show what a bundle holds, without running any of its code."""
    from quickthorn.model.describe import bundle_facts, bundle_lines

    print(json.dumps(bundle_facts(bundle), indent=2) if as_json else "\n".join(bundle_lines(bundle)))
