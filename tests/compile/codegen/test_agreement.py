"""Random models of every family give their trainer's scores, on rows that the build's own check never saw."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from quickthorn import load_model
from tests.support.models import host_bundle, training_rows


def catboost(trees, depth, seed):
    return CatBoostClassifier(
        trees,
        depth=min(depth, 6),
        grow_policy=("SymmetricTree", "Depthwise", "Lossguide")[seed % 3],
        nan_mode=("Min", "Max")[seed % 2],
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    )


FAMILIES = {
    "xgboost": lambda trees, depth, seed: XGBClassifier(n_estimators=trees, max_depth=depth, n_jobs=1),
    "lightgbm": lambda trees, depth, seed: LGBMClassifier(
        n_estimators=trees, num_leaves=4 * depth, min_child_samples=2, n_jobs=1, verbose=-1
    ),
    "catboost": catboost,
    "cart": lambda trees, depth, seed: DecisionTreeClassifier(max_depth=2 * depth, random_state=seed),
    "forest": lambda trees, depth, seed: ensemble.RandomForestClassifier(trees, max_depth=depth, random_state=seed),
    "extra-trees": lambda trees, depth, seed: ensemble.ExtraTreesClassifier(trees, max_depth=depth, random_state=seed),
    "boosting": lambda trees, depth, seed: ensemble.GradientBoostingClassifier(
        n_estimators=trees, max_depth=min(depth, 4), random_state=seed
    ),
    "hist-boosting": lambda trees, depth, seed: ensemble.HistGradientBoostingClassifier(
        max_iter=trees, max_depth=depth
    ),
    "iforest": lambda trees, depth, seed: ensemble.IsolationForest(
        n_estimators=trees, max_features=(1.0, 0.6)[seed % 2], random_state=seed
    ),
}


def trainer_scores(model, rows):
    if isinstance(model, ensemble.IsolationForest):
        return -model.score_samples(rows)
    scores = model.predict_proba(rows)
    return scores[:, 1] if scores.shape[1] == 2 else scores


def assert_every_kernel_agrees(bundle, rows, expected):
    model = load_model(bundle)
    scores = model.predict(rows)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(np.concatenate([model.predict(row[None]) for row in rows[:70]]), scores[:70])
    while model.library.step_down():
        np.testing.assert_array_equal(model.predict(rows), scores, model.library.kernel)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10_000),
    trees=st.integers(1, 5),
    depth=st.integers(1, 9),
    features=st.integers(1, 13),
    classes=st.integers(2, 4),
    missing=st.sampled_from([0.0, 0.15]),
)
def test_random_models_agree_on_both_back_ends(
    family, tmp_path_factory, seed, trees, depth, features, classes, missing
):
    takes_missing = family != "boosting"
    rows, labels = training_rows(seed, 500, features, classes, missing * takes_missing)
    model = FAMILIES[family](trees, depth, seed).fit(rows[:250], labels[:250])
    if takes_missing:
        rows[::7, 0] = np.nan
    for backend in ("vector", "tl2cgen"):
        bundle = host_bundle(model, tmp_path_factory.getbasetemp() / f"{backend}.qtm", backend=backend)
        assert load_model(bundle).library.kernel.startswith(backend)
        assert_every_kernel_agrees(bundle, rows, trainer_scores(model, rows))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        pytest.param(LGBMClassifier(n_jobs=1, verbose=-1), {}, id="default LightGBM: sparse, several runs"),
        pytest.param(
            LGBMClassifier(learning_rate=3, n_estimators=20, n_jobs=1, verbose=-1), {"classes": 4}, id="huge leaves"
        ),
        pytest.param(ensemble.RandomForestClassifier(9), {"classes": 3}, id="fully grown forest, vector leaves"),
        pytest.param(ensemble.RandomForestClassifier(9, max_leaf_nodes=256), {}, id="the most leaves that twigs take"),
        pytest.param(ensemble.RandomForestClassifier(9, max_leaf_nodes=257), {}, id="one leaf more"),
        pytest.param(ensemble.ExtraTreesClassifier(40, max_depth=7), {"features": 2}, id="over 255 thresholds"),
        pytest.param(XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1), {"features": 300}, id="few columns used"),
        pytest.param(XGBClassifier(n_estimators=3, min_child_weight=1e9, n_jobs=1), {}, id="no split at all"),
        pytest.param(XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1), {"classes": 40}, id="many classes"),
    ],
)
def test_auto_takes_the_vector_back_end_for_awkward_shapes(model, shape, tmp_path):
    rows, labels = training_rows(1, 4000, missing=0.05, **shape)
    model.fit(rows[:3000], labels[:3000])
    bundle = host_bundle(model, tmp_path / "model.qtm")
    assert load_model(bundle).library.kernel.startswith("vector")
    assert_every_kernel_agrees(bundle, rows[3000:], trainer_scores(model, rows[3000:]))
