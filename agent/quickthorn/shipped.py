"""The bundles that come with the agent, which a word names wherever a path can."""

import os
from importlib import import_module
from pathlib import Path

SHIPPED = ("default", "records", "packet")


def bundle_path(location: str | os.PathLike[str]) -> Path:
    if location in SHIPPED:
        return Path(import_module("quickthorn.firmware_models").__path__[0], f"{location}.qtm")
    return Path(location)
