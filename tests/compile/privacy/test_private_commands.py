import json
import logging
import zipfile

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn import load_model
from quickthorn.errors import InputError
from quickthorn.meter.cic_names import CIC_FEATURES
from quickthorn.model.library import host_target
from quickthorn.synthetic import flood, write_capture
from quickthorn_compile.learners.training import Job, train_bundle
from quickthorn_compile.privacy.bounds import parse_bound
from quickthorn_compile.privacy.fitting import capped
from quickthorn_compile.privacy.loading import load_row_by_row
from quickthorn_compile.privacy.ranges import PUBLIC_RANGES
from quickthorn_compile.study.metrics import f1_at_share
from tests.support.privacy_audit import table
from tests.support.tables import flows

BOUNDS = "rate=0:300,size=0:1000,proto=tcp|udp"


def job(folder, frame, **options):
    frame.to_csv(folder / "kitchen.csv", index=False)
    given = {"data": [str(folder / "kitchen.csv")], "output": str(folder / "model.qtm"), "target": host_target()}
    return Job.parse(given | {"learner": "logistic", "epsilon": 1, "bounds": BOUNDS} | options)


def test_a_receiver_rebuilds_a_bundle_that_tells_nothing_but_its_guarantee(cli, tmp_path):
    frame = flows(4321).assign(camera=np.arange(4321) % 2000)
    frame.loc[0, ["label", "proto"]] = "secret-attack", "secret-protocol"
    frame.to_csv(tmp_path / "kitchen.csv", index=False)
    sent, rebuilt, target = tmp_path / "sent.qtm", tmp_path / "rebuilt.qtm", ("--target", host_target())
    private = ("--epsilon", 4, "--bounds", BOUNDS, "--unit", "device", "--group", "camera", "--device-rows", 2)
    said = cli("train", tmp_path / "kitchen.csv", "--learner", "random-forest", *private, *target, "-o", sent).stderr
    assert "all the rows of any one camera" in said
    assert "left out for want of a public range, which --bounds gives: 'noise', 'service'" in said
    with zipfile.ZipFile(sent) as archive:
        everything = said.encode() + b"".join(map(archive.read, archive.namelist()))
    assert not any(word in everything for word in (b"secret", b"kitchen", b"flood", b"4,321"))

    cli("compile", sent, *target, "-o", rebuilt)
    model = load_model(rebuilt)
    assert model.spec.training == {
        "learner": "random-forest",
        "epsilon": 4,
        "delta": 0,
        "unit": "device",
        "device_rows": 2,
        "mechanism": "splits by permute-and-flip, leaf counts with discrete Laplace noise",
        "budget": {"class sizes": 0.2, "splits": 3.2, "leaves": 0.6},
    }
    assert np.array_equal(model.predict(frame), load_model(sent).predict(frame))
    assert np.mean((model.predict(frame) > 0.5) == (frame.label != "Benign")) > 0.95


def test_one_row_changes_neither_the_features_nor_another_row(tmp_path):
    """To the ordinary loader these columns are empty, a row index, a time and a repeat, until the last row comes."""
    count = np.arange(40)
    frame = pd.DataFrame({"a": np.nan, "b": count, "c": 1.7e9 + count**2, "d": 1.0, "D": 1.0, "label": count % 2})
    odd = pd.DataFrame([[1, np.inf, 0, 1, 2, 1]], columns=frame.columns)
    without, with_row = (
        load_row_by_row(job(tmp_path, each, bounds="*=0:10")) for each in (frame, pd.concat([frame, odd]))
    )
    assert without.features == with_row.features == ("a", "b", "c", "d")
    assert np.array_equal(without.rows, with_row.rows[:-1], equal_nan=True)
    assert np.array_equal(without.labels, with_row.labels[:-1])


def test_labels_are_read_cell_by_cell(tmp_path):
    names = ["BENIGN", "normal", "DoS Hulk", "dos  hulk", "Bot", "Background", None]
    frame = flows(7).assign(label=names)
    assert load_row_by_row(job(tmp_path, frame)).labels.tolist() == [0, 0, 1, 1, 1]
    assert load_row_by_row(job(tmp_path, frame, attacks="dos h*")).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"learner": "xgboost"}, "xgboost has no private form"),
        ({}, {"top": 2}, "--top have no private form"),
        ({}, {"task": "multiclass"}, "no private form"),
        ({}, {"task": "per-attack"}, "no private form"),
        ({}, {"folds": 3}, "spend the budget again"),
        ({}, {"duplicates": "drop"}, "no private form"),
        ({}, {"params": "epsilon=100"}, "no parameter 'epsilon'"),
        ({}, {"epsilon": 1e-9}, "at least"),
        ({}, {"epsilon": None}, "add --epsilon"),
        ({}, {"unit": "device"}, "needs --group"),
        ({}, {"group": "service"}, "add --unit device"),
        ({}, {"device_rows": 3}, "only with --unit device"),
        ({}, {"bounds": None}, "may not take ranges from the rows"),
        ({}, {"bounds": "rate=0:9", "features": "rate,noise"}, "knows none for 'noise'"),
        ({}, {"bounds": "rat=0:9"}, "none of the features"),
        ({}, {"bounds": "rate=9:0"}, "the lower one first"),
        ({}, {"bounds": "*=0:9"}, "'proto' holds text"),
        ({"rate": ["1"] * 49 + ["fast"]}, {}, "data row 50 has text"),
        ({"label": ["0", "DoS"] * 24 + ["0", "benign"]}, {}, "give --benign"),
        ({"label": "benign"}, {}, "no attack rows"),
    ],
)
def test_what_has_no_private_form_is_refused(tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        train_bundle(job(tmp_path, flows(50).assign(**change), **options))
    assert not (tmp_path / "model.qtm").exists()


def test_the_rows_may_not_choose_the_label_or_the_columns(tmp_path):
    with pytest.raises(InputError, match="name its column with --label"):
        load_row_by_row(job(tmp_path, flows(50).rename(columns={"label": "verdict"})))
    lines = job(tmp_path, flows(50))
    flows(50).to_json(lines.data[0], orient="records", lines=True)
    with pytest.raises(InputError, match="give --features"):
        load_row_by_row(lines)
    named = msgspec.structs.replace(lines, features=("rate",), bounds=("rate=0:9",))
    assert list(load_row_by_row(named).left_out) == ["label"]


def test_a_hopeless_budget_is_said_to_be(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        train_bundle(job(tmp_path, flows(50), epsilon=0.01))
    assert "expect a poor model" in caplog.text


def test_each_device_is_capped_and_rows_of_none_are_left_out():
    kept = capped(table(range(14), [0] * 14, [0] * 9 + [1] * 2 + [-1] * 3), 3)
    assert sorted(kept.groups) == [0, 0, 0, 1, 1]


def test_long_serial_numbers_are_not_rounded_into_one_device(tmp_path):
    def devices(*names):
        frame = flows(len(names)).assign(label=np.arange(len(names)) % 2, sim=names)
        return load_row_by_row(job(tmp_path, frame, unit="device", group="sim")).groups.tolist()

    sims = ("8944500102198304826", "8944500102198304827")
    assert devices(*sims, "12e45678", "34e56789", "Hall", "hall") == [0, 1, 2, 3, 4, 4]
    with pytest.raises(InputError, match="too long to tell apart"):
        devices(*sims)


def test_a_gateway_runs_a_private_model_of_its_own_features(cli, tmp_path):
    """Trained on synthetic rows in which attacks open many flows, with the built-in ranges alone."""
    frame = pd.DataFrame({"label": ["benign", "flood"] * 300})
    frame["flows_1s"] = np.where(frame.label == "flood", np.geomspace(100, 1e5, 600), np.arange(600) % 5)
    train_bundle(job(tmp_path, frame, bounds=None, epsilon=5))
    write_capture(tmp_path / "flood.pcap", flood(30_000, packets_per_s=10_000), headers_only=True)
    alerts = cli("run", "-r", tmp_path / "flood.pcap", "--model", tmp_path / "model.qtm").stdout.splitlines()
    assert load_model(tmp_path / "model.qtm").label in {json.loads(line)["model"] for line in alerts}


@pytest.mark.parametrize(("dropped", "window", "revision"), [("icmp|rst_flags|tcp_flow", 0, 0), ("^$", -1, 1)])
def test_the_header_and_no_row_says_which_cicflowmeter_made_the_table(tmp_path, dropped, window, revision):
    """A window of -1 in any row is the 2017 release's mark to ordinary training."""
    frame = pd.DataFrame(0, range(4), CIC_FEATURES).assign(label=[0, 1] * 2, init_win_bytes_forward=window)
    frame = frame.loc[:, ~frame.columns.str.contains(dropped)]
    train_bundle(job(tmp_path, frame, bounds=None, features="init_win_bytes_forward"))
    assert load_model(tmp_path / "model.qtm").spec.revisions == {"init_win_bytes_forward": revision}


@pytest.mark.parametrize(("others", "wanted"), [(("rate", "noise"), "flow"), (("web_port", "flows_1s"), "host")])
def test_the_input_is_the_one_that_most_of_the_header_belongs_to(tmp_path, others, wanted):
    frame = pd.DataFrame(0, range(4), ["peers_10s", *others]).assign(label=[0, 1] * 2)
    train_bundle(job(tmp_path, frame, bounds="peers_10s=0:9", features="peers_10s"))
    assert load_model(tmp_path / "model.qtm").spec.input == wanted


def test_every_cicflowmeter_column_has_a_public_range():
    assert not set(CIC_FEATURES) - PUBLIC_RANGES.keys()


@given(st.text() | st.from_regex(r"\w{0,2}=[-\de.naif]{0,5}[:|][-\de.naif|]{0,5}", fullmatch=True))
def test_any_bounds_are_sound_or_refused(text):
    try:
        values = parse_bound(text).values
    except InputError:
        return
    assert values.categories if "|" in text.partition("=")[2] else -np.inf < values.low < values.high < np.inf


def test_f1_at_another_share_is_that_of_a_table_with_that_share():
    assert f1_at_share(np.array([[90, 10], [20, 80]]), 100 / 10_100) == pytest.approx(160 / (160 + 1000 + 20))


def test_a_sweep_is_plotted_and_says_that_it_is_not_private(cli, tmp_path):
    flows(400).to_csv(tmp_path / "flows.csv", index=False)
    study = {"data": "flows.csv", "bounds": BOUNDS.split(","), "real_share": 0.01, "folds": 2}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    options = ("--learners", "naive-bayes", "--epsilon", "1,50", "--repeats", 2, "--no-cost")
    cli("compare", "-c", tmp_path / "study.yaml", *options, "-o", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert [(result["epsilon"], len(result["folds"])) for result in results] == [(None, 4), (1, 4), (50, 4)]
    assert all(result["f1_at_real_share"] is not None for result in results)
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("for public data", "Private, mean", "Not private", "1.00% of rows"))


def test_the_grades_of_a_port_are_not_clipped():
    assert PUBLIC_RANGES["login_port"].high == PUBLIC_RANGES["reflector_port"].high == 2
