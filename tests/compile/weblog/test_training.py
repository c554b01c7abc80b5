import json
from pathlib import Path

import numpy as np
import pytest

from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn.weblog.names import FORM_FEATURES, HISTORY
from quickthorn.weblog.reader import LogReader
from quickthorn_compile.data import Reading, load_dataset, read_frame
from quickthorn_compile.evaluation.command import evaluate
from quickthorn_compile.learners.fitting import fit
from quickthorn_compile.learners.training import Job, train_bundle
from quickthorn_compile.study.plan import Experiment, plan_study
from quickthorn_compile.study.splits import make_folds
from tests.support.access_logs import ATTACKER, START_S, everyday, opened, scan, text, write
from tests.support.site_bundle import calibrated

STUDY = Path(__file__).parents[3] / "configs" / "paper-003-web-requests.yaml"
LABELS = f"""
logs:
  - file: normal.log
  - file: attacked.log
    attacks:
      - {{kind: scan, sources: [203.0.113.0/24], start: {START_S}, end: {START_S + 100}}}
"""
TABLE = """Method,URL,content,Class
GET,http://shop/item?id=1 HTTP/1.1,,normal
GET,http://shop/item?id=1 HTTP/1.1,,normal
GET,/item?id=2,,normal
POST,/pay,sum=3,normal
POST,/pay,sum=3%27,injection
"""


@pytest.fixture
def labels(tmp_path):
    write(tmp_path / "normal.log", everyday())
    late = scan(7, start_s=START_S + 2000)
    write(tmp_path / "attacked.log", everyday()[:30] + scan() + scan(client="203.0.113.10") + late)
    (tmp_path / "labels.yaml").write_text(LABELS)
    return tmp_path / "labels.yaml"


def test_logs_are_labelled_by_client_and_time_and_split_by_client(labels):
    data = load_dataset([labels])
    assert (data.input, data.class_counts()) == ("request", {"benign": len(everyday()), "scan": 120})
    for train, test in make_folds(data, "group", 2, 0):
        assert set(data.groups[train]).isdisjoint(data.groups[test])


def test_a_lone_log_with_attacks_supplies_its_own_benign_rows(labels):
    labels.write_text(LABELS.replace("  - file: normal.log\n", ""))
    assert load_dataset([labels]).class_counts() == {"benign": 37, "scan": 120}


def test_the_trainer_sees_the_rows_that_the_agent_computes(labels):
    log = labels.with_name("attacked.log")
    data = load_dataset([log])
    (batch,) = LogReader().batches([log.read_bytes()])
    np.testing.assert_array_equal(data.rows, batch.rows(data.features))


def test_a_model_trained_on_logs_runs_and_is_evaluated(labels, tmp_path):
    bundle = tmp_path / "web.qtm"
    train_bundle(Job(data=[str(labels)], learner="xgboost", output=str(bundle), target=("x86_64",)))
    unseen = text(scan(method="BREW")).replace("Firefox", "Novel")
    assert [alert.src_ip for alert in opened(load_models(bundle), unseen)] == [ATTACKER]
    figures = json.loads(evaluate([labels], [str(bundle)], as_json=True))
    assert (figures["detection"]["found"], figures["false_alarms"]["incidents"]) == (1, 0)
    with pytest.raises(InputError, match="web requests"):
        evaluate([labels], ["default"])
    (tmp_path / "error.log").write_text("no request here\n")
    with pytest.raises(InputError, match="Caddy"):
        evaluate([tmp_path / "error.log"], [str(bundle)])


def test_a_delay_counts_from_the_attacker_s_first_request(tmp_path):
    bundle = calibrated(write(tmp_path / "normal.log", everyday()), tmp_path)
    write(tmp_path / "attacked.log", everyday() + scan(start_s=START_S + 1000))
    labels = tmp_path / "labels.yaml"
    labels.write_text(f"logs: [{{file: attacked.log, attacks: [{{kind: scan, sources: [{ATTACKER}]}}]}}]")
    assert json.loads(evaluate([labels], [str(bundle)], as_json=True))["detection"]["median_delay_s"] == 0


def test_a_private_model_gets_no_feature_that_spans_requests(labels):
    frame = read_frame([labels], Job(data=[], learner="logistic", output="", epsilon=1))
    assert "status" in frame
    assert set(HISTORY).isdisjoint(frame.columns)


def test_a_table_of_requests(tmp_path):
    table = tmp_path / "requests.csv"
    table.write_text(TABLE)
    assert read_frame([table])["form_quotes"].tolist() == [0, 0, 0, 0, 1]
    assert load_dataset([table], Experiment()).class_counts() == {"benign": 3, "injection": 1}
    for_a_gateway = load_dataset([table], Job(data=[], learner="cart", output=""))
    assert len(for_a_gateway) == 5
    assert set(FORM_FEATURES).isdisjoint(for_a_gateway.features)
    assert "URL" in read_frame([table], Reading(input="flow"))


@pytest.mark.parametrize(("variation", "least_f1"), [(0, 0.98), (1, 0.85)])
def test_one_fold_of_the_paper_s_study(data_dir, variation, least_f1):
    experiment = plan_study(STUDY, [], data_dir, {}).experiments[variation]
    data = load_dataset(list(map(Path, experiment.data)), experiment)
    train, test = make_folds(data, "stratified", 5, 0)[0]
    assert set(data.identities[train]).isdisjoint(data.identities[test])
    flagged, attacks = fit(data.take(train), "lightgbm", experiment).predict(data.rows[test]) > 0.5, data.labels[test]
    assert 2 * (flagged & (attacks > 0)).sum() / (flagged.sum() + attacks.sum()) >= least_f1
