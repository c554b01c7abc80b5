"""From a bundle to models that are known to score rightly on this machine."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model.bundle import Bundle, BundleLocation
from quickthorn.model.library import Library, host_target
from quickthorn.model.manifest import BENIGN, Entry
from quickthorn.model.preprocessing import Rows
from quickthorn.model.rows import as_rows

SELF_TEST_ROWS = 64
"""A block of the vector kernel. A single row then takes its other path."""


class Model:
    """One compiled model. Several threads may call it at once."""

    def __init__(self, entry: Entry, library: Library) -> None:
        self.spec = entry.spec
        self.features = entry.spec.features
        self.label = entry.label
        self.library = library
        self._direct = None if entry.spec.preprocessing else library.scores
        classes = entry.spec.classes
        self._benign = classes.index(BENIGN) if BENIGN in classes else None
        self._attacks = np.flatnonzero([name != BENIGN for name in classes])

    def predict(self, rows: Any) -> Rows:
        """Score (n, features) rows as the trainer would: (n,) for two classes, else (n, classes).

        A C-contiguous float32 array is used as it is, and anything else is rounded to one. A data frame or a
        mapping gives its columns by name. NaN is a missing value.
        """
        scores: Rows | None = self._direct(rows) if self._direct else None
        if scores is not None:
            return scores
        preprocessing = self.spec.preprocessing
        rows = as_rows(rows, self.features, preprocessing)
        return self.library.predict(preprocessing.apply(rows) if preprocessing else rows)

    def attack_scores(self, rows: Any) -> tuple[Rows, NDArray[np.intp]]:
        """For each row, the score of its being any attack, and the index in `spec.classes` of the likeliest one.

        A model with no benign class gives the score of its likeliest class.
        """
        scores = self.predict(rows)
        if scores.ndim == 1:
            if self._benign is not None:
                return 1 - scores if self._benign else scores, self._attacks.repeat(len(scores))
            scores = np.column_stack([1 - scores, scores])
        likeliest = self._attacks[scores[:, self._attacks].argmax(axis=1)]
        return scores.max(axis=1) if self._benign is None else 1 - scores[:, self._benign], likeliest


def load_model(path: BundleLocation) -> Model:
    """The first model of a bundle, or of the shipped one for "default". Loading a bundle runs its code."""
    with Bundle(path) as bundle:
        bundle.verify()
        return _load(bundle, bundle.manifest.models[0])


def load_models(path_or_bytes: BundleLocation) -> list[Model]:
    """Every model of a bundle, each checked against its hash and self-tested."""
    with Bundle(path_or_bytes) as bundle:
        bundle.verify()
        return [_load(bundle, entry) for entry in bundle.manifest.models]


def _load(bundle: Bundle, entry: Entry) -> Model:
    target = host_target()
    if target not in entry.libraries:
        raise InputError(
            f"{bundle.name} has no library for this CPU ({target}), only for {', '.join(entry.libraries)}: "
            f"rebuild it with `quickthorn compile --target {target}`"
        )
    try:
        library = Library(bundle.chunks(entry.libraries[target]))
    except InputError as error:
        raise InputError(f"{bundle.name}: {error}") from None
    if not _passes_self_test(entry, library):
        raise InputError(
            f"{bundle.name}: model {entry.spec.name} fails its self-test on this machine: "
            "rebuild it with `quickthorn compile`"
        )
    return Model(entry, library)


def _passes_self_test(entry: Entry, library: Library) -> bool:
    if (library.columns, library.outputs) != (entry.spec.columns, entry.outputs):
        return False
    test = entry.self_test
    repeats = math.ceil(SELF_TEST_ROWS * 4 * library.outputs / len(test.scores))
    rows = np.frombuffer(test.rows * repeats, "<f4").reshape(-1, library.columns)
    expected = np.frombuffer(test.scores * repeats, "<f4").tolist()
    scores = library.predict(rows).ravel().tolist() + library.predict(rows[:1]).ravel().tolist()
    pairs = zip(scores, expected + expected[: library.outputs], strict=True)
    return all(math.isclose(score, wanted, rel_tol=1e-6, abs_tol=1e-7) for score, wanted in pairs)
