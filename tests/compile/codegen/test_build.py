import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import treelite
from lightgbm import LGBMClassifier
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from quickthorn import InputError, load_model
from quickthorn.features import FEATURES, missing_features
from quickthorn.meter.cic_names import REVISION_2017
from quickthorn.model import load_models
from quickthorn.model.library import host_target
from quickthorn.model.preprocessing import Lookup, Numeric, OneHot, Preprocessing
from quickthorn.model.rows import table_rows
from quickthorn_compile import compile_model
from quickthorn_compile.codegen import DenseModel, ModelSource, backends, build_bundle, read_sources
from quickthorn_compile.codegen.importers import import_model
from quickthorn_compile.codegen.probes import probe_rows
from quickthorn_compile.data.cic_release import FOREIGN
from tests.support.models import altered, host_bundle, small_tree, training_rows

HOST = [host_target()]


@pytest.mark.parametrize("backend", ["vector", "tl2cgen"])
def test_the_same_model_gives_the_same_bytes_and_so_does_a_rebuild(backend, tmp_path):
    model = LGBMClassifier(n_estimators=3, verbose=-1).fit(*training_rows(classes=3, missing=0.1))
    compile_model(model, tmp_path / "a.qtm", backend=backend)
    compile_model(model, tmp_path / "b.qtm", ["armv7", "x86_64", "aarch64"], backend)
    compile_model(tmp_path / "a.qtm", tmp_path / "c.qtm", backend=backend)
    assert len({(tmp_path / name).read_bytes() for name in ("a.qtm", "b.qtm", "c.qtm")}) == 1


def test_a_rebuild_takes_nothing_but_numbers_from_a_strangers_bundle(tmp_path):
    tree, rows = small_tree()
    ours = host_bundle(tree, tmp_path / "ours.qtm", backend="tl2cgen")
    odd = '*/ #error "\n$(x) ../..'

    def tamper(manifest, files):
        model = manifest["models"][0]
        model["spec"].update(name=odd, features=[f"{odd}{index}" for index in range(6)], classes=["benign", odd])
        model.update(backend=odd, description=odd)
        model["source"]["path"], files["../source"] = "../source", files[model["source"]["path"]]
        files[model["libraries"][HOST[0]]["path"]] = b"not a library"

    theirs = altered(ours, tmp_path / "theirs.qtm", tamper)
    rebuilt = host_bundle(theirs, tmp_path / "rebuilt.qtm", backend="tl2cgen")
    with zipfile.ZipFile(ours) as first, zipfile.ZipFile(rebuilt) as second:
        assert first.namelist() == second.namelist()
        assert all(first.read(name) == second.read(name) for name in first.namelist()[1:])
    np.testing.assert_allclose(load_model(rebuilt).predict(rows), tree.predict_proba(rows)[:, 1], atol=1e-6)


def test_a_bundle_of_several_models_can_be_read_back_and_changed(tmp_path):
    tree, _ = small_tree()
    kinds = ModelSource(DenseModel.linear(np.eye(3, 6), [0, 0, 0]), name="kinds", classes="abc", explains="cart")
    build_bundle([ModelSource(tree, training={"rows": np.int64(300)}), kinds], tmp_path / "two.qtm", HOST)
    host_bundle(tmp_path / "two.qtm", tmp_path / "two.qtm", name="mine", threshold=0.9)
    first, second = (model.spec for model in load_models(tmp_path / "two.qtm"))
    assert (first.name, first.threshold, first.training) == ("mine", 0.9, {"rows": 300})
    assert (second.explains, second.classes) == ("mine", ("a", "b", "c"))


def test_the_stored_source_holds_no_counts_from_training(tmp_path):
    forest = RandomForestClassifier(2, max_depth=2).fit(*training_rows())
    assert "data_count" in treelite.sklearn.import_model(forest).dump_as_json()
    (source,) = read_sources(host_bundle(forest, tmp_path / "model.qtm"))
    assert not any(word in source.model.dump_as_json() for word in ("data_count", "sum_hess", "gain"))


def one_ulp_off(tree, node):
    threshold = tree.threshold.copy()
    threshold[node] = np.nextafter(threshold[node], np.float32("inf"))
    return replace(tree, threshold=threshold)


def misrouting_nan(tree, node):
    return replace(tree, missing_left=tree.missing_left ^ (np.arange(len(tree.left)) == node))


@pytest.mark.parametrize("fault", [one_ulp_off, misrouting_nan])
def test_a_fault_in_one_deep_split_fails_the_build(fault, tmp_path, monkeypatch):
    model = DecisionTreeClassifier(random_state=0).fit(*training_rows(count=2000, features=60))
    generate = backends.generate

    def faulty(forest, backend):
        (tree,) = forest.trees
        splits = np.flatnonzero(tree.left >= 0)
        first_uses = splits[np.unique(tree.feature[splits], return_index=True)[1]]  # NaN can reach these.
        return generate(replace(forest, trees=(fault(tree, first_uses.max()),)), backend)

    monkeypatch.setattr(backends, "generate", faulty)
    with pytest.raises(InputError, match="differs from the trainer"):
        host_bundle(model, tmp_path / "model.qtm")
    assert not list(tmp_path.iterdir())


def test_probes_reach_every_leaf():
    model = DecisionTreeClassifier(random_state=0).fit(*training_rows(count=2000))
    rows = probe_rows(import_model(model).model)
    assert len(set(model.apply(rows[(np.abs(rows) < 1e30).all(axis=1)]))) == model.get_n_leaves()


def test_a_ready_model_is_checked_against_the_function_given(tmp_path):
    with pytest.raises(InputError, match="differs from the trainer"):
        host_bundle(DenseModel.linear([1.0], 0), tmp_path / "model.qtm", score=lambda rows: rows[:, 0] > 0)


def test_a_bundle_scores_raw_rows_with_text_in_them(tmp_path):
    frame = pd.DataFrame({"size": np.arange(90.0), "proto": ["tcp", "udp", None] * 30, "service": list("abcde") * 18})
    steps = Preprocessing((Numeric(fill=3, log=True), OneHot(("tcp", "udp")), Lookup(("a", "b"), (0.1, 0.9), 0.5)))
    prepared = steps.apply(table_rows(frame, tuple(frame), steps))
    tree = DecisionTreeClassifier().fit(prepared, (frame.proto == "udp") ^ (frame.service == "b"))
    model = load_model(host_bundle(tree, tmp_path / "model.qtm", features=frame.columns, preprocessing=steps))
    np.testing.assert_array_equal(model.predict(frame[["service", "size", "proto"]]), tree.predict(prepared))
    assert model.predict({"size": [np.inf], "proto": ["udp"], "service": ["never seen"]}).shape == (1,)


def test_the_input_and_revisions_follow_from_the_features(tmp_path):
    features = dict(list(FEATURES["host"].items())[-6:])
    spec = load_model(host_bundle(small_tree()[0], tmp_path / "model.qtm", features=list(features))).spec
    assert (spec.input, spec.revisions) == ("host", features)
    with pytest.raises(InputError, match="which of bad, good is harmless"):
        host_bundle(small_tree()[0], tmp_path / "model.qtm", features=list(features), classes=["bad", "good"])


@pytest.mark.parametrize("options", [{"input": "flow"}, {"features": ["flow_duration", "flow_iat_max", "protocol"]}])
def test_a_rebuild_keeps_the_revisions_of_the_features_that_keep_their_names(options, tmp_path):
    revisions = {"flow_duration": FOREIGN, "flow_iat_max": REVISION_2017, "flow_iat_min": REVISION_2017}
    tree = DecisionTreeClassifier().fit(*training_rows(features=3))
    old = host_bundle(tree, tmp_path / "old.qtm", features=list(revisions), revisions=revisions)
    spec = load_model(host_bundle(old, tmp_path / "new.qtm", **options)).spec
    assert spec.revisions == {name: revisions.get(name, 1) for name in spec.features}
    assert missing_features(spec) == ["flow_duration"]


def test_only_a_model_that_knows_no_attack_raises_anomalies(tmp_path):
    rows, _ = training_rows(features=3)
    for model, kind in [
        (IsolationForest(n_estimators=2).fit(rows), "anomaly"),
        (DenseModel.pca_error([0, 0], [[1, 0]]), "anomaly"),
        (DenseModel.linear([1, 2], 0), "attack"),
    ]:
        assert load_model(host_bundle(model, tmp_path / "model.qtm")).spec.classes == ("benign", kind)


def test_a_flow_model_takes_the_agents_names_for_cicflowmeter_columns(tmp_path):
    rows, labels = training_rows(features=3)
    frame = pd.DataFrame(rows, columns=[" Flow Duration", "Tot Fwd Pkts", "mine"])
    tree = DecisionTreeClassifier().fit(frame, labels)
    model = load_model(host_bundle(tree, tmp_path / "model.qtm", input="flow"))
    assert model.features == ("flow_duration", "total_fwd_packets", "mine")
    np.testing.assert_array_equal(model.predict(frame), tree.predict_proba(frame)[:, 1])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"features": ["a"]}, "takes 6 features, but 1"),
        ({"classes": list("aa")}, "name of its own"),
        ({"classes": list("abc")}, "has 2 classes, but 3"),
        ({"threshold": 97}, "from 0 to 1"),
        ({"input": "flows"}, "host, flow, packet"),
        ({"backend": "llvm"}, "no back end"),
        ({"targets": ["mips"]}, "not mips"),
        ({"targets": []}, "not none"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        compile_model(small_tree()[0], tmp_path / "model.qtm", **options)


def test_the_table_check_reports_what_rounding_changes(tmp_path):
    counts = 2.0**24 + np.arange(200) % 2  # Neighbours that are one number in float32.
    frame = pd.DataFrame({"Bytes": counts, "Label": counts % 2})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(frame[["Bytes"]], frame.Label)
    (built,) = compile_model(model, tmp_path / "model.qtm", HOST, check=tmp_path / "rows.csv")
    table = built.table
    assert (table.agreement.rows, table.rounded_values, table.changed_scores, table.changed_verdicts) == (
        200,
        *[100] * 3,
    )
    assert table.largest_change == pytest.approx(np.ptp(model.predict_proba(frame[["Bytes"]])[:, 1]))


def test_the_bundle_never_overwrites_the_model(tmp_path):
    LGBMClassifier(n_estimators=1, verbose=-1).fit(*training_rows()).booster_.save_model(tmp_path / "model.txt")
    with pytest.raises(InputError, match="would overwrite"):
        compile_model(tmp_path / "model.txt", tmp_path / "model.txt")


def test_the_compilers_cache_keeps_nothing_of_a_model_and_does_not_change_the_bundle(tmp_path, monkeypatch):
    warm = host_bundle(DenseModel.linear([1.0], 0), tmp_path / "warm.qtm")
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path / "cache"))
    assert host_bundle(DenseModel.linear([1.0], 0), tmp_path / "cold.qtm").read_bytes() == warm.read_bytes()
    kept = set((tmp_path / "cache").rglob("*.o"))
    host_bundle(DenseModel.linear([2.0], 0), tmp_path / "other.qtm")
    assert set((tmp_path / "cache").rglob("*.o")) == kept != set()


@pytest.mark.parametrize("backend", ["vector", "tl2cgen"])
def test_a_tree_that_is_one_long_chain(backend, tmp_path):
    rows = np.arange(700, dtype=np.float32)[:, None]
    tree = DecisionTreeClassifier().fit(rows, rows[:, 0] % 2)
    assert tree.get_depth() > 600
    model = load_model(host_bundle(tree, tmp_path / "model.qtm", backend=backend))
    np.testing.assert_array_equal(model.predict(rows), rows[:, 0] % 2)
