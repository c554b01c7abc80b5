"""Times load_model(...).predict beside each model's trainer, tl2cgen, ONNX Runtime and lleaves.

    python benchmarks/predictor.py [MODEL]...

One thread, from Python, on distinct rows, by CPU time. The contenders take turns, and the median round counts.
The first run installs the peers and compiles their libraries, which takes some minutes.
"""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import tl2cgen
import treelite
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from peers import CACHE, ROOT, environment, print_table
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from quickthorn import load_model
from quickthorn.bench.device import cpu_name
from quickthorn.bench.timing import time_batches
from quickthorn.model.library import host_target
from quickthorn_compile.codegen import compile_model, read_sources
from quickthorn_compile.codegen.quiet import silenced

BATCH_SIZES = (1, 64, 4096)
ROUNDS = 5
TRAINING_ROWS, TIMED_ROWS, FEATURES = 20_000, 16_384, 50
OURS = "Quickthorn"

MODELS = {
    "xgboost": XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1),
    "lightgbm": LGBMClassifier(n_estimators=100, max_depth=6, num_leaves=64, n_jobs=1, verbose=-1),
    "catboost": CatBoostClassifier(100, depth=6, thread_count=1, verbose=0, allow_writing_files=False),
    "lightgbm-default": LGBMClassifier(n_jobs=1, verbose=-1),
    "forest": RandomForestClassifier(50, max_depth=12, random_state=0),
    "tree": DecisionTreeClassifier(max_depth=12, random_state=0),
}

Predict = Callable[[Any], Any]
Timer = Callable[[int], float]
"""Rows per CPU-second at a batch size."""


def trainer(model: Any) -> Predict:
    """Each library's fastest call for an array."""
    if isinstance(model, XGBClassifier):
        return partial(model.get_booster().inplace_predict, validate_features=False)
    if isinstance(model, LGBMClassifier):
        return partial(model.booster_.predict, num_threads=1)
    if isinstance(model, CatBoostClassifier):
        return lambda rows: model.predict_proba(rows, thread_count=1)[:, 1]
    return lambda rows: model.predict_proba(rows)[:, 1]


def tl2cgen_runtime(model: Any, bundle: Path) -> Predict:
    library = bundle.with_name("tl2cgen.so")
    with silenced():
        if not library.exists():
            source = read_sources(bundle)[0].model
            if isinstance(model, XGBClassifier):  # The bundle's source is in float64, which would slow it.
                source = treelite.frontend.from_xgboost(model.get_booster())
            tl2cgen.export_lib(source, "gcc", library, params={"parallel_comp": 8}, options=["-march=native"])
        predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows)).ravel()


def local_contenders(model: Any, bundle: Path) -> dict[str, Predict]:
    """Ours with each kernel that this CPU can run, and the peers that share our environment."""
    contenders: dict[str, Predict] = {OURS: load_model(bundle).predict}
    for steps in (1, 2):
        simpler = load_model(bundle)
        if all(simpler.library.step_down() for _ in range(steps)):
            contenders[f"{OURS}, {simpler.library.kernel}"] = simpler.predict
    branches = bundle.with_name("branches.qtm")
    if not branches.exists():
        compile_model(model, branches, [host_target()], "tl2cgen")
    return contenders | {
        "trainer": trainer(model),
        "tl2cgen": tl2cgen_runtime(model, bundle),
        "tl2cgen's code in a bundle": load_model(branches).predict,
    }


def start_peers(model: Any, folder: Path, rows: Any) -> "subprocess.Popen[str]":
    pinned = [f"{name}=={version(name)}" for name in ("xgboost-cpu", "lightgbm", "scikit-learn")]
    python = environment(
        "predictor", "onnxruntime", "onnxmltools", "skl2onnx", "lleaves", "llvmlite==0.44.*", "msgspec", *pinned
    )
    np.save(folder / "rows.npy", rows)
    np.save(folder / "expected.npy", trainer(model)(rows))
    (folder / "model.pickle").write_bytes(pickle.dumps(model))
    if isinstance(model, LGBMClassifier):
        model.booster_.save_model(folder / "lightgbm.txt")
    if isinstance(model, CatBoostClassifier):
        model.save_model(str(folder / "catboost.onnx"), format="onnx")
    return subprocess.Popen(
        [python, Path(__file__).with_name("predictor_peers.py"), folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT / "agent"), "OMP_NUM_THREADS": "1"},
    )


def time_remotely(peers: Any, name: str, batch_size: int) -> float:
    print(f"{name},{batch_size}", file=peers.stdin, flush=True)
    return float(peers.stdout.readline())


def time_locally(predict: Predict, rows: Any, batch_size: int) -> float:
    return time_batches(predict, rows, batch_size).rows_per_s


def race(timers: dict[str, Timer]) -> dict[str, list[float]]:
    """Nanoseconds a row at each batch size."""
    rounds = [
        {(name, size): timer(size) for size in BATCH_SIZES for name, timer in timers.items()} for _ in range(ROUNDS)
    ]
    return {name: [1e9 / median(rates[name, size] for rates in rounds) for size in BATCH_SIZES] for name in timers}


def benchmark(name: str, model: Any, rows: Any) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    started_s = time.perf_counter()
    (built,) = compile_model(model, CACHE / "model.qtm")
    build_s = time.perf_counter() - started_s
    folder = CACHE / f"{name}-{hashlib.sha256(built.entry.label.encode()).hexdigest()[:8]}"
    folder.mkdir(exist_ok=True)
    bundle = (CACHE / "model.qtm").replace(folder / "model.qtm")

    contenders = local_contenders(model, bundle)
    for predict in contenders.values():
        np.testing.assert_allclose(predict(rows), contenders["trainer"](rows), atol=1e-5)
    timers: dict[str, Timer] = {who: partial(time_locally, predict, rows) for who, predict in contenders.items()}
    with start_peers(model, folder, rows) as peers:
        assert peers.stdout
        timers |= {who: partial(time_remotely, peers, who) for who in json.loads(peers.stdout.readline())}
        costs_ns = race(timers)

    best_peer_ns = np.min([costs for who, costs in costs_ns.items() if not who.startswith(OURS)], axis=0)
    table = []
    for who, costs in costs_ns.items():
        leads = " / ".join(f"{lead:.1f}x" for lead in best_peer_ns / costs) if who.startswith(OURS) else ""
        table.append([who, *(f"{cost:,.0f}" for cost in costs), leads])
    title = f"{name}: {built.entry.description}; {load_model(bundle).library.kernel}; built in {build_s:.1f} s"
    print_table(title, ["ns a row", *(f"batch {size}" for size in BATCH_SIZES), "lead over the best peer"], table)


def main(names: list[str]) -> None:
    print(cpu_name())
    count = TRAINING_ROWS + TIMED_ROWS
    rows, labels = make_classification(count, FEATURES, n_informative=30, flip_y=0.05, random_state=0)
    rows = rows.astype(np.float32)
    for name in names or MODELS:
        model = MODELS[name].fit(rows[:TRAINING_ROWS], labels[:TRAINING_ROWS])
        benchmark(name, model, rows[TRAINING_ROWS:])


if __name__ == "__main__":
    main(sys.argv[1:])
