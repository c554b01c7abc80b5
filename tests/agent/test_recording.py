import json
import logging
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.engine import Engine
from quickthorn.errors import InputError
from quickthorn.features import FEATURES
from quickthorn.model import load_models
from quickthorn.recording import RecordingWriter, read_recording
from quickthorn.sampling import MAX_SUSPECTS, ORDINARY_ROWS, Sampler, unpacked
from quickthorn.synthetic import home_network, write_capture
from quickthorn.synthetic.flows import make_flows
from quickthorn.synthetic.hosts import hosts, internet
from quickthorn.synthetic.protocols import tcp_attempts
from tests.support.rule_model import build_rule_bundle

COLUMNS = tuple(FEATURES["host"])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return load_models(build_rule_bundle(tmp_path_factory.mktemp("rule") / "rule.qtm"))


def sampled(models, packets):
    """The periods, and every row that they were made from."""
    periods, rows, engine = [], [], Engine(models)
    sampler = Sampler(models, periods.append)
    sampler.attach(engine)
    engine.observers.append(lambda batch: rows.append(batch.rows(COLUMNS)))
    engine.feed(packets)
    engine.finish()
    sampler.flush()
    return periods, np.concatenate(rows)


@pytest.fixture(scope="module")
def home(models):
    return sampled(models, home_network(start_s=1000))


@pytest.fixture(scope="module")
def recording(home, tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "home.rec"
    write(path, home[0])
    return path


def write(path, periods, **options):
    writer = RecordingWriter(path, **options)
    for period in periods:
        writer.write(period)
    writer.close()
    return writer


def test_periods_count_every_row_and_keep_each_features_extreme(home):
    periods, rows = home
    extremes = np.concatenate([unpacked(period.extreme) for period in periods]).reshape(-1, len(COLUMNS))
    assert len(periods) > 5
    assert sum(period.seen for period in periods) == len(rows)
    assert np.array_equal(extremes.max(axis=0), rows.max(axis=0))
    assert max(len(period.ordinary) for period in periods) == ORDINARY_ROWS * 4 * len(COLUMNS)


def test_what_the_model_flagged_is_noted_with_its_hosts_and_time(home):
    (sweep,) = [each for period in home[0] for each in period.suspects if each.src_ip == "192.168.1.40"]
    assert (sweep.kind, sweep.first_s) == ("scan", 1031)
    assert np.all(unpacked(sweep.lowest) <= unpacked(sweep.worst))
    assert np.all(unpacked(sweep.worst) <= unpacked(sweep.highest))


def test_a_crowd_of_attackers_does_not_make_a_period_grow(models):
    rng = np.random.default_rng(0)
    sources = np.tile(internet(rng, 200), 200)
    flows = make_flows(rng, np.linspace(1000, 1010, len(sources)), sources, hosts("192.168.1.9"), 80)
    (period,), _ = sampled(models, tcp_attempts(flows))
    assert MAX_SUSPECTS <= len(period.suspects) <= MAX_SUSPECTS + 1


def test_a_later_run_appends_after_a_cut_off_period(home, recording, tmp_path):
    (tmp_path / "a.rec").write_bytes(recording.read_bytes()[:-10])
    write(tmp_path / "a.rec", home[0][:1])
    assert list(read_recording(tmp_path / "a.rec")) == [*home[0][:-1], home[0][0]]


def test_damage_that_hides_the_later_periods_is_reported(recording, tmp_path, caplog):
    header, _, periods = recording.read_bytes().partition(b"\n")
    (tmp_path / "a.rec").write_bytes(header + b"\n" + bytes(4) + periods[4:])
    assert list(read_recording(tmp_path / "a.rec")) == []
    assert "the rest is lost" in caplog.text


def test_the_file_stops_at_its_limit_and_says_so_once(home, tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        writer = write(tmp_path / "a.rec", home[0] * 5, max_bytes=30_000)
    assert (tmp_path / "a.rec").stat().st_size <= 30_000
    assert len(list(read_recording(tmp_path / "a.rec"))) + writer.dropped == 5 * len(home[0])
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("content", "cause"), [(b"notes\n", "not a recording"), (b"quickthorn recording 2\n", "upgrade")]
)
def test_another_file_is_refused_and_left_alone(tmp_path, content, cause):
    (tmp_path / "a.rec").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        RecordingWriter(tmp_path / "a.rec")
    assert (tmp_path / "a.rec").read_bytes() == content


@given(st.integers(0, 20_000), st.binary(min_size=1, max_size=8))
def test_damage_loses_periods_and_never_changes_one(home, recording, at, junk):
    data, damaged = recording.read_bytes(), recording.with_suffix(".damaged")
    damaged.write_bytes(data[:at] + junk + data[at + len(junk) :])
    with suppress(InputError):
        assert all(period in home[0] for period in read_recording(damaged))


def test_recording_does_not_change_the_alerts(cli, tmp_path):
    write_capture(tmp_path / "home.pcap", home_network(), headers_only=True)
    plain, recorded = (
        cli("run", "-r", "home.pcap", *more, cwd=tmp_path).stdout for more in ((), ("--record", "a.rec"))
    )
    assert plain == recorded
    noted = {each.src_ip for period in read_recording(tmp_path / "a.rec") for each in period.suspects}
    assert json.loads(plain.splitlines()[0])["src_ip"] in noted
