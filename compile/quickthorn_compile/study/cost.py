"""What a model would cost on a gateway: the size of its compiled library, and its time per row."""

import logging
import tempfile
from pathlib import Path

import numpy as np

from quickthorn.bench.timing import time_batches
from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn.model.bundle import Bundle
from quickthorn.model.library import host_target
from quickthorn.text import printable
from quickthorn_compile.codegen import build_bundle
from quickthorn_compile.data import Dataset
from quickthorn_compile.learners.fitting import Trained
from quickthorn_compile.study.results import Cost

log = logging.getLogger(__name__)

BATCH_ROWS = 256
_TIMED_ROWS = 16 * BATCH_ROWS


def compile_for(trained: Trained, target: str) -> bytes | None:
    """None for a model that the compiler refuses, which costs the comparison one figure and not all of them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.qtm")
        try:
            build_bundle([trained.source()], path, [target])
        except InputError as error:
            log.warning("%s has no compiled time or size: %s", trained.learner.name, printable(str(error)))
            return None
        return path.read_bytes()


def measure_cost(bundle: bytes, data: Dataset) -> Cost:
    with Bundle(bundle) as opened:
        entry = opened.manifest.models[0]
    model = load_models(bundle)[0]
    sample = data.take(np.random.default_rng(0).integers(len(data), size=_TIMED_ROWS))
    timing = time_batches(model.predict, sample.with_features(model.features).rows, BATCH_ROWS, budget_s=0.05)
    return Cost(1e9 / timing.rows_per_s, entry.libraries[host_target()].size_bytes, entry.backend, entry.description)
