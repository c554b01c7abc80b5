"""Quickthorn's workstation side: trains models and compiles them into bundles for the gateway."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quickthorn_compile.codegen import compile_model

__all__ = ["compile_model"]


def __getattr__(name: str) -> object:
    """Import on use, so that `quickthorn --help` works, and quickly, without the training libraries."""
    if name != "compile_model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from quickthorn_compile.codegen import compile_model

    return compile_model
