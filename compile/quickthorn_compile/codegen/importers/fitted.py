"""What every importer returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.forest import Forest

Scorer = Callable[[NDArray[Any]], ArrayLike]
"""A trainer's own scores for (n, columns) rows: (n,), or (n, classes). Of two columns, the second counts."""


@dataclass(frozen=True)
class Fitted:
    """A model in the compiler's form, its trainer's own scoring, and what the trainer knows of names."""

    family: str
    model: Forest | DenseModel
    score: Scorer | None = None
    features: tuple[str, ...] | None = None
    classes: tuple[str, ...] | None = None
    threshold: float = 0.5
    reference: str = "trainer"
    """Whose scoring `score` is."""
    categories: dict[int, list[object]] = field(default_factory=dict)
    """For each column that was a data frame's categorical, its values. The trees know each by its place in the list."""


def text_names(names: Iterable[object] | None) -> tuple[str, ...] | None:
    """The names if they are text: numbered classes and columns say nothing."""
    found = () if names is None else tuple(names)
    return tuple(map(str, found)) if found and all(isinstance(name, str) for name in found) else None
