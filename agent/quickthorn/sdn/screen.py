"""Stage 1: scores what the collector plays, at a threshold that is meant to miss nothing."""

import copy
from collections.abc import Sequence

from msgspec.structs import replace

from quickthorn.batch import Batch
from quickthorn.errors import InputError
from quickthorn.features import missing_features
from quickthorn.incidents.flagging import Flag, detectors_of
from quickthorn.meter.pipeline import Pipeline
from quickthorn.model import Model
from quickthorn.site import Site

DIVERT_THRESHOLD = "divert_threshold"
"""In a model's training summary. Its own threshold is for alerting with no second stage."""


class Screen:
    """Feed and advance the `pipeline`, and `take` the flags."""

    def __init__(self, models: Sequence[Model], site: Site, key: int = 0) -> None:
        for model in models:
            if model.spec.input != "host" or missing_features(model.spec):
                raise InputError(f"model {model.label} cannot score flow records: train one with --exported")
        self._detectors = detectors_of([_keen(model) for model in models])
        self._flags: list[Flag] = []
        self.pipeline = Pipeline(self._flag, key=key)
        self.pipeline.configure({"host": ()}, site)

    def take(self) -> list[Flag]:
        flags, self._flags = self._flags, []
        return flags

    def _flag(self, batch: Batch) -> None:
        for detector in self._detectors:
            self._flags += detector.flags(batch)


def _keen(model: Model) -> Model:
    keen = copy.copy(model)
    keen.spec = replace(model.spec, threshold=model.spec.training.get(DIVERT_THRESHOLD, model.spec.threshold))
    return keen
