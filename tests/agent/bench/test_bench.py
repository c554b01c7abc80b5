import hashlib
import json
import time

import numpy as np
import pandas as pd
import pytest

from quickthorn.bench import workload
from quickthorn.bench.timing import time_batches
from quickthorn.features import FEATURES
from quickthorn.synthetic import mixed, write_capture
from tests.support.models import host_bundle, small_tree


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cli):
    """A bundle that the agent can run, one that it cannot, and the saved result for the two."""
    folder = tmp_path_factory.mktemp("bench")
    host_bundle(small_tree()[0], folder / "hosts.qtm", features=list(FEATURES["host"])[:6])
    host_bundle(small_tree()[0], folder / "own.qtm", features=list("abcdef"), backend="tl2cgen")
    (folder / "first.json").write_text(cli("bench", "hosts.qtm", "own.qtm", "--json", cwd=folder).stdout)
    return folder


def test_the_json_has_every_figure(folder):
    result = json.loads((folder / "first.json").read_text())
    hosts, own = result["bundles"]
    assert {"cpu", "frequency_mhz", "temperature_c", "throttling"} <= set(result["device"])
    for bundle in (hosts, own):
        (model,) = bundle["models"]
        assert min(bundle["load_ms"], bundle["memory_bytes"], model["library_bytes"]) > 0
        assert [batch["batch_size"] for batch in model["batches"]] == list(workload.BATCH_SIZES)
        assert all(0 < batch["median_us"] <= batch["p99_us"] and batch["rows_per_s"] for batch in model["batches"])
    assert {agent["traffic"]: agent["packets"] for agent in hosts["agent"]} == {"mixed": 300_000, "flood": 300_000}
    assert not own["agent"]
    assert "none of its features" in own["agent_skipped"]


def test_compare_shows_saved_results_side_by_side(cli, folder):
    other = json.loads((folder / "first.json").read_text())
    other["device"].update(name="[red]pi\x1b", throttling=["under-voltage"])
    (folder / "second.json").write_text(json.dumps(other | {"workload": 0}))
    shown = cli("bench", "--compare", "first.json", "second.json", cwd=folder).stdout
    assert shown.splitlines()[0].split() == ["hosts.qtm", "own.qtm"] * 2
    assert all(text in shown for text in ("[red]pi\\x1b", "under-voltage", "packets/CPU-s, flood", "not comparable"))


def test_the_users_rows_and_capture_replace_the_workload(cli, folder):
    pd.DataFrame(small_tree()[1], columns=list(FEATURES["host"])[:6]).to_csv(folder / "rows.csv")
    write_capture(folder / "mine.pcap", mixed(2000))
    result = json.loads(cli("bench", "hosts.qtm", "--data", "rows.csv", "-r", "mine.pcap", "--json", cwd=folder).stdout)
    assert (result["data"], result["bundles"][0]["agent"][0]["packets"]) == ("rows.csv", 2000)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--compare", "hosts.qtm"], "is not what"),
        (["--compare", "newer.json"], "newer release"),
        (["first.json"], "not a Quickthorn bundle"),
        (["hosts.qtm", "-r", "nothing.pcap"], "not a file"),
    ],
)
def test_bad_input_gets_one_line(cli, folder, arguments, reason):
    (folder / "newer.json").write_text('{"schema": 2}')
    (line,) = cli("bench", *arguments, status=2, cwd=folder).stderr.splitlines()
    assert reason in line


def test_timing_goes_through_distinct_rows_and_counts_cpu_time(monkeypatch):
    seen = []
    monkeypatch.setattr(time, "perf_counter_ns", lambda: 2000 * len(seen))
    monkeypatch.setattr(time, "process_time", lambda: 1e-6 * len(seen))
    timing = time_batches(lambda rows: seen.append(rows[:, 0].tolist()), np.arange(7.0)[:, None], 2, budget_s=1e-4)
    assert seen[:4] == [[0, 1], [2, 3], [4, 5], [0, 1]]
    assert (timing.median_us, timing.p99_us, timing.rows_per_s) == (2, 2, 2e6)


def test_the_rows_change_only_with_the_workloads_version():
    digest = hashlib.sha256(workload.synthetic_rows(3).tobytes()).hexdigest()[:12]
    assert (workload.VERSION, digest) == (1, "51dfe3ff57c9")


def test_the_traffic_changes_only_with_the_workloads_version(tmp_path):
    captures = workload.synthetic_captures(tmp_path)
    digests = [hashlib.sha256(path.read_bytes()).hexdigest()[:12] for path in captures.values()]
    assert (workload.VERSION, digests) == (1, ["cda13caa05a3", "805565a833f1"])
