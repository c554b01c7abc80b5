import json
import re

import numpy as np
import pytest

from quickthorn.errors import InputError
from quickthorn_compile.study.plan import plan_study
from quickthorn_compile.study.runner import Workers, run_experiments
from tests.support.tables import flows

TIMINGS = ("fit_seconds", "predict_seconds", "compiled")


def results_of(folder, frame, **options):
    frame.to_csv(folder / "flows.csv", index=False)
    study = plan_study(None, [folder / "flows.csv"], None, {"learners": "cart", "folds": 3} | options)
    return [result for trial in run_experiments(study.experiments, Workers(), cost=False) for result in trial.results]


def test_the_command_writes_results_and_a_page_that_stands_alone(cli, tmp_path):
    frame = flows().replace({"scan": "<script>scan$"})
    frame["<b>window"] = np.where(frame["label"] == "Benign", 10, 100)
    frame.to_csv(tmp_path / "flows.csv", index=False)
    done = cli(
        "compare", tmp_path / "flows.csv", "--learners", "cart,knn", "--task", "multiclass", "-o", tmp_path / "out"
    )
    assert re.search(r"cart +1\.0000", done.stdout)

    cart, knn = json.loads((tmp_path / "out/results.json").read_text())
    expected = {"learner": "cart", "dataset": "flows.csv", "attack": "all", "split": "stratified", "epsilon": None}
    assert expected.items() <= cart.items()
    assert [cart[name] for name in ("accuracy", "precision", "recall", "f1", "auc")] == [1] * 5
    assert (len(cart["folds"]), cart["features"]) == (5, list(frame.columns.drop("label")))
    assert min(cart["fit_seconds"], cart["predict_seconds"], cart["compiled"]["ns_per_row"]) > 0
    assert knn["compiled"] is None

    page = (tmp_path / "out/report.html").read_text()
    assert "&#39;&lt;b&gt;window&#39;: enough alone" in page
    assert page.count("<svg") == 5
    assert not re.search(r'<script|<b>|(src|href)="(?!#|data:)', page)


def test_a_dask_cluster_gives_the_same_results(cli, tmp_path):
    from distributed import LocalCluster

    flows().assign(rate=lambda frame: frame["rate"] + 3 * frame["noise"]).to_csv(tmp_path / "flows.csv", index=False)

    def compare(*options):
        learners = ("--learners", "random-forest,xgboost,sgd", "--top", 4)
        cli("compare", tmp_path / "flows.csv", *learners, "--no-cost", "-o", tmp_path, *options)
        results = json.loads((tmp_path / "results.json").read_text())
        return [{name: value for name, value in result.items() if name not in TIMINGS} for result in results]

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        on_cluster = compare("--scheduler", cluster.scheduler_address)
        with cluster.get_client() as client:
            fitted = client.run(lambda: "sklearn.ensemble" in __import__("sys").modules)
    assert list(fitted.values()) == [True, True]
    assert on_cluster == compare()
    assert all(0 < result["f1"] < 1 for result in on_cluster)


def test_nothing_is_learnt_from_test_rows(tmp_path):
    """Labels are random here, so a step that saw the test rows, or their twins, would beat chance."""
    random = np.random.default_rng(0)
    frame = flows(300).assign(label=random.integers(2, size=300), service=[f"s{n % 50}" for n in range(300)])
    frame[[f"x{n}" for n in range(60)]] = random.normal(size=(300, 60))
    repeated = frame.loc[frame.index.repeat(4)]
    honest = results_of(tmp_path, repeated, select="correlation", top=10, learners="cart,logistic")
    assert all(abs(result.auc - 0.5) < 0.1 for result in honest)
    assert results_of(tmp_path, repeated, duplicates="straddle")[0].auc > 0.9


def test_splits_by_group_and_time_use_their_columns(tmp_path):
    frame = flows().assign(site=lambda frame: frame.index % 3, ts=lambda frame: 1.7e9 + frame.index * 5)
    (by_group,) = results_of(tmp_path, frame, group="Site")
    assert (by_group.split, "site" in by_group.features, np.sum(by_group.confusion)) == ("group", False, 600)
    (by_time,) = results_of(tmp_path, frame, split="time")
    assert (by_time.split, np.sum(by_time.confusion)) == ("time", 450)
    with pytest.raises(InputError, match="--time"):
        results_of(tmp_path, flows(), split="time")


def test_a_class_of_one_row_is_tested_though_no_fold_trains_on_it(tmp_path):
    frame = flows()
    frame.loc[0, "label"] = "alone"
    (result,) = results_of(tmp_path, frame, task="multiclass", learners="xgboost")
    assert (result.classes[1], sum(result.confusion[1]), result.confusion[1][1]) == ("alone", 1, 0)
    assert result.accuracy > 0.97
    assert [each.attack for each in results_of(tmp_path, frame, task="per-attack")] == ["flood", "scan"]


def test_a_time_column_that_is_asked_for_outranks_groups(tmp_path):
    frame = flows().assign(site=np.arange(600) % 3, day=np.arange(600) // 7)
    assert results_of(tmp_path, frame, group="site", time="day")[0].split == "time"


def test_a_score_that_equals_the_threshold_is_flagged_as_on_a_gateway(tmp_path):
    frame = flows().assign(rate=1)
    (result,) = results_of(tmp_path, frame, features="rate", undersample=True, duplicates="straddle")
    assert result.recall == 1
