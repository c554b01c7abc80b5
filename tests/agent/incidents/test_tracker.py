"""The rules of incidents, on made-up flags."""

from datetime import datetime
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.alert import KINDS
from quickthorn.batch import Finding
from quickthorn.incidents.flagging import Flag
from quickthorn.incidents.tracker import OPENINGS_BURST, Tracker
from quickthorn.site import IgnoreRule, Site

CAMERA, NAS, ROUTER, PLUG = "192.168.1.40", "192.168.1.10", "192.168.1.1", "192.168.1.41"
STRANGER, VICTIM = "198.51.100.7", "203.0.113.9"
MAC = "02:00:00:00:00:01"
START_S = 1_700_000_000


def flags(seconds, kind, src, dest, port=None, **fields):
    """The same flag in each of these seconds."""
    fields = {"summary": f"{kind} by {src}", "evidence": {}} | fields
    finding = Finding(started_s=START_S + seconds[0] - 1, src_ip=src, dest_ip=dest, dest_port=port, **fields)
    return [Flag(START_S + second, kind, 0.9, "model", finding) for second in seconds]


def track(*parts, **site):
    tracker = Tracker(Site(**site), "")
    alerts = tracker.observe(sorted((flag for part in parts for flag in part), key=lambda flag: flag.time_s))
    return alerts + tracker.advance(START_S + 10**6)


def opened(*parts, **site):
    return [(alert.kind, alert.src_ip, alert.dest_ip) for alert in track(*parts, **site) if alert.status == "open"]


def second_of(alert):
    return datetime.fromisoformat(alert.time).timestamp() - START_S


def test_an_attack_opens_is_updated_each_minute_and_closes_once_quiet():
    alerts = track(flags(range(150), "flood", STRANGER, NAS))
    steps = [(alert.status, second_of(alert)) for alert in alerts]
    assert steps == [("open", 0), ("update", 60), ("update", 120), ("closed", 149 + 60)]
    assert len({alert.incident for alert in alerts}) == 1


@pytest.mark.parametrize(("kind", "incidents"), [("flood", 2), ("scan", 2), ("brute_force", 1), ("slow_dos", 1)])
def test_slow_kinds_may_pause_for_longer(kind, incidents):
    assert len(opened(flags([0, 200], kind, CAMERA, NAS))) == incidents


ONE_INCIDENT = {
    "a sweep and its parts": [flags([0], "scan", CAMERA, None, weight=9), flags([0, 1], "scan", CAMERA, NAS)],
    "our host guessing its way around": [flags([n], "brute_force", CAMERA, f"203.0.113.{n}") for n in range(30)],
    "a crowd and its members": [flags([0], "flood", None, NAS), flags([1], "amplification", STRANGER, NAS)],
    "strangers at one target": [flags([n], "brute_force", f"198.51.100.{n}", NAS) for n in range(30)],
    "two names for one attack": [flags([0, 1], "scan", CAMERA, NAS), flags([1], "flood", CAMERA, NAS)],
    "a new address": [flags([0], "scan", CAMERA, None, src_mac=MAC), flags([9], "scan", PLUG, None, src_mac=MAC)],
    "the target's answers": [flags([0], "scan", CAMERA, NAS), flags([0, 1], "flood", NAS, CAMERA, replies=True)],
    "many at many": [flags(range(30), "flood", None, None)],
    "one client of a web server": [
        flags([0], "scan", STRANGER, None, client="a"),
        flags([800], "injection", STRANGER, None, client="a"),
    ],
}
TWO_INCIDENTS = {
    "two of our hosts at one target": [flags([0], "scan", CAMERA, NAS), flags([1], "scan", PLUG, NAS)],
    "our host after a stranger": [flags([0], "scan", STRANGER, NAS), flags([1], "scan", CAMERA, NAS)],
    "a stranger after our host": [flags([0], "scan", CAMERA, NAS), flags([1], "scan", STRANGER, NAS)],
    "our host after many strangers": [
        flags([0], "brute_force", None, NAS, weight=9) + flags([0], "brute_force", STRANGER, NAS),
        flags([1], "brute_force", CAMERA, NAS),
    ],
    "a stranger at two targets": [flags([0], "scan", STRANGER, NAS), flags([1], "scan", STRANGER, PLUG)],
    "a scan during a crowd's flood": [flags(range(9), "flood", None, NAS), flags([4], "scan", CAMERA, NAS)],
    "a flood some time after a scan": [flags([0], "scan", CAMERA, NAS), flags([30], "flood", CAMERA, NAS)],
    "a bot that floods while it sweeps": [
        flags(range(600), "scan", CAMERA, None, 23),
        flags(range(300, 330), "flood", CAMERA, VICTIM, weight=99),
    ],
    "a bot whose broadest window takes its flood for its sweep": [
        flags(range(60), "scan", CAMERA, None, 23),
        flags(range(30, 40), "scan", CAMERA, VICTIM, 80, weight=120),
        flags(range(30, 40), "flood", CAMERA, VICTIM, 80, weight=99) * 2,
    ],
    "a bot that sweeps while it floods": [
        flags(range(600), "flood", CAMERA, VICTIM, 80, weight=99),
        flags(range(300, 330), "scan", CAMERA, None, 23),
    ],
    "answers that nothing provoked": [flags([0], "scan", CAMERA, NAS), flags([1], "flood", PLUG, VICTIM, replies=True)],
}


@pytest.mark.parametrize("case", ONE_INCIDENT)
def test_one_incident(case):
    assert len(opened(*ONE_INCIDENT[case])) == 1


@pytest.mark.parametrize("case", TWO_INCIDENTS)
def test_two_incidents_that_each_keep_their_kind_and_hosts(case):
    alerts = track(*TWO_INCIDENTS[case])
    assert len({alert.incident for alert in alerts}) == 2
    assert len({(alert.incident, alert.kind, alert.src_ip, alert.dest_ip) for alert in alerts}) == 2


def test_a_long_attack_that_turns_into_another_kind_is_soon_renamed():
    alerts = track(flags(range(600), "scan", CAMERA, NAS), flags(range(600, 630), "flood", CAMERA, NAS))
    renamed = next(alert for alert in alerts if alert.kind == "flood")
    assert (renamed.status, renamed.severity, second_of(renamed) < 615) == ("update", "high", True)


def test_an_odd_second_does_not_rename_an_attack():
    alerts = track(flags([*range(9), *range(10, 99)], "scan", CAMERA, NAS), flags([9], "flood", CAMERA, NAS))
    assert {alert.kind for alert in alerts} == {"scan"}


def test_an_anomaly_takes_the_name_of_the_attack_that_it_turns_out_to_be():
    alerts = track(flags(range(30), "anomaly", CAMERA, None), flags([20], "scan", CAMERA, None))
    assert [(alert.status, alert.kind) for alert in alerts] == [
        ("open", "anomaly"),
        ("update", "scan"),
        ("closed", "scan"),
    ]


def test_a_lasting_anomaly_does_not_keep_an_attack_open():
    alerts = track(flags([0], "scan", CAMERA, None), flags(range(0, 7200, 10), "anomaly", CAMERA, None))
    assert [(alert.status, alert.kind) for alert in alerts[:3]] == [
        ("open", "scan"),
        ("closed", "scan"),
        ("open", "anomaly"),
    ]
    assert second_of(alerts[1]) < 1800


def test_equal_sources_become_many():
    alert = track(flags([0], "flood", STRANGER, NAS, 80), flags([0], "flood", VICTIM, NAS, 80))[0]
    assert (alert.src_ip, alert.dest_ip, alert.dest_port) == (None, NAS, 80)
    assert alert.evidence["some_sources"] == f"{STRANGER} {VICTIM}"


@pytest.mark.parametrize(
    ("flagged", "device", "severity"),
    [
        (flags([0], "scan", CAMERA, NAS), (CAMERA, "attacker"), "medium"),
        (flags([0], "scan", STRANGER, NAS), (NAS, "victim"), "low"),
        (flags([0], "brute_force", CAMERA, VICTIM), (CAMERA, "attacker"), "high"),
        (flags([0], "flood", STRANGER, VICTIM), None, "high"),
        (flags([0], "flood", None, VICTIM, forger_ip=CAMERA, src_mac=MAC), (CAMERA, "attacker"), "high"),
        (flags([0], "flood", None, NAS, forger_ip=ROUTER, src_mac=MAC), (NAS, "victim"), "high"),
        (
            flags([0], "flood", None, "2001:db8::5", forger_ip=ROUTER, src_mac=MAC, dest_mac="02:00:00:00:00:02"),
            None,
            "high",
        ),
    ],
)
def test_whose_device_it_is(flagged, device, severity):
    alert = track(flagged)[0]
    assert (alert.device and (alert.device.ip, alert.device.role), alert.severity) == (device, severity)


def test_of_our_devices_that_flood_a_stranger_together_one_is_named():
    bots = [flags([0], "flood", bot, VICTIM, src_mac=f"{MAC[:-1]}{n}") for n, bot in enumerate((CAMERA, PLUG))]
    alert = track(flags([0], "flood", None, VICTIM, weight=2), *bots)[0]
    assert (alert.src_ip, alert.device.ip, alert.device.role) == (None, CAMERA, "attacker")
    assert alert.evidence["some_sources"] == f"{CAMERA} {PLUG}"


def test_a_name_follows_the_mac_before_the_address():
    alert = track(flags([0], "scan", CAMERA, NAS, src_mac=MAC), names={MAC: "camera", CAMERA: "an old lease"})[0]
    assert alert.device.name == "camera"


def test_the_answers_to_an_ignored_scanner_are_ignored_too():
    scan, resets = flags(range(9), "scan", CAMERA, NAS), flags(range(9), "flood", NAS, CAMERA, replies=True)
    assert not opened(scan, resets, ignore=(IgnoreRule(address=ip_network(CAMERA)),))


def test_an_ignored_attack_hides_no_other():
    scan, flood = flags(range(9), "scan", CAMERA, NAS), flags([5], "flood", CAMERA, NAS)
    assert opened(scan, flood, ignore=(IgnoreRule(kind="scan"),)) == [("flood", CAMERA, NAS)]


def test_ignoring_the_router_does_not_silence_what_it_carries():
    carried = flags([0], "flood", None, NAS, forger_ip=ROUTER, src_mac=MAC)
    own = flags([0], "scan", ROUTER, None, src_mac=MAC)
    assert opened(carried, own, ignore=(IgnoreRule(mac=MAC),)) == [("flood", None, NAS)]


def probes(seconds, count):
    return [flags(seconds, "scan", STRANGER, f"10.0.{n // 250}.{n % 250}", weight=9) for n in range(count)]


def test_in_a_storm_the_worst_is_told_first_and_the_rest_summed_up():
    alerts = [
        alert
        for alert in track(*probes([0], OPENINGS_BURST), flags([0], "flood", CAMERA, VICTIM))
        if alert.status == "open"
    ]
    assert (len(alerts), alerts[0].kind) == (OPENINGS_BURST + 1, "flood")
    assert alerts[-1].summary.startswith("1 more incident began")


def test_an_attack_that_was_held_back_is_told_if_it_lasts():
    assert ("flood", CAMERA, VICTIM) in opened(*probes([0], 30), flags(range(1, 9), "flood", CAMERA, VICTIM))


@pytest.fixture
def small_table(monkeypatch):
    monkeypatch.setattr("quickthorn.incidents.tracker.MAX_INCIDENTS", {"low": 24, "medium": 28, "high": 32})


@pytest.mark.usefixtures("small_table")
def test_lasting_probes_cannot_fill_the_table_against_a_worse_attack_and_all_close():
    alerts = track(*probes(range(0, 500, 100), 40), flags(range(450, 460), "flood", CAMERA, VICTIM))
    opening, closing = ({a.incident: a.kind for a in alerts if a.status == status} for status in ("open", "closed"))
    assert opening == closing
    assert list(opening.values()) == ["scan"] * (24 + 1) + ["flood"]
    assert any(alert.summary.startswith("At least 4 more incidents began") for alert in alerts)


def test_time_that_jumps_back_in_a_file_still_closes_incidents():
    tracker = Tracker(Site(), "")
    tracker.observe(flags([0], "scan", CAMERA, NAS))
    assert not tracker.advance(5)
    assert [alert.status for alert in tracker.advance(200)] == ["closed"]


ADDRESS = st.sampled_from([None, CAMERA, NAS, STRANGER, "fd00::1"])
ANY_FLAG = st.tuples(
    st.integers(-700, 400) | st.integers(0, 2), st.sampled_from(KINDS), ADDRESS, ADDRESS, st.booleans()
)


@given(st.lists(ANY_FLAG, max_size=60))
def test_every_incident_opens_once_and_closes_once(drawn):
    tracker, alerts, second = Tracker(Site(ignore=(IgnoreRule(address=ip_network(NAS)),)), ""), [], 0
    for step, kind, src, dest, replies in drawn:
        second += step
        alerts += tracker.observe(flags([second], kind, src, dest, replies=replies))
    alerts += tracker.finish()
    assert len({alert.id for alert in alerts}) == len(alerts)
    assert (tracker.opened, tracker.open_count) == (len({alert.incident for alert in alerts}), 0)
    for incident in {alert.incident for alert in alerts}:
        first, *between, last = (alert for alert in alerts if alert.incident == incident)
        assert (first.status, last.status) == ("open", "closed")
        assert all(alert.status == "update" for alert in between)
        assert all(alert.started <= alert.time for alert in (first, *between, last))
