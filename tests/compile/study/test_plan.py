from importlib.resources import files

import pytest

from quickthorn.errors import InputError
from quickthorn_compile.study.plan import plan_study
from quickthorn_compile.study.runner import Workers, run_experiments

STUDY = """
data: day-*.csv
learners: cart, sgd
folds: 3
variations:
  - name: Plain
  - top: 2
    folds: 4
    params: [cart.max_depth=3, "hidden_layer_sizes=(8, 2)"]
"""


def plan(folder, text, data_dir=None, **options):
    for name in ("day-1.csv", "day-2.csv"):
        ((data_dir or folder) / name).touch()
    (folder / "study.yaml").write_text(text)
    return plan_study(folder / "study.yaml", [], data_dir, options).experiments


def test_variations_inherit_from_the_top_and_options_outrank_both(tmp_path):
    plain, second = plan(tmp_path, STUDY)
    assert (plain.name, plain.learners, plain.folds, plain.top) == ("Plain", ("cart", "sgd"), 3, None)
    assert (second.name, second.learners, second.folds, second.top) == ("variation 2", ("cart", "sgd"), 4, 2)
    assert second.params_of("cart") == {"max_depth": 3, "hidden_layer_sizes": (8, 2)}
    assert "max_depth" not in second.params_of("sgd")
    assert [each.folds for each in plan(tmp_path, STUDY, folds=7, learners=None)] == [7, 7]


def test_data_is_found_in_the_folder_that_the_user_names(tmp_path):
    (tmp_path / "data").mkdir()
    plain, _ = plan(tmp_path, STUDY, tmp_path / "data")
    assert plain.data == (str(tmp_path / "data/day-1.csv"), str(tmp_path / "data/day-2.csv"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds: 3", "fold: 3", "line 4: .*did you mean 'folds'"),
        ("folds: 3", "folds: 1", "line 4: folds"),
        ("folds: 3", "version: 2", "version 2"),
        ("sgd", "svg", "no learner 'svg'"),
        ("day-", "night-", "--data-dir"),
        ("day-", "~no-such-user/", "--data-dir"),
        ("cart.max", "crat.max", "no learner 'crat'"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        plan(tmp_path, STUDY.replace(old, new))


def shipped(paper, data_dir, variation, **options):
    """One variation of a shipped study, cut down to what the test's time allows."""
    (path,) = (path for path in files("quickthorn.configs").iterdir() if path.name.startswith(f"paper-{paper}"))
    experiments = [each for each in plan_study(path, [], data_dir, options).experiments if each.name == variation]
    trials = run_experiments(experiments, Workers(), cost=False)
    return {(result.learner, result.attack): result for trial in trials for result in trial.results}


def test_paper_000_holds_without_duplicates(data_dir):
    results = shipped("000", data_dir, "Without duplicates", learners="xgboost,sgd")
    assert results["xgboost", "all"].f1 > 0.987
    assert results["sgd", "all"].f1 > 0.975


def test_paper_001s_best_detector_is_beaten_without_addresses_or_times(data_dir):
    result = shipped("001", data_dir, "All features", learners="pca")["pca", "all"]
    assert result.auc > 0.96 and result.f1 > 0.71
    assert not {"source_ip", "destination_ip", "source_port", "timestamp", "id"} & set(result.features)


def test_paper_002s_six_features_find_ddos(data_dir):
    result = shipped("002", data_dir, "Six features", learners="cart", attacks="DDoS")["cart", "DDoS"]
    assert result.accuracy > 0.9994 and len(result.features) == 6
