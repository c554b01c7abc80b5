"""What every learner in the catalogue must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from quickthorn.errors import InputError
from quickthorn.model import load_model
from quickthorn.model.library import host_target
from quickthorn_compile.codegen import build_bundle
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.learners.fitting import fit
from quickthorn_compile.learners.settings import Settings
from tests.support.tables import dataset, flows

TRAIN, TEST = dataset(flows().assign(constant=7.0)), dataset(flows(400, seed=1).assign(constant=7.0))
QUICK = Settings(params=("catboost.iterations=40", "random-forest.n_estimators=20"))
DETECTORS = [name for name, learner in LEARNERS.items() if learner.learns_from != "labels"]
MULTICLASS = [name for name, learner in LEARNERS.items() if learner.multiclass]
COMPILED = [(name, 2) for name in LEARNERS] + [(name, 3) for name in MULTICLASS]


@cache
def trained(name, classes=2):
    return fit(TRAIN.binary() if classes == 2 else TRAIN, name, QUICK)


def awkward_rows():
    """Missing, infinite and far-out values, and categories that training never saw."""
    rows = np.tile(TEST.rows[:20], (5, 1))
    for block, value in enumerate([np.nan, np.inf, -1e6, 1e9, 0]):
        for row in range(20 * block, 20 * block + 20):
            rows[row, row % rows.shape[1]] = value
    return np.vstack([TEST.rows, TRAIN.rows, rows])


def test_the_catalogue_has_the_learners_that_users_are_promised():
    promised = "xgboost lightgbm catboost random-forest cart knn sgd naive-bayes logistic lda linear-svm kernel-svm"
    assert list(LEARNERS) == [*promised.split(), "iforest", "hbos", "pca", "autoencoder", "xgbod"]
    assert [name for name in LEARNERS if not LEARNERS[name].compilable] == ["knn", "kernel-svm", "xgbod"]


@pytest.mark.parametrize("name", LEARNERS)
def test_attacks_score_higher_on_a_scale_from_0_to_1(name):
    scores = trained(name).predict(awkward_rows())
    assert scores.ndim == 1 and ((scores >= 0) & (scores <= 1)).all()
    assert roc_auc_score(TEST.labels > 0, scores[: len(TEST)]) > 0.85


@pytest.mark.parametrize("name", LEARNERS)
def test_the_same_seed_gives_the_same_model(name):
    again = fit(TRAIN.binary(), name, QUICK)
    np.testing.assert_allclose(again.predict(TEST.rows), trained(name).predict(TEST.rows), atol=1e-12)


@pytest.mark.parametrize("name", MULTICLASS)
def test_classes_are_told_apart(name):
    model = trained(name, 3)
    scores = model.predict(TEST.rows)
    assert model.classes == ("benign", "flood", "scan")
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    assert np.mean(scores.argmax(axis=1) == TEST.labels) > 0.93


@pytest.mark.parametrize(("name", "classes"), [case for case in COMPILED if LEARNERS[case[0]].compilable])
def test_the_bundle_gives_the_trainers_scores(tmp_path, name, classes):
    model, rows = trained(name, classes), awkward_rows()
    build_bundle([model.source()], tmp_path / "model.qtm", [host_target()])
    compiled = load_model(tmp_path / "model.qtm")
    assert (compiled.features, compiled.spec.threshold) == (TRAIN.features, model.threshold)
    np.testing.assert_allclose(compiled.predict(rows), model.predict(rows), atol=1e-5)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_misspelt_parameter_is_refused(name):
    with pytest.raises(InputError, match="max_dept"):
        fit(TRAIN.binary(), name, Settings(params=("max_dept=3",)))


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_learns_nothing_from_attack_labels(name):
    if LEARNERS[name].learns_from == "all rows":
        blind = replace(TRAIN, labels=np.zeros_like(TRAIN.labels))
    else:
        blind = TRAIN.take(np.flatnonzero(TRAIN.labels == 0))
    np.testing.assert_allclose(fit(blind, name, QUICK).predict(TEST.rows), trained(name).predict(TEST.rows))


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detectors_threshold_flags_the_share_asked_for(name):
    model = trained(name)
    assert 0 < np.mean(model.predict(TRAIN.rows[TRAIN.labels == 0]) > model.threshold) <= 0.013
    model = fit(TRAIN.binary(), name, Settings(threshold_at_share=True))
    assert np.mean(model.predict(TRAIN.rows) > model.threshold) == pytest.approx(np.mean(TRAIN.labels > 0), abs=0.01)


@pytest.mark.parametrize("method", ["correlation", "splits", "permutation"])
def test_selection_keeps_the_features_that_matter(method):
    frame = flows(1500).drop(columns="service")
    frame[[f"noise{n}" for n in range(6)]] = np.random.default_rng(5).normal(size=(len(frame), 6))
    data = dataset(frame).binary()
    assert set(fit(data, "cart", Settings(select=method, top=2)).features) == {"rate", "size"}
    assert {"rate", "size"} <= set(fit(data, "cart", Settings(select=method)).features) < set(data.features)


def test_undersampling_balances_the_training_rows():
    counts = fit(TRAIN, "cart", Settings(undersample=True)).training["classes"]
    assert counts == dict.fromkeys(TRAIN.classes, min(TRAIN.class_counts().values()))
