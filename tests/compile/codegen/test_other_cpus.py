"""Each CPU's library, loaded by a real dynamic linker under qemu, gives the very bits that this machine does."""

import subprocess
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest

from quickthorn.model import load_models
from quickthorn_compile.codegen import DenseModel, Layer, ModelSource, build_bundle
from quickthorn_compile.codegen.dense import ACTIVATIONS
from quickthorn_compile.codegen.toolchain import ZIG
from tests.support.models import training_rows

ROWS, LABELS = training_rows(count=2000, features=7, classes=3, missing=0.05)
ARM64 = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu")
ARM32 = ("qemu-arm", "-L", "/usr/arm-linux-gnueabihf", "-cpu")

MACHINES = {
    "x86 without SSSE3": ("x86_64", "x86_64-linux-gnu", ("qemu-x86_64", "-cpu", "qemu64"), "walk"),
    "x86 without AVX2": ("x86_64", "x86_64-linux-gnu", ("qemu-x86_64", "-cpu", "Nehalem"), "ssse3"),
    "x86 with AVX but not AVX2": ("x86_64", "x86_64-linux-gnu", ("qemu-x86_64", "-cpu", "SandyBridge"), "ssse3"),
    "x86 with AVX2, musl": ("x86_64", "x86_64-linux-musl", ("qemu-x86_64", "-cpu", "Haswell"), "avx2"),
    "aarch64": ("aarch64", "aarch64-linux-gnu", (*ARM64, "cortex-a53"), "neon"),
    "armv7": ("armv7", "arm-linux-gnueabihf", (*ARM32, "cortex-a7"), "neon"),
    "armv7 without NEON": ("armv7", "arm-linux-gnueabihf", (*ARM32, "cortex-a9,neon=off"), "walk"),
}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    random = np.random.default_rng(0)
    codes = np.column_stack([LABELS + 3 * (np.arange(len(LABELS)) % 20), ROWS[:, 1:]])
    models = {
        "sparse": LGBMClassifier(n_estimators=12, verbose=-1).fit(ROWS, LABELS),
        "deep": ExtraTreesClassifier(3).fit(ROWS, LABELS),
        "iforest": IsolationForest(n_estimators=5).fit(ROWS),
        "tl2cgen": LGBMClassifier(n_estimators=2, verbose=-1).fit(codes, LABELS, categorical_feature=[0]),
        "dense": DenseModel(tuple(Layer(random.normal(size=(7, 7)), 0.1, name) for name in ACTIVATIONS)),
    }
    path = tmp_path_factory.mktemp("cpus") / "models.qtm"
    built = build_bundle([ModelSource(model, name=name) for name, model in models.items()], path)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(path.parent)
    return path, [model.entry for model in built]


@cache
def scoring_program(folder, triple):
    source = Path(__file__).with_name("score_rows.c")
    subprocess.run([ZIG, "cc", "-target", triple, "-dynamic", "-O1", "-s", source, "-o", folder / triple], check=True)
    return folder / triple


@pytest.mark.parametrize("machine", MACHINES)
def test_every_cpu_gives_the_hosts_scores(machine, bundle):
    target, triple, emulator, kernel = MACHINES[machine]
    path, entries = bundle
    assert {entry.backend for entry in entries} == {"vector", "tl2cgen", "dense"}
    for model, entry in zip(load_models(path), entries, strict=True):
        rows = np.vstack([np.frombuffer(entry.self_test.rows, "<f4").reshape(-1, 7), ROWS[:310]])
        command = [*emulator, scoring_program(path.parent, triple), path.parent / entry.libraries[target].path]
        done = subprocess.run(command, input=rows.tobytes(), capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert done.stderr.decode().endswith(f"vector/{kernel}" if entry.backend == "vector" else entry.backend)
        np.testing.assert_array_equal(np.frombuffer(done.stdout, "<f4"), model.predict(rows).ravel())


def test_libraries_need_no_other_and_suit_any_page_size(bundle):
    path, entries = bundle
    for entry in entries:
        for target, member in entry.libraries.items():
            facts = subprocess.check_output(["readelf", "-Wdl", "--dyn-syms", path.parent / member.path], text=True)
            lines = [line.split() for line in facts.splitlines()]
            assert "NEEDED" not in facts
            assert {line[-1] for line in lines if "UND" in line} <= {"UND", "getauxval"}
            assert target == "x86_64" or {line[-1] for line in lines if line[:1] == ["LOAD"]} == {"0x10000"}
