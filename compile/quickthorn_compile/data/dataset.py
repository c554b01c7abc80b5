"""Labelled rows, as every learner takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quickthorn.batch import Input
from quickthorn.model.manifest import BENIGN


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    input: Input | None = None
    features: tuple[str, ...]
    rows: NDArray[np.float32]
    """Raw values, as `Model.predict` takes them: text is its `category_code`, and a missing value is NaN."""
    categories: dict[str, dict[float, str]] = field(default_factory=dict)
    """For each feature that is text, the text of each code."""
    labels: NDArray[np.int32]
    classes: tuple[str, ...]
    """Benign first."""
    groups: NDArray[np.intp] | None = None
    times: NDArray[np.float64] | None = None
    identities: NDArray[np.intp] | None = None
    """Where the features sum up a longer record, such as a web request: a number that identical records share."""
    revisions: dict[str, int] = field(default_factory=dict)
    """For features that are named as the agent's flow features are, but measured otherwise."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The table's other columns, each with the reason."""
    notes: tuple[str, ...] = ()
    """What became of rows that the table has and these do not."""

    def __len__(self) -> int:
        return len(self.rows)

    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, np.bincount(self.labels, minlength=len(self.classes)).tolist(), strict=True))

    def take(self, rows: NDArray[np.intp]) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        times = None if self.times is None else self.times[rows]
        identities = None if self.identities is None else self.identities[rows]
        return replace(
            self, rows=self.rows[rows], labels=self.labels[rows], groups=groups, times=times, identities=identities
        )

    def with_features(self, names: Sequence[str]) -> "Dataset":
        if tuple(names) == self.features:
            return self
        columns = [self.features.index(name) for name in names]
        return replace(self, features=tuple(names), rows=self.rows.take(columns, axis=1))

    def without_empty_classes(self) -> "Dataset":
        present = np.union1d([0], self.labels)
        labels = np.searchsorted(present, self.labels).astype(np.int32)
        return replace(self, labels=labels, classes=tuple(self.classes[code] for code in present))

    def binary(self) -> "Dataset":
        """All attacks as one class, which keeps its name if there is only the one."""
        if len(self.classes) == 2:
            return self
        return replace(self, labels=(self.labels > 0).astype(np.int32), classes=(BENIGN, "attack"))

    def against_benign(self, attack: str) -> "Dataset":
        wanted = (self.labels == 0) | (self.labels == self.classes.index(attack))
        return self.take(np.flatnonzero(wanted)).without_empty_classes()

    def twins(self) -> NDArray[np.intp]:
        """For each row a number, counted from 0, that it shares with exactly the rows of the same record."""
        if self.identities is not None:
            return np.asarray(pd.factorize(self.identities)[0], dtype=np.intp)
        hashes = pd.util.hash_pandas_object(pd.DataFrame(self.rows, copy=False), index=False)
        return np.asarray(pd.factorize(hashes)[0], dtype=np.intp)
