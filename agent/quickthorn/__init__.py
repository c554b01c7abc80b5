"""Quickthorn's gateway agent: packets in, compiled models, alerts out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quickthorn.errors import InputError
    from quickthorn.flow_export import read_flows
    from quickthorn.model import load_model

__all__ = ["InputError", "load_model", "read_flows"]
__version__ = "0.1.0"

_HOMES = {"InputError": "errors", "load_model": "model", "read_flows": "flow_export"}


def __getattr__(name: str) -> object:
    """Import on use, so that `quickthorn --help` does not wait for NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
