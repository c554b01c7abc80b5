import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.batch import Finding
from quickthorn.errors import InputError
from quickthorn.fleet.keys import SigningKey
from quickthorn.incidents.flagging import Flag
from quickthorn.sdn.diversions import PER_HOST, Diversions
from quickthorn.sdn.examiner import Examiner
from quickthorn.sdn.messages import PURPOSE, REPEAT_S, Diversion, Verdict, read_diversion, read_verdict
from quickthorn.sdn.settings import DiversionConfig
from quickthorn.sdn.suspect import Suspect
from tests.support.agent import make_alert

CAMERA, SERVER = "192.168.1.40", "192.168.1.10"


def flag(src=CAMERA, dest=SERVER, port=None, weight=100):
    fields = {"src_ip": src, "dest_ip": dest, "dest_port": port, "proto": "TCP", "weight": weight}
    return Flag(0, "scan", 1, "", Finding(started_s=0, summary="", evidence={}, **fields))


@pytest.fixture
def diversions():
    return Diversions(DiversionConfig(most=10, duration=60))


def test_the_narrowest_suspect_with_most_of_the_traffic_is_diverted_once(diversions):
    flags = [flag(dest=None, weight=120), flag(), flag(port=80, weight=5)]
    assert [each.suspect for each in diversions.consider(flags, 0)] == [Suspect(CAMERA, SERVER, 6)]
    assert diversions.consider(flags, 1) == []


def test_forged_sources_end_up_in_one_diversion_for_their_target(diversions):
    for second in range(20):
        diversions.consider([flag(src=f"10.0.{second}.{host}") for host in range(200)], second)
    assert [each.suspect for each in diversions.ends_s][PER_HOST:] == [Suspect(dest_ip=SERVER)]


def test_diversions_are_capped_and_expire(diversions):
    opened = diversions.consider([flag(f"10.0.0.{host}", f"10.0.1.{host}") for host in range(30)], 0)
    assert (len(opened), diversions.over_cap) == (10, 20)
    assert (diversions.expire(60), diversions.expire(70)) == ([], opened)


def test_a_diversion_is_announced_until_it_has_its_verdict(diversions):
    opened = diversions.consider([flag()], 0)
    assert [diversions.to_announce(now_s) for now_s in (0, 1, REPEAT_S, REPEAT_S + 1)] == [opened, [], opened, []]
    diversions.settle(opened[0], 5)
    assert diversions.to_announce(50) == []


def test_a_verdict_counts_once_and_only_for_the_very_diversion(diversions):
    (diversion,) = diversions.consider([flag()], 0)
    assert not diversions.settle(msgspec.structs.replace(diversion, duration_s=0.1), 1)
    assert not diversions.settle(diversion, 100)
    assert diversions.settle(diversion, 1)
    assert diversions.consider([flag()], 2) == []
    assert len(diversions.consider([flag()], 40)) == 1
    assert not diversions.settle(diversion, 41)


def test_a_verdict_needs_the_right_key_purpose_and_time(diversions):
    key, (diversion,) = SigningKey.generate(), diversions.consider([flag()], 0)
    verdict = Verdict(diversion=diversion, alerts=(make_alert(),), packets=1, expires_s=30)
    signed = key.sign(PURPOSE, verdict)
    assert read_verdict(signed, [key.public], 29) == verdict
    for payload, now_s, reason in (
        (signed, 30, "expired"),
        (signed.replace(b"1.40", b"1.41"), 0, "altered"),
        (key.sign("update", verdict), 0, "altered"),
        (SigningKey.generate().sign(PURPOSE, verdict), 0, "not trusted"),
        (msgspec.json.encode(verdict), 0, "not signed"),
    ):
        with pytest.raises(InputError, match=reason):
            read_verdict(payload, [key.public], now_s)


@given(
    st.dictionaries(st.sampled_from(Suspect.__struct_fields__), st.sampled_from([CAMERA, "::1", "1.2", 6, -1, None]))
)
def test_a_diversion_is_usable_or_refused(suspect):
    try:
        diversion = read_diversion(msgspec.json.encode({"id": "", "suspect": suspect, "duration_s": 1, "packets": 1}))
    except InputError:
        return
    assert diversion.suspect.hosts in ({CAMERA}, {"::1"})


KEY = SigningKey.generate()
DIVERSION = Diversion(id="a", suspect=Suspect(CAMERA, SERVER, 6), duration_s=1, packets=1)
VERDICT = msgspec.to_builtins(Verdict(diversion=DIVERSION, alerts=(make_alert(),), packets=1, expires_s=30))


@given(st.sampled_from(list(VERDICT)), st.none() | st.integers() | st.text() | st.lists(st.just({"kind": "scan"})))
def test_a_signed_verdict_is_current_and_for_its_diversion_or_refused(field, value):
    try:
        verdict = read_verdict(KEY.sign(PURPOSE, VERDICT | {field: value}), [KEY.public], 10)
    except InputError:
        return
    assert (verdict.schema, verdict.diversion) == (1, DIVERSION)
    assert verdict.expires_s > 10


def test_only_an_incident_between_the_suspects_hosts_is_an_attack_verdict(diversions):
    examiner, (guilty, innocent) = Examiner(), diversions.consider([flag(), flag(src="192.168.1.41")], 0)
    examiner.begin(guilty, 0)
    examiner.begin(innocent, 0)
    alert = make_alert(dest_ip=SERVER)
    examiner.hear([alert], 1)
    assert examiner.decide(1) == [(guilty, (alert,), 0)]
    assert (examiner.decide(59), examiner.decide(60)) == ([], [(innocent, (), 0)])
