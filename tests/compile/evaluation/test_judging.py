from collections import Counter
from ipaddress import ip_network

import numpy as np
import pytest
from scipy import stats

from quickthorn.meter.records import address_text
from quickthorn.synthetic import home_network
from quickthorn_compile.evaluation import Notice, as_text, baseline, judge, summarise
from quickthorn_compile.evaluation.judging import Activity
from quickthorn_compile.evaluation.summary import count_interval, share_interval
from quickthorn_compile.labels import Attack, LabelledTraffic

SCAN = Attack("scan", 100, 110, (ip_network("10.0.0.1"),), (ip_network("10.0.1.0/24"),))


def outcome(*said, attacks=(SCAN,), network="lab", times_s=(0, 200)):
    activity = Activity()
    activity.add(np.array(times_s, float))
    return judge(LabelledTraffic("a.pcap", network, None, attacks), said, activity)


@pytest.mark.parametrize(
    ("time_s", "src", "dest", "found", "right_host"),
    [
        (101, "10.0.0.1", None, True, True),
        (170, None, "10.0.1.7", True, True),
        (101, "10.0.0.2", "10.0.1.7", True, False),
        (171, "10.0.0.1", None, False, False),
        (99, "10.0.0.1", None, False, False),
        (101, "10.0.1.7", "10.0.0.1", False, False),
        (101, "fe80::1", None, False, False),
        (101, None, None, False, False),
    ],
)
def test_an_attack_is_found_by_an_alert_that_names_it_in_time(time_s, src, dest, found, right_host):
    judged = outcome(Notice("1", time_s, "scan", src, dest))
    assert (judged.verdicts[0].found, judged.verdicts[0].right_host) == (found, right_host)
    assert len(judged.others) == (not found)


def test_unlisted_sources_do_not_make_every_alert_a_find():
    flood = Attack("flood", 100, 110, targets=SCAN.targets)
    assert not outcome(Notice("1", 101, "flood", "10.0.0.1", "10.0.2.2"), attacks=(flood,)).verdicts[0].found


def test_kind_and_delay_are_the_first_alerts_and_incidents_count_once():
    said = [
        Notice(*fields, "10.0.0.1", None) for fields in (("1", 102, "flood"), ("1", 105, "scan"), ("2", 109, "scan"))
    ]
    (verdict,) = outcome(*said).verdicts
    assert (verdict.named_kind, verdict.delay_s, verdict.incidents) == ("flood", 2, 2)


def test_an_older_incident_of_another_kind_does_not_find_the_attack():
    before, during = (Notice("1", time_s, "flood", "10.0.0.1", None) for time_s in (50, 101))
    assert not outcome(before, during).verdicts[0].found
    assert outcome(before, during._replace(kind="scan")).verdicts[0].found
    assert outcome(before._replace(kind=""), during._replace(kind="")).verdicts[0].found


def test_the_alert_for_the_next_attack_does_not_find_the_one_before():
    attacks = (SCAN, Attack("flood", 130, 140, SCAN.sources))
    judged = outcome(Notice("1", 131, "flood", "10.0.0.1", None), attacks=attacks)
    assert [verdict.found for verdict in judged.verdicts] == [False, True]


def test_only_benign_files_have_false_incidents_and_quiet_networks_are_set_apart():
    stray = Notice("1", 5, "flood", None, "10.7.7.7", "a \x1b[2J flood")
    busy = outcome(stray, stray, attacks=(), network="busy", times_s=np.arange(43_201))
    quiet = outcome(attacks=(), network="quiet", times_s=[*range(0, 43_201, 60), 10**6])
    report = summarise([busy, quiet, outcome(stray)])
    assert (report.false_alarms.hours, report.false_alarms.per_day) == (24, 1)
    assert (report.busy_false_alarms.hours, report.busy_false_alarms.per_day) == (12, 2)
    assert (report.unlabelled_incidents, report.by_kind["scan"].found) == (1, 0)
    assert "a \\x1b[2J flood" in as_text(report)


@pytest.mark.parametrize(("hits", "trials"), [(0, 5), (62, 65), (65, 65)])
def test_intervals_agree_with_scipy(hits, trials):
    assert share_interval(hits, trials) == pytest.approx(stats.binomtest(hits, trials).proportion_ci(method="wilson"))
    assert stats.poisson.cdf(hits, count_interval(hits)[1]) == pytest.approx(0.025)
    assert stats.poisson.sf(hits - 1, count_interval(hits)[0]) == pytest.approx(0.025 if hits else 1)


def test_the_rate_rule_agrees_with_plain_counting_across_blocks(monkeypatch):
    monkeypatch.setattr(baseline, "_BLOCK_PACKETS", 5000)
    packets, rule = home_network(start_s=0), baseline.RateRule([100])
    for block in np.array_split(packets, 90):
        rule.feed(block)
    rule.finish()
    expected = {}
    for end in ("src", "dst"):
        counts = Counter(zip((packets["time_ns"] // 10**9).tolist(), packets[f"{end}_lo"].tolist(), strict=True))
        for second, host in sorted(counts):
            if sum(counts[second - back, host] for back in range(5)) > 500:
                expected.setdefault((end, address_text(0, host)), second + 1)
    said = reversed(rule.notices(100))
    assert {("src", n.src_ip) if n.src_ip else ("dst", n.dest_ip): n.time_s for n in said} == expected
    assert len(expected) >= 5
    assert rule.notices(20_000) == []
