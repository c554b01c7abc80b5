import math
import re
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.model.preprocessing import category_code
from quickthorn.weblog import names
from quickthorn.weblog.batch import QUOTED_CHARACTERS, quoted_path
from quickthorn.weblog.characters import outlines, path_makeup
from quickthorn.weblog.clients import CAPACITY
from quickthorn.weblog.reader import LogReader
from quickthorn.weblog.software import software_of
from tests.support.access_logs import ATTACKER, START_S, Hit, scan, text, uuid


def batch_of(hits, reader=None):
    (batch,) = (reader or LogReader()).batches(["".join(hit.line() for hit in hits).encode()])
    return batch


def last_row(hits, *features):
    return batch_of(hits).rows(features)[-1].tolist()


def test_the_features_of_the_paper():
    hits = [Hit(START_S), Hit(START_S + 5, "10.0.0.1"), Hit(START_S + 10, target="/a.PHP?x=%41+b&y=", status=404)]
    expected = {
        "requests_per_s": (1 + math.exp(-1)) / 10,
        "status": 404,
        "session_s": 10,
        "response_bytes": 512,
        "url_length": 17,
        "session_requests": 2,
        "browser": category_code("firefox"),
        "system": category_code("linux"),
        "device_type": category_code("pc"),
        "extension": category_code(".php"),
        "language": math.nan,
        "error_share_10s": 1 / (1 + math.exp(-1)),
        "query_fields": 2,
        "query_empty_values": 1,
        "query_upper": 1,
        "query_spaces": 1,
        "query_value_1_length": 3,
    }
    assert dict(zip(expected, last_row(hits, *expected), strict=True)) == pytest.approx(expected, nan_ok=True)


def test_the_end_of_a_token_is_no_extension():
    hits = [Hit(START_S, target=target) for target in ("/a.xhtml", "/share/abc.SECRETSECRET", "/a.b/c")]
    assert batch_of(hits).columns.words("extension") == [".xhtml", "other", "none"]


def test_software():
    iphone = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) Version/17.0 Mobile/15E148 Safari/604.1"
    assert software_of(iphone) == ("safari", "ios", "phone")
    assert software_of("Mozilla/5.0 (Windows NT 10.0) Chrome/120 Safari/537 Edg/120") == ("edge", "windows", "pc")
    assert software_of("Mozilla/5.0 (compatible; Googlebot/2.1)") == ("bot", "other", "bot")


@given(st.text("%25aF/'é\0+ ", max_size=30))
def test_makeup_counts_what_the_standard_library_decodes(path):
    decoded = unquote_to_bytes(path)
    expected = [len(decoded), *(sum(letter in kind for letter in decoded) for kind in names.CHARACTERS.values())]
    assert path_makeup([path])[0].tolist() == expected


def test_ids_do_not_make_a_new_route():
    paths = [
        f"/photo/{uuid(1)}/7.jpg",
        f"/photo/{uuid(2)}/1234.jpg?size=2",
        f"/photo/{uuid(1)}/7.png",
        "/photo/x/7.jpg",
    ]
    routes = outlines(paths)[:, 0].tolist()
    assert routes[0] == routes[1]
    assert len(set(routes)) == 3


def test_injections_are_told_from_awkward_but_honest_text():
    attacks = ["/?f=..%2f..%2fetc", "/?q=%3Csvg", "/?id=1'+or+1=1--", "/a%00", "/?x=${jndi:a}", "/?c=`id`", "/?a=1')"]
    honest = ["/Mom's (1).jpg", '/?filter={"a":[1,2]}', "/?q=a+%3C+b", "/wait...", "/?t=l'été", "/?note=a%0D%0Ab"]
    assert outlines(attacks + honest)[:, 1].tolist() == [1] * len(attacks) + [0] * len(honest)


def test_a_late_line_counts_as_if_it_had_been_in_order():
    hits = [Hit(START_S + offset) for offset in (0, 4, 9)]
    late = [hits[0], hits[2], hits[1]]
    assert last_row(late, "requests_10s") == pytest.approx(last_row(hits, "requests_10s"))
    assert batch_of(late).times_s.tolist() == [START_S, START_S + 9, START_S + 9]


def test_one_wrong_date_does_not_stop_the_clock():
    assert batch_of([Hit(START_S), Hit(START_S + 1e8), Hit(START_S + 1)]).times_s[-1] == START_S + 1


def test_a_session_ends_after_half_an_hour():
    assert last_row([Hit(START_S), Hit(START_S + 1801)], "session_requests", "session_s") == [1, 0]


def test_a_crowd_is_forgotten_and_a_scanner_in_it_is_not():
    crowd = [Hit(START_S + n / 1000, f"10.0.{n >> 8}.{n & 255}") for n in range(3 * CAPACITY)]
    reader = LogReader()
    (batch,) = reader.batches([text(crowd + scan(13, 1)).encode()])
    assert reader.table.evicted >= 2 * CAPACITY
    assert batch.rows(("session_requests",)).max() == 13


@given(st.text(), st.sampled_from(["?", "#", ";", "%3F", "%253f"]))
def test_a_quoted_path_is_short_inert_and_without_its_query(path, mark):
    quoted = quoted_path(f"/{path}{mark}SECRET")
    assert re.fullmatch(r"/[\w%/.~-]*", quoted, re.ASCII)
    assert len(quoted) <= QUOTED_CHARACTERS + 3
    assert "SECRET" not in quoted


@pytest.mark.parametrize(
    ("path", "quoted"),
    [
        ("/api/webhook/-Zk3j9QpL0aXv72MnB8cTyR5w", "/api/webhook/..."),
        ("/s/kTqBnWxoLaPzeRm/download", "/s/.../download"),
        (f"/reset/{uuid(1)}", "/reset/..."),
        ("/wp-content/plugins/wp-file-manager/readme.txt", "/wp-content/plugins/wp-file-manager/readme.txt"),
    ],
)
def test_a_key_in_the_path_is_not_quoted(path, quoted):
    assert quoted_path(path) == quoted


def test_only_a_direct_client_may_be_blocked():
    forwarded = ' "1.1.1.1"'
    hits = [Hit(START_S), Hit(START_S, tail=forwarded), Hit(START_S, "10.0.0.1", tail=forwarded)]
    hits += [Hit(START_S, "10.0.0.1"), Hit(START_S, "host.example")]
    batch = batch_of(hits, LogReader([ip_network("10.0.0.1")]))
    found = [(each.src_ip, each.source_verified) for each in (batch.finding(row, "scan") for row in range(5))]
    assert found == [(ATTACKER, True), (ATTACKER, False), ("1.1.1.1", False), ("10.0.0.1", False), (None, False)]


@pytest.mark.parametrize(("proxies", "verified"), [(None, False), ((), True)])
def test_any_client_may_be_a_proxy_until_the_owner_has_listed_them(proxies, verified):
    assert batch_of([Hit(START_S)], LogReader(proxies)).finding(0, "scan").source_verified is verified
