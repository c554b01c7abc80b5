import json
import pickle
import re
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
import pytest
import treelite
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from treelite import model_builder

from quickthorn import InputError, load_model
from quickthorn_compile.codegen import importers
from quickthorn_compile.codegen.checkpoint import from_checkpoint, to_checkpoint, to_treelite
from quickthorn_compile.codegen.importers import import_model
from tests.support.models import host_bundle, small_tree, training_rows

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

ROWS, LABELS = training_rows(classes=3)
BINARY = LABELS > 0
QUIET_CAT = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}


def xgb(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 4, "max_depth": 3, "n_jobs": 1} | options)


def lgbm(**options):
    return lightgbm.LGBMClassifier(**{"n_estimators": 4, "n_jobs": 1, "verbose": -1} | options)


def assert_scores(model, expected, tmp_path, rows=ROWS):
    bundle = host_bundle(model, tmp_path / "model.qtm")
    np.testing.assert_allclose(load_model(bundle).predict(rows), expected, rtol=1e-5, atol=1e-5)
    return load_model(bundle)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each kind of model file, and the scores of its trainer."""
    folder = tmp_path_factory.mktemp("files")
    boosted, light = xgb().fit(ROWS, LABELS), lgbm().fit(ROWS, LABELS)
    cat = CatBoostClassifier(4, **QUIET_CAT).fit(ROWS, LABELS)
    boosted.save_model(folder / "xgboost.json")
    boosted.save_model(folder / "xgboost.ubj")
    treelite.frontend.from_xgboost(boosted.get_booster()).serialize(folder / "xgboost.tl")
    light.booster_.save_model(folder / "lightgbm.txt")
    cat.save_model(str(folder / "catboost.cbm"))
    cat.save_model(str(folder / "catboost.json"), format="json")
    trainers = {"xgboost": boosted, "lightgbm": light, "catboost": cat}
    return {path.name: (path, trainers[path.stem].predict_proba(ROWS)) for path in folder.iterdir()}


KINDS = ["xgboost.json", "xgboost.ubj", "xgboost.tl", "lightgbm.txt", "catboost.cbm", "catboost.json"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_is_known_by_its_content(kind, files, tmp_path):
    path, expected = files[kind]
    (tmp_path / "model").write_bytes(path.read_bytes())
    assert_scores(tmp_path / "model", expected, tmp_path)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(share=st.floats(0, 0.5))
def test_a_file_cut_short_is_refused_in_one_line(kind, files, share):
    path, _ = files[kind]
    cut = path.with_name("cut")
    cut.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with mock.patch.object(importers, "try_reading"), pytest.raises(InputError) as refusal:
        import_model(cut)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "field", "value", "reason"),
    [
        ("lightgbm.txt", r"\nleft_child=", "0", "crashes or hangs"),
        ("lightgbm.txt", r"\nsplit_feature=", "100000000", "crashes or hangs"),
        ("xgboost.json", r'"left_children":\[', "100000000", "not a model that xgboost can read"),
    ],
    ids=["loop", "crash", "error"],
)
def test_a_file_that_harms_its_reader_is_refused(kind, field, value, reason, files, tmp_path, monkeypatch):
    monkeypatch.setattr(importers.trial, "CPU_S", 1)
    damaged = re.sub(rf"({field})-?\d+", rf"\g<1>{value}", files[kind][0].read_text(), count=1)
    (tmp_path / kind).write_text(damaged)
    with pytest.raises(InputError, match=f"{kind} is .*{reason}"):
        import_model(tmp_path / kind)


def test_a_reader_that_takes_too_much_memory_is_stopped(files, monkeypatch):
    monkeypatch.setattr(importers.trial, "MEMORY_BYTES", 0)
    with pytest.raises(InputError, match="crashes or hangs"):
        import_model(files["xgboost.json"][0])


def test_a_dump_is_told_from_a_saved_model(tmp_path):
    (tmp_path / "lightgbm.json").write_text(json.dumps(lgbm().fit(ROWS, BINARY).booster_.dump_model()))
    for form in ("json", "text"):
        xgb().fit(ROWS, BINARY).get_booster().dump_model(tmp_path / f"xgboost.{form}", dump_format=form)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="is a dump"):
            import_model(path)


def test_a_pickle_is_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    for protocol, name in ((0, "model.pkl"), (5, "model.json")):
        (tmp_path / name).write_bytes(pickle.dumps(Marker(), protocol))
        with pytest.raises(InputError, match="is a pickle"):
            import_model(tmp_path / name)
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    "model",
    [
        xgb(booster="dart", rate_drop=0.5),
        xgb(objective="multi:softmax"),
        xgb(num_parallel_tree=3, subsample=0.5),
        lgbm(boosting_type="rf", subsample=0.5, subsample_freq=1),
        lgbm(objective="multiclassova", sigmoid=0.7),
        CatBoostClassifier(4, loss_function="MultiClassOneVsAll", **QUIET_CAT),
    ],
    ids=["dart", "softmax", "xgboost forest", "lightgbm forest", "lightgbm one-vs-all", "catboost one-vs-all"],
)
def test_other_objectives_and_boosters(model, tmp_path):
    assert_scores(model.fit(ROWS, LABELS), model.predict_proba(ROWS), tmp_path)


def test_gradient_boosting_with_the_exponential_loss(tmp_path):
    model = ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=3).fit(ROWS, BINARY)
    assert_scores(model, model.predict_proba(ROWS)[:, 1], tmp_path)


def test_a_softmax_over_two_classes_gives_one_score(tmp_path):
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 2}, xgboost.DMatrix(ROWS, BINARY), 3)
    assert_scores(booster, booster.inplace_predict(ROWS)[:, 1], tmp_path)
    cat = CatBoostClassifier(4, loss_function="MultiClass", **QUIET_CAT).fit(ROWS, BINARY)
    assert_scores(cat, cat.predict_proba(ROWS)[:, 1], tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(n_estimators=4, objective="count:poisson"),
        lightgbm.LGBMRegressor(n_estimators=4, reg_sqrt=True, verbose=-1),
        lightgbm.LGBMRegressor(n_estimators=4, objective="cross_entropy_lambda", verbose=-1),
        CatBoostRegressor(4, **QUIET_CAT),
        ensemble.RandomForestRegressor(3),
    ],
    ids=["exp", "signed square", "softplus", "catboost", "forest"],
)
def test_regressors(model, tmp_path):
    assert_scores(model.fit(ROWS, LABELS / 2), model.predict(ROWS), tmp_path)


def test_early_stopping_keeps_the_best_iteration(tmp_path):
    model = xgb(n_estimators=200, learning_rate=1.0, early_stopping_rounds=5)
    model.fit(ROWS[:150], BINARY[:150], eval_set=[(ROWS[150:], BINARY[150:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    model.save_model(tmp_path / "model.json")
    for given_as in (model, tmp_path / "model.json"):
        assert_scores(given_as, model.predict_proba(ROWS)[:, 1], tmp_path)


def test_lightgbm_reads_tiny_values_as_zero(tmp_path):
    signs = np.sign(ROWS[:, 1:2])
    model = lgbm().fit(signs, signs[:, 0] == 0)
    tiny = np.array([[-1.1e-35], [-1e-35], [-1e-40], [0], [1e-35], [1.1e-35]], np.float32)
    assert_scores(model, model.predict_proba(tiny)[:, 1], tmp_path, tiny)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_categorical_splits_go_to_tl2cgen(library, tmp_path):
    rows = np.column_stack([np.arange(300) % 70, ROWS[:, 0]]).astype(np.float32)
    labels = rows[:, 0] % 3 == 1
    if library == "lightgbm":
        model = lgbm(min_data_per_group=1, cat_smooth=0).fit(rows, labels, categorical_feature=[0])
    else:
        model = xgb(enable_categorical=True, feature_types=["c", "q"]).fit(rows, labels)
    rows[:3, 0] = [np.nan, 99, -1]
    assert assert_scores(model, model.predict_proba(rows)[:, 1], tmp_path, rows).library.kernel == "tl2cgen"
    with pytest.raises(InputError, match="categorical splits"):
        host_bundle(model, tmp_path / "model.qtm", backend="vector")


def stump(operator, threshold, postprocessor="identity"):
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(1, "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=model_builder.TreeAnnotation(1, [0], [0]),
        postprocessor=model_builder.PostProcessorFunc(postprocessor),
        base_scores=[0.0],
    )
    builder.start_tree()
    builder.start_node(0)
    builder.numerical_test(0, threshold, default_left=True, opname=operator, left_child_key=1, right_child_key=2)
    builder.end_node()
    for key, value in ((1, 1.0), (2, 0.0)):
        builder.start_node(key)
        builder.leaf(value)
        builder.end_node()
    builder.end_tree()
    return builder.commit()


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.0, -0.0, -1e300, np.inf])
def test_every_comparison_is_exact_at_its_threshold(threshold, tmp_path):
    near = np.float32(np.clip(threshold, -3e38, 3e38))
    values = np.array([near, *np.nextafter(near, np.float32([-np.inf, np.inf])), -np.inf, np.inf, np.nan], np.float32)
    tests = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
    for operator, test in tests.items():
        expected = test(values.astype(np.float64), threshold) | np.isnan(values)
        assert_scores(stump(operator, threshold), expected, tmp_path, values[:, None])


def test_names_come_from_the_model(tmp_path):
    frame = pd.DataFrame(ROWS, columns=list("abcdef"))
    model = DecisionTreeClassifier(max_depth=3).fit(frame, np.where(BINARY, "DDoS", "Normal"))
    loaded = load_model(host_bundle(model, tmp_path / "model.qtm"))
    assert (loaded.features, loaded.spec.classes) == (tuple("abcdef"), ("DDoS", "benign"))
    np.testing.assert_allclose(loaded.attack_scores(ROWS)[0], model.predict_proba(frame)[:, 0], atol=1e-6)


def test_class_numbers_that_were_read_as_text_are_no_names(tmp_path):
    model = DecisionTreeClassifier(max_depth=3).fit(ROWS, np.where(BINARY, "1", "0"))
    assert load_model(host_bundle(model, tmp_path / "model.qtm")).spec.classes == ("benign", "attack")


def test_options_that_would_do_harm_are_refused(tmp_path):
    with pytest.raises(InputError, match="named more than once"):
        host_bundle(small_tree()[0], tmp_path / "model.qtm", features=list("abcdea"))
    with pytest.raises(InputError, match="would overwrite"):
        host_bundle(small_tree()[0], tmp_path / "rows.csv", check=tmp_path / "rows.csv")


def test_an_isolation_forest_keeps_its_threshold(tmp_path):
    model = ensemble.IsolationForest(n_estimators=5, contamination=0.1, random_state=0).fit(ROWS)
    loaded = load_model(host_bundle(model, tmp_path / "model.qtm"))
    np.testing.assert_array_equal(loaded.predict(ROWS) > loaded.spec.threshold, model.predict(ROWS) < 0)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: lgbm(zero_as_missing=True).fit(ROWS, BINARY), "zero_as_missing"),
        (lambda: lgbm(linear_tree=True).fit(ROWS, BINARY), "linear_tree"),
        (lambda: xgboost.XGBClassifier(booster="gblinear", n_estimators=1).fit(ROWS, BINARY), "gblinear"),
        (lambda: xgb(missing=0).fit(ROWS, BINARY), "missing=NaN"),
        (lambda: xgb().fit(ROWS, np.column_stack([BINARY, ~BINARY])), "several targets"),
        (lambda: CatBoostClassifier(2, **QUIET_CAT).fit([["a"], ["b"]] * 9, [0, 1] * 9, [0]), "categorical"),
        (lambda: DecisionTreeClassifier().fit(ROWS, 0 * LABELS), "one class only"),
        (
            lambda: CatBoostClassifier(2, loss_function="MultiClass", classes_count=4, **QUIET_CAT).fit(ROWS, LABELS),
            "classes_count",
        ),
        (lambda: LogisticRegression(), "LogisticRegression cannot be compiled"),
        (lambda: ensemble.RandomForestClassifier(), "not fitted"),
        (lambda: xgb(), "fit"),
        (lambda: stump("==", 1.0), "equality"),
        (lambda: {"trees": []}, "dict cannot be compiled"),
        (lambda: "no such file", "cannot read"),
        (lambda: __file__, "not a model file"),
    ],
)
def test_what_cannot_be_compiled_exactly_is_refused(make, reason):
    with pytest.raises(InputError, match=reason):
        import_model(make())


@pytest.mark.parametrize(("field", "value"), [("cleft", 0), ("cright", 99), ("split_index", 6), ("split_index", -1)])
def test_a_checkpoint_that_points_outside_itself_is_refused(field, value):
    model = import_model(small_tree()[0]).model
    damaged = to_treelite(model)
    values = damaged.get_tree_accessor(0).get_field(field).copy()
    values[0] = value
    damaged.get_tree_accessor(0).set_field(field, values)
    with pytest.raises(InputError, match="damaged"):
        import_model(damaged)


CHECKPOINTS = [
    to_checkpoint(import_model(model).model)
    for model in (
        DecisionTreeClassifier(max_depth=2).fit(ROWS, LABELS),
        lgbm(n_estimators=1, num_leaves=3, min_data_per_group=1).fit(LABELS[:, None], BINARY, categorical_feature=[0]),
    )
]


@settings(max_examples=1000)
@given(st.sampled_from(CHECKPOINTS), st.data())
def test_a_damaged_checkpoint_is_refused_or_gives_a_model_that_treelite_can_run(checkpoint, data):
    damaged = bytearray(checkpoint)
    damaged[data.draw(st.sampled_from(range(len(damaged))))] = data.draw(st.sampled_from([0, 1, 2, 64, 127, 255]))
    try:
        forest = from_checkpoint(bytes(damaged))
    except InputError:
        return
    assert treelite.gtil.predict(to_treelite(forest), np.ones((2, forest.columns))).shape == (2, 1, forest.outputs)
