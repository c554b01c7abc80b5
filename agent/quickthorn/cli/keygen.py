from pathlib import Path
from typing import Annotated

from typer import Option


def keygen(output: Annotated[Path, Option("--output", "-o", metavar="KEY", help="The new private key.")]) -> None:
    """Make a key pair for signing model updates."""
    from quickthorn.fleet.key_files import create_key, public_path

    key = create_key(output)
    print(f"# Wrote the private key {output} and the public key {public_path(output)}.")
    print("# Whoever has the private key can run code on each gateway whose config holds:")
    print(f"updates:\n  trusted_keys:\n    - {key.public}")
