import json

import numpy as np
import pytest

from quickthorn.errors import InputError
from quickthorn.model import load_model, load_models
from quickthorn.model.library import host_target
from quickthorn_compile.evaluation.command import evaluate
from quickthorn_compile.learners.training import Job, train_bundle
from tests.support.tables import flows


def train(folder, frame, learner="cart", **options):
    frame.to_csv(folder / "flows.csv", index=False)
    given = {"data": [str(folder / "flows.csv")], "output": str(folder / "model.qtm"), "target": host_target()}
    train_bundle(Job.parse(given | {"learner": learner} | options))
    return folder / "model.qtm"


def test_the_command_writes_a_bundle_that_scores_a_table_by_its_column_names(cli, tmp_path):
    flows().to_csv(tmp_path / "flows.csv")
    bundle = tmp_path / "model.qtm"
    done = cli("train", tmp_path / "flows.csv", "--learner", "Random_Forest", "--folds", 2, "-o", bundle)
    assert "'unnamed' (a row index)" in done.stderr
    assert "`quickthorn run` cannot compute 'rate'" in done.stderr
    model, unseen = load_model(bundle), flows(seed=1)
    assert f"{model.spec.training['cross_validation']['f1']:.2f}"[:3] in done.stdout
    assert np.mean((model.predict(unseen) > 0.5) == (unseen["label"] != "Benign")) > 0.98


def test_each_attack_gets_a_model_with_its_own_features(tmp_path):
    models = load_models(train(tmp_path, flows(), task="per-attack", top=1))
    found = {model.spec.classes[1]: model.features for model in models}
    assert found == {"flood": ("rate",), "scan": ("size",)}


def test_a_detector_trains_on_a_table_without_labels(tmp_path):
    normal = flows().query("label == 'Benign'").drop(columns="label")
    model, unseen = load_model(train(tmp_path, normal, "pca")), flows(seed=1)
    assert model.spec.classes == ("benign", "anomaly")
    assert np.mean((model.predict(unseen) > model.spec.threshold) == (unseen["label"] != "Benign")) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "knn"}, "knn is for comparison only"),
        ({"learner": "kernel-svm"}, "for comparison only"),
        ({"learner": "xgbod"}, "for comparison only"),
        ({"learner": "forest"}, "the learners are xgboost"),
        ({"learner": "hbos", "task": "multiclass"}, "only tells attack from benign"),
        ({"task": "many"}, "the choices are binary, multiclass, per-attack"),
        ({"threshold": 1.5}, "threshold"),
        ({"params": "depth"}, "name=value"),
        ({"benign": "Benign,flood,scan"}, "no attack rows"),
        ({"benign": "Benign,flood,scan", "task": "per-attack"}, "no attack rows"),
    ],
)
def test_a_job_that_cannot_be_done_writes_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, flows(60), **options)
    assert not (tmp_path / "model.qtm").exists()


def test_evaluate_counts_what_the_bundle_flags_and_remembers_the_benign_class(tmp_path):
    renamed = {"label": {"Benign": "camera"}}
    bundle = train(tmp_path, flows().replace(renamed), "naive-bayes", benign="camera", features="rate,noise")
    unseen = flows(seed=1).replace(renamed)
    flagged = load_model(bundle).predict(unseen) > 0.5
    is_attack = unseen["label"] != "camera"

    def figures(frame):
        frame.rename(columns=str.upper).to_csv(tmp_path / "unseen.csv")
        return json.loads(evaluate([tmp_path / "unseen.csv"], [str(bundle)], as_json=True))

    found = figures(unseen)
    assert found["accuracy"] == pytest.approx(np.mean(flagged == is_attack))
    assert found["false_negatives"] == (is_attack & ~flagged).sum() > 0
    assert found["by_class"]["flood"]["flagged"] == (flagged & (unseen["label"] == "flood")).sum()
    assert figures(unseen[is_attack])["recall"] == found["recall"]


def test_evaluate_flags_a_score_that_equals_the_threshold_as_a_gateway_does(tmp_path):
    bundle = train(tmp_path, flows().assign(rate=1), features="rate", undersample=True)
    assert set(load_model(bundle).predict(np.ones((1, 1), np.float32))) == {0.5}
    assert json.loads(evaluate([tmp_path / "flows.csv"], [str(bundle)], as_json=True))["recall"] == 1
