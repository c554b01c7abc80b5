"""Private training on synthetic access logs and tables of requests."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

from quickthorn import load_model
from quickthorn.errors import InputError
from quickthorn.model.library import host_target
from quickthorn.weblog import names
from quickthorn_compile.learners.training import Job, train_bundle
from quickthorn_compile.privacy.loading import load_row_by_row
from quickthorn_compile.privacy.ranges import PUBLIC_RANGES

ATTACKER = "203.0.113.9"


def line(number, client=None, target=None, method="GET"):
    client, target = client or f"192.0.2.{number % 200}", target or f"/page/{number % 7}.html"
    time = f"04/May/2026:10:{number // 60 % 60:02}:{number % 60:02} +0000"
    return f'{client} - - [{time}] "{method} {target} HTTP/1.1" 200 {500 + number % 90} "-" "Mozilla/5.0 Firefox/99"\n'


def traffic(count):
    return [line(n) if n % 3 else line(n, ATTACKER, f"/item?id={n}'+or+'1'='1") for n in range(count)]


def job(folder, data, **options):
    given = {"data": [str(data)], "output": str(folder / "model.qtm"), "target": host_target()}
    return Job.parse(given | {"learner": "random-forest", "epsilon": 1} | options)


def log_job(folder, lines, **options):
    (folder / "access.log").write_text("".join(lines))
    attacks = [{"kind": "scan", "sources": [ATTACKER]}, {"kind": "flood", "sources": ["203.0.113.77"]}]
    (folder / "labels.yaml").write_text(json.dumps({"logs": [{"file": "access.log", "attacks": attacks}]}))
    return job(folder, folder / "labels.yaml", **options)


def test_a_log_needs_no_bounds_and_its_model_runs(cli, tmp_path):
    train_bundle(log_job(tmp_path, traffic(900), epsilon=5))
    model = load_model(tmp_path / "model.qtm")
    assert {"method", "browser", "status", "injection"} <= set(model.features)
    alerts = cli("run", "--log", tmp_path / "access.log", "--model", tmp_path / "model.qtm").stdout
    assert ATTACKER in alerts
    assert "192.0.2." not in alerts


def test_one_line_changes_no_other_row(tmp_path):
    lines = traffic(60)
    options = {"bounds": "route=a|b,extension=.html|none"}
    without = load_row_by_row(log_job(tmp_path, lines, **options))
    with_line = load_row_by_row(log_job(tmp_path, [line(0, ATTACKER, "/login.php", "TRUE"), *lines], **options))
    assert without.features == with_line.features
    assert np.array_equal(without.rows, with_line.rows[1:], equal_nan=True)


def test_a_feature_of_other_lines_is_refused(tmp_path):
    with pytest.raises(InputError, match="'requests_60s' has no private form"):
        load_row_by_row(log_job(tmp_path, traffic(9), features="status,requests_60s"))


def test_only_open_ended_text_lacks_a_public_range():
    lacking = {*names.REQUEST_FEATURES, *names.FORM_FEATURES} - PUBLIC_RANGES.keys()
    assert lacking == {"extension", "language", "country", *names.DIGESTS}


def test_what_is_printed_does_not_show_whether_a_client_came(tmp_path, caplog):
    said = []
    for more in ([], [line(61, "203.0.113.77")]):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            load_row_by_row(log_job(tmp_path, traffic(60) + more))
        said.append(caplog.messages)
    assert said[0] == said[1] != []


def test_a_table_of_requests_shows_no_cell_and_no_column_by_its_values(tmp_path, caplog):
    """To the ordinary reader, one cell makes `method` and `mode` labels, and the unclear date is worth a warning."""
    frame = pd.DataFrame({"method": "get", "url": "/", "mode": "eco", "time": "01/02/2026 10:00", "label": [0, 1] * 5})
    odd = pd.DataFrame([["normal", "/", "normal", "01/02/2026 10:00", 0]], columns=frame.columns)
    loaded = []
    for each in (frame, pd.concat([frame, odd])):
        each.to_csv(tmp_path / "requests.csv", index=False)
        loaded.append(load_row_by_row(job(tmp_path, tmp_path / "requests.csv")))
    assert np.array_equal(loaded[0].rows, loaded[1].rows[:-1], equal_nan=True)
    assert not any(word in caplog.text for word in ("mode", "2026"))
