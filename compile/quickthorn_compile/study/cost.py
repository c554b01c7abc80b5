"""What a model would cost on a gateway: the size of its compiled library, and its time per row."""

import tempfile
import time
from pathlib import Path

import numpy as np

from quickthorn.model import load_models
from quickthorn.model.bundle import Bundle
from quickthorn.model.library import host_target
from quickthorn_compile.codegen import build_bundle
from quickthorn_compile.data import Dataset
from quickthorn_compile.learners.fitting import Trained
from quickthorn_compile.study.results import Cost

BATCH_ROWS = 256
_TIMED_ROWS = 16 * BATCH_ROWS


def compile_for(trained: Trained, target: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.qtm")
        build_bundle([trained.source()], path, [target])
        return path.read_bytes()


def measure_cost(bundle: bytes, data: Dataset) -> Cost:
    with Bundle(bundle) as opened:
        entry = opened.manifest.models[0]
    model = load_models(bundle)[0]
    sample = np.random.default_rng(0).integers(len(data), size=_TIMED_ROWS)
    rows = data.take(sample).with_features(model.features).rows
    best = 1e9
    for _ in range(5):
        t = time.process_time()
        for b in np.split(rows, 16):
            model.predict(b)
        best = min(best, time.process_time() - t)
    return Cost(best / len(rows) * 1e9, entry.libraries[host_target()].size_bytes, entry.backend, entry.description)
