import math
from contextlib import suppress
from ipaddress import ip_network

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.errors import InputError
from quickthorn.synthetic.flows import UP, events, make_flows, merged
from quickthorn.synthetic.hosts import hosts
from quickthorn.synthetic.protocols import pings, udp
from quickthorn_compile.labels import Attack, attack_packets, read_labels

CLEAN = """\
captures:
- file: day/one.pcap
  network: lab
  attacks:
  - kind: brute_force
    start: 1777889702.5
    end: 1777889800
    sources: [10.0.0.0/24, 'fe80::1:2']
    protocol: tcp
"""
SOURCES = (ip_network("10.0.0.0/24"), ip_network("fe80::1:2"))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    (folder / "day").mkdir()
    (folder / "day/one.pcap").touch()

    def read(text, encoding="utf-8"):
        (folder / "home.yaml").write_bytes(text.encode(encoding))
        return read_labels(folder / "home.yaml")

    return read


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("day/one", "day\\one"),
        ("kind: brute_force", "Kind: Brute Force"),
        ("brute_force", "bruteforce"),
        ("tcp", "TCP"),
        ("1777889702.5", "2026-05-04T10:15:02.5Z"),
        ("1777889702.5", "2026-05-04 12:15:02.500+02:00"),
        ("1777889702.5", "2026-05-04 10:15:02.5 UTC"),
        ("[10.0.0.0/24, 'fe80::1:2']", "10.0.0.7/24, fe80::1:2"),
        ("    protocol", "    targets:\n    protocol"),
    ],
)
def test_labels_mean_the_same_however_they_are_typed(read, clean, typed):
    (file,) = read(CLEAN.replace(clean, typed), "utf-16")
    assert (file.network, file.path.name) == ("lab", "one.pcap")
    assert file.attacks == (Attack("brute_force", 1777889702.5, 1777889800, SOURCES, (), "tcp"),)


def test_only_the_file_and_the_kind_are_needed(read):
    (file,) = read("captures:\n- file: day/one.pcap\n  attacks:\n  - kind: Mirai\n")
    assert (file.network, file.attacks) == ("home", (Attack("Mirai", -math.inf, math.inf),))


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("attacks:", "atacks:", "line 4.*did you mean 'attacks'"),
        ("1777889702.5", "2026-05-04 10:15:02", "line 5.*no time zone"),
        ("1777889702.5", "04/05/2026 10:15", "line 5.*is no time"),
        ("1777889800", "1777889800000", "not milliseconds"),
        ("1777889800", "17", "ends before it starts"),
        ("10.0.0.0/24", "10.0.0.300", "10.0.0.300.*not an address"),
        ("tcp", "http", "not one of tcp"),
        ("brute_force", "Benign", "no kind of attack"),
        ("one.pcap", "two.pcap", "no file .*two.pcap"),
        ("captures:", "captures:\n- file: day/../day/one.pcap", "twice"),
        ("captures:", "version: 2\ncaptures:", "upgrade"),
        (CLEAN, "", "lists no file"),
    ],
)
def test_a_mistake_is_named(read, clean, typed, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(clean, typed))


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text(max_size=12))
def test_any_edit_gives_labels_or_one_clear_error(read, at, removed, inserted):
    with suppress(InputError):
        files = read(CLEAN[:at] + inserted + CLEAN[at + removed :])
        assert all(attack.start_s <= attack.end_s for file in files for attack in file.attacks)


def test_the_published_labels_read_in_full(data_dir):
    files = read_labels(data_dir / "captures/labels.yaml")
    assert (len(files), sum(len(file.attacks) for file in files)) == (312, 65)


def test_an_attack_holds_the_packets_of_its_hosts_time_and_protocol():
    clients, servers = hosts("10.0.0.5", "10.0.1.5", "fe80::1:2"), hosts("10.9.9.9", "10.9.9.9", "fe80::9")
    flows = make_flows(np.random.default_rng(0), [100, 101, 102], clients, servers, 53)
    packets = merged([pings(flows, events([0, 1, 2, 0], [0, 0, 0, 50], UP)), udp(flows, events(0, 5, UP))])

    def times(replies=False, **fields):
        chosen = attack_packets(packets, Attack("flood", **fields), replies=replies)
        return (packets["time_ns"][chosen] / 1e9).tolist()

    assert times(sources=SOURCES) == [100, 102, 105, 150]
    assert times(sources=SOURCES, start_s=101, end_s=105) == [102, 105]
    assert times(sources=SOURCES, targets=(ip_network("10.9.9.9"),), protocol="icmp") == [100, 150]
    assert times(sources=SOURCES, end_s=101, replies=True) == [100, 100.01]
