import json
import math
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.weblog.files import MAX_LINE_BYTES, Lines
from quickthorn.weblog.formats import requests_in
from quickthorn.weblog.names import FORM_FEATURES, REQUEST_FEATURES
from quickthorn.weblog.proxies import Proxies
from quickthorn.weblog.reader import LogReader
from tests.support.access_logs import START_S, Hit

TAIL = '[04/May/2026:12:15:00 +0200] "GET /a?b=1 HTTP/1.1" 404 153'
NGINX = {"remote_addr": "10.0.0.7", "status": "404", "body_bytes_sent": "153"}
CADDY = {"remote_ip": "10.0.0.7", "client_ip": "6.6.6.6", "method": "GET", "uri": "/a?b=1", "headers": {}}
FORMS = {
    "common": f"10.0.0.7 - - {TAIL}",
    "combined": f'10.0.0.7 - alice {TAIL} "-" "curl/8"',
    "an identity": f"10.0.0.7 bob bob {TAIL}",
    "an empty user": f'10.0.0.7 - "" {TAIL}',
    "ISO time": f"10.0.0.7 - - {TAIL}".replace("04/May/2026:12:15:00 +0200", "2026-05-04T12:15:00+02:00"),
    "more fields": f'10.0.0.7 - - {TAIL} "-" "curl/8" "-" rt=0.003',
    "virtual host": f'example.org:443 10.0.0.7 - - {TAIL} "-" "curl/8"',
    "syslog": f"May  4 12:15:00 pi nginx[71]: 10.0.0.7 - - {TAIL}",
    "byte order mark and CR": f"\ufeff10.0.0.7 - - {TAIL}\r",
    "forging user name": f'10.0.0.7 - 6.6.6.6 - - [01/Jan/2000:00:00:00 +0000] \\"GET /\\" 200 1 {TAIL}',
    "proxy request": f"10.0.0.7 - - {TAIL}".replace("/a", "http://user:secret@host/a"),
    "nginx JSON": json.dumps(NGINX | {"time_local": "04/May/2026:10:15:00 +0000", "request": "GET /a?b=1 HTTP/2.0"}),
    "nginx JSON in parts": json.dumps(
        NGINX | {"time_iso8601": "2026-05-04T10:15:00Z", "request_method": "GET", "uri": "/a", "args": "b=1"}
    ),
    "Caddy": json.dumps({"ts": START_S, "request": CADDY, "status": 404, "size": 153}),
    "Caddy in milliseconds": json.dumps({"ts": START_S * 1000, "request": CADDY, "status": 404, "size": 153}),
}


def one(line):
    (request,), skipped = requests_in(line if isinstance(line, bytes) else line.encode())
    assert not skipped
    return request


@pytest.mark.parametrize("line", FORMS.values(), ids=FORMS)
def test_every_format_gives_the_same_request(line):
    r = one(line)
    assert (r.peer, r.time_s, r.method, r.target) == ("10.0.0.7", START_S, "GET", "/a?b=1")
    assert (r.status, r.response_bytes) == (404, 153)


def test_a_client_cannot_hide_behind_bytes_that_break_json():
    line = FORMS["nginx JSON"].encode()
    assert one(line.replace(b"/a", b"/\xff")).target == "/%ff?b=1"
    assert one(line.replace(b"/a", rb"/\x22")).target == "/%22?b=1"
    assert one(line.replace(b"/a", rb"/\\x22")).target == r"/\x22?b=1"


def test_escapes_of_both_servers_and_requests_that_are_not_http():
    assert one(FORMS["common"].replace("/a", r"/\"\x22\\ x")).target == "/%22%22%5C x?b=1"
    for request_line in ("-", "", r"\x16\x03\x01 \x00"):
        assert one(FORMS["common"].replace("GET /a?b=1 HTTP/1.1", request_line)).target == ""


def test_lines_that_do_not_parse_are_counted_and_blank_ones_are_not():
    bad = ["hello", "{", '{"level":"info"}', FORMS["common"].replace("May", "Mai"), '{"a":' + "[" * 5000]
    requests, skipped = requests_in("\n".join([*bad, "", " ", FORMS["common"]]).encode())
    assert (len(requests), skipped) == (1, len(bad))


def read_in_full(lines):
    for batch in LogReader([ip_network("10.0.0.0/8")]).batches([lines]):
        batch.rows(REQUEST_FEATURES + FORM_FEATURES)
        assert batch.finding(0, "scan").summary.isprintable()
        assert math.isfinite(batch.times_s[0])


@given(st.sampled_from(list(FORMS.values())), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=9))
def test_damaged_lines_raise_nothing(line, at, cut, noise):
    read_in_full(line.encode()[:at] + noise + line.encode()[at + cut :])


VALUES = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)


@given(st.sampled_from(["nginx JSON in parts", "Caddy"]), st.data(), VALUES)
def test_json_fields_of_any_type_raise_nothing(form, data, value):
    record = json.loads(FORMS[form])
    holder = data.draw(st.sampled_from([record, record.get("request", record)]))
    holder[data.draw(st.sampled_from(list(holder)))] = value
    read_in_full(json.dumps(record).encode())


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126, exclude_characters='"\\')), st.integers(100, 599))
def test_what_is_written_is_read_back(path, status):
    request = one(Hit(START_S, target=f"/{path}", status=status).line())
    assert (request.target, request.status) == (f"/{path}", status)


@given(st.lists(st.integers(0, 7200)), st.integers(0, 2**32))
def test_times_are_those_that_were_written(offsets_s, start_s):
    times_s = [start_s + offset_s for offset_s in offsets_s]
    requests, _ = requests_in("".join(Hit(time_s).line() for time_s in times_s).encode())
    assert [request.time_s for request in requests] == times_s


def test_a_change_of_zone_within_the_hour():
    requests, _ = requests_in(f"{FORMS['common']}\n{FORMS['common'].replace('+0200', '+0100')}".encode())
    assert [request.time_s for request in requests] == [START_S, START_S + 3600]


@given(st.lists(st.text("ab\r\n", max_size=6)))
def test_blocks_are_cut_at_lines(blocks):
    lines = Lines()
    given_out = [*(lines.add(block.encode()) for block in blocks), lines.flush()]
    assert b"\n".join(given_out).split() == "".join(blocks).encode().split()


def test_an_endless_line_is_one_skipped_line():
    lines = Lines()
    assert not any(lines.add(b"x" * MAX_LINE_BYTES) for _ in range(5))
    requests, skipped = requests_in(lines.add(f"{FORMS['common']}\n{FORMS['common']}\n".encode()))
    assert (len(requests), skipped) == (1, 1)


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "client"),
    [
        ("8.8.8.8", "1.1.1.1", "8.8.8.8"),
        ("10.0.0.1", "1.1.1.1", "1.1.1.1"),
        ("10.0.0.1", "6.6.6.6, 1.1.1.1, 10.0.0.2", "1.1.1.1"),
        ("::ffff:10.0.0.1", "[2001:DB8::1]:443", "2001:db8::1"),
        ("10.0.0.1:5000", "1.1.1.1:80", "1.1.1.1"),
        ("10.0.0.1", "6.6.6.6, unknown", "10.0.0.1"),
        ("10.0.0.1", "", "10.0.0.1"),
    ],
)
def test_forwarded_addresses_are_believed_only_from_our_proxies(peer, forwarded_for, client):
    assert Proxies([ip_network("10.0.0.0/24")]).client(peer, forwarded_for) == client
    assert Proxies().client(peer, forwarded_for) in ("8.8.8.8", "10.0.0.1")
