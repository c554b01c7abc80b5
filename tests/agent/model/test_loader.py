import io
import json
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickthorn import InputError, load_model
from quickthorn.model import bundle as bundle_module
from quickthorn.model import library, load_models
from quickthorn.model.library import host_target
from quickthorn.model.rows import find_columns
from tests.support.models import altered, host_bundle, small_tree

TREE, ROWS = small_tree()
EXPECTED = TREE.predict_proba(ROWS)[:, 1].astype(np.float32)
NESTED = {"a": json.loads("[" * 100 + "]" * 100)}
LIBRARY = f"models/0/{host_target()}.so"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return host_bundle(TREE, tmp_path_factory.mktemp("loader") / "tree.qtm", features=list("abcdef"))


@pytest.fixture(scope="module")
def other_bundle(tmp_path_factory):
    return host_bundle(small_tree(seed=1)[0], tmp_path_factory.mktemp("loader") / "other.qtm")


def test_rows_may_come_in_any_layout(bundle):
    model = load_model(bundle)
    unaligned = np.frombuffer(b"x" + ROWS.tobytes(), np.float32, offset=1).reshape(ROWS.shape)
    frame = pd.DataFrame(ROWS, columns=list("ABCDEF")).assign(label="x").iloc[:, ::-1]
    layouts = [ROWS, ROWS.astype(">f4"), ROWS.astype(float), np.asfortranarray(ROWS), ROWS.repeat(2, 0)[::2], unaligned]
    for rows in [*layouts, ROWS.tolist(), frame, pd.DataFrame(ROWS), frame.to_records(), pa.table(frame)]:
        scores = model.predict(rows)
        assert scores.dtype == np.float32
        np.testing.assert_array_equal(scores, EXPECTED)


def test_every_batch_size_gives_the_same_scores(bundle):
    model = load_model(bundle)
    for size in range(200):
        np.testing.assert_array_equal(model.predict(ROWS[:size]), EXPECTED[:size])


@pytest.mark.parametrize("rows", [ROWS[0], ROWS[:, :5], ROWS[None], [["x"] * 6], None, {"a": [1]}])
def test_rows_of_the_wrong_shape_are_refused(bundle, rows):
    with pytest.raises(InputError):
        load_model(bundle).predict(rows)


def test_a_short_column_is_not_stretched(bundle):
    with pytest.raises(InputError, match="column f has 1 values"):
        load_model(bundle).predict(dict.fromkeys("abcde", (1, 2)) | {"f": [1]})


def test_a_features_exact_name_comes_before_another_spelling():
    assert find_columns(("a", "A", "x_y"), ["x y", "a", "A"]) == ["a", "A", "x y"]


def test_threads_can_share_a_model(bundle):
    model = load_model(bundle)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda shift: model.predict(np.roll(ROWS, shift, 0).repeat(30, 0)), range(40)))
    for shift, scores in enumerate(results):
        np.testing.assert_array_equal(scores[::30], np.roll(EXPECTED, shift))


def test_attack_scores_leave_out_the_benign_class(tmp_path):
    tree, rows = small_tree(classes=3)
    model = load_model(host_bundle(tree, tmp_path / "model.qtm", classes=["flood", "benign", "scan"]))
    scores, kinds = model.attack_scores(rows)
    flood, _, scan = tree.predict_proba(rows).T
    np.testing.assert_allclose(scores, flood + scan, atol=1e-6)
    np.testing.assert_array_equal(kinds, np.where(scan > flood, 2, 0))


def test_a_replaced_model_is_unloaded_and_never_mistaken_for_the_next(bundle, other_bundle):
    def held():
        return len(list(Path("/proc/self/fd").iterdir())), Path("/proc/self/maps").read_text().count("quickthorn-model")

    kept = load_model(bundle).predict
    before = held()
    for _ in range(10):
        assert not np.array_equal(load_model(other_bundle).predict(ROWS), EXPECTED)
        np.testing.assert_array_equal(load_models(bundle.read_bytes())[0].predict(ROWS), EXPECTED)
    assert all(now <= then for now, then in zip(held(), before, strict=True))
    np.testing.assert_array_equal(kept(ROWS), EXPECTED)


def test_a_loaded_library_cannot_be_changed_even_where_python_lacks_memfd_create(bundle, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    model = load_model(bundle)
    held = next(path for path in Path("/proc/self/fd").iterdir() if "quickthorn-model" in str(path.resolve()))
    with pytest.raises(PermissionError), held.open("r+b", buffering=0) as file:
        file.write(b"x")
    np.testing.assert_array_equal(model.predict(ROWS), EXPECTED)


def test_loading_needs_no_training_library_and_no_openssl(bundle):
    script = f"import quickthorn, sys; quickthorn.load_model({str(bundle)!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"quickthorn_compile", "treelite", "tl2cgen", "scipy", "pandas", "_hashlib"} & set(modules)


def test_a_wrong_library_fails_its_self_test(bundle, other_bundle, tmp_path):
    with zipfile.ZipFile(other_bundle) as archive:
        wrong = altered(bundle, tmp_path / "x.qtm", lambda _, files: files.update({LIBRARY: archive.read(LIBRARY)}))
    with pytest.raises(InputError, match="fails its self-test"):
        load_model(wrong)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda manifest, _: manifest.update(format_version=2, new=1, models=[]), "upgrade Quickthorn"),
        (lambda manifest, _: manifest["models"][0].update(libraries={}), "no library for this CPU"),
        (lambda manifest, _: manifest["models"][0]["spec"]["features"].pop(), "self-test does not fit"),
        (lambda manifest, _: manifest["models"][0]["self_test"].update(rows="", scores=""), "self-test does not fit"),
        (lambda manifest, _: manifest["models"][0].update(outputs=0), "do not fit"),
        (lambda manifest, _: manifest.update(padding=" " * (17 << 20)), "larger than"),
        (lambda manifest, _: manifest["models"][0]["spec"].update(training=NESTED), "nested more than"),
        (lambda _, files: files.update({LIBRARY: b"text"}), "does not load here"),
        (lambda _, files: files.update({f"extra/{index:0200}": b"" for index in range(5000)}), "too many files"),
    ],
)
def test_a_bundle_that_cannot_run_is_refused_with_the_reason(bundle, change, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        load_model(altered(bundle, tmp_path / "x.qtm", change))


def test_a_file_that_is_not_the_one_in_the_manifest_is_refused(bundle):
    for change, reason in ((lambda data: data[::-1], "does not match its hash"), (lambda data: data * 99, "larger")):
        packed = io.BytesIO()
        with zipfile.ZipFile(bundle) as original, zipfile.ZipFile(packed, "w") as copy:
            for name in original.namelist():
                copy.writestr(name, change(original.read(name)) if name == LIBRARY else original.read(name))
        with pytest.raises(InputError, match=reason):
            load_models(packed.getvalue())


def test_the_unpacked_size_is_capped(bundle, monkeypatch):
    monkeypatch.setattr(bundle_module, "MAX_BUNDLE_BYTES", bundle.stat().st_size + 1)
    with pytest.raises(InputError, match="over the limit"):
        load_model(bundle)


@pytest.mark.parametrize("path", ["no such file", ".", __file__])
def test_what_is_no_bundle_is_refused(path):
    with pytest.raises(InputError, match="bundle"):
        load_model(path)


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_bundle_is_refused_or_unharmed(bundle, data):
    damaged = bytearray(bundle.read_bytes())
    size = len(damaged)
    start = data.draw(st.integers(0, 80) | st.integers(0, size) | st.integers(size - 250, size))
    patch = data.draw(st.binary(min_size=1, max_size=4))
    damaged[start : start + data.draw(st.sampled_from([len(patch), 0, size]))] = patch
    try:
        (model,) = load_models(bytes(damaged))
    except InputError:
        return
    np.testing.assert_array_equal(model.predict(ROWS), EXPECTED)


def places(value):
    """Each container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD_VALUES = [None, True, -1, 0, 2, 1 << 70, 1e300, "", "\x1b", "AAAA", "host", "benign", [], ["a"], {}, {"a": 1}]


@settings(max_examples=400)
@given(data=st.data())
def test_any_manifest_is_refused_or_gives_the_same_scores(bundle, data):
    """Damage to the zip's bytes stops at a checksum, so this goes behind it."""
    with zipfile.ZipFile(bundle) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files["manifest.json"])
    container, key = data.draw(st.sampled_from(list(places(manifest))))
    container[key] = data.draw(st.sampled_from(ODD_VALUES))
    edited = io.BytesIO()
    with zipfile.ZipFile(edited, "w") as archive:
        for name, content in (files | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    try:
        (model,) = load_models(edited.getvalue())
    except InputError:
        return
    np.testing.assert_array_equal(model.predict(ROWS), EXPECTED)


def test_a_32_bit_python_on_a_64_bit_pi_takes_the_armv7_library(monkeypatch):
    monkeypatch.setattr(library.os, "uname", lambda: os.uname_result(["", "", "", "", "aarch64"]))
    assert host_target() == "aarch64"
    monkeypatch.setattr(library.sys, "maxsize", 2**31 - 1)
    assert host_target() == "armv7"
