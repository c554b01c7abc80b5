from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from quickthorn import load_model
from quickthorn.model.library import host_target
from quickthorn_compile.codegen import build_bundle
from quickthorn_compile.data import load_dataset
from quickthorn_compile.learners.fitting import fit
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.privacy import PrivateRandomForest
from quickthorn_compile.privacy.learners import PRIVATE_FORMS
from quickthorn_compile.study.plan import plan_study
from quickthorn_compile.study.scoring import score_fold, summarise
from quickthorn_compile.study.splits import make_folds
from tests.support.tables import dataset, flows

STUDY = Path(__file__).parents[3] / "configs" / "paper-004-differential-privacy.yaml"


@pytest.mark.parametrize("learner", PRIVATE_FORMS)
def test_each_is_a_scikit_learn_estimator_in_the_users_own_units(learner):
    rows = np.random.default_rng(0).uniform([-50, 1000, 0], [50, 3000, 1], (4000, 3))
    labels = np.where(rows[:, 0] + (rows[:, 1] - 2000) / 20 > 20, "bad", "good")
    estimator = PRIVATE_FORMS[learner].estimator(3, bounds=([-50, 1000, 0], [50, 3000, 1]), classes=("good", "bad"))
    assert cross_val_score(clone(estimator), rows, labels, cv=2).mean() > 0.85


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bounds": None}, "would leak"),
        ({"bounds": (1, 1)}, "below its upper"),
        ({"epsilon": float("inf")}, "finite"),
        ({"epsilon": 0}, "at least"),
        ({"classes": (1, 2)}, "among classes"),
        ({"max_depth": 30}, "from 1 to 7"),
    ],
)
def test_nothing_is_taken_from_the_rows_for_want_of_a_parameter(params, message):
    with pytest.raises(ValueError, match=message):
        PrivateRandomForest(**{"bounds": (0, 1)} | params).fit([[0.1], [0.9]], [0, 1])


def test_compiled_models_give_the_estimators_scores(tmp_path):
    data = dataset(flows(2000), ignore="service")
    bounds = ("rate=0:300", "size=0:1000", "noise=0:1e4", "proto=tcp|udp")
    options = Settings(bounds=bounds, params=("random-forest.n_estimators=3", "random-forest.max_depth=3"))
    for learner in PRIVATE_FORMS:
        trained = fit(data, learner, options, 5)
        build_bundle([trained.source()], tmp_path / "model.qtm", [host_target()])
        assert load_model(tmp_path / "model.qtm").predict(data.rows) == pytest.approx(
            trained.predict(data.rows), abs=1e-5
        )


@pytest.mark.parametrize(
    ("learner", "epsilon", "least"),
    [
        ("naive-bayes", 1, 0.83),
        ("logistic", 1, 0.85),
        ("linear-svm", 1, 0.85),
        ("random-forest", 1, 0.90),
        ("random-forest", 0.1, 0.88),
    ],
)
def test_the_papers_study_reaches_its_marks(data_dir, learner, epsilon, least):
    (experiment,) = plan_study(STUDY, [], data_dir, {}).experiments
    assert (len(experiment.features), len(experiment.epsilon)) == (20, 50)
    data = load_dataset(list(map(Path, experiment.data)), experiment).binary()
    folds = make_folds(data, "stratified", 5, seed=0) * 4
    scores = [score_fold(data, fold, learner, experiment, epsilon) for fold in folds]
    assert summarise(scores, data, "all", learner, epsilon, experiment).f1 >= least
