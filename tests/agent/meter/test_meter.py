import gzip
from collections import Counter
from ipaddress import ip_address

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn import read_flows
from quickthorn.meter.flow_records import FlowRecords
from quickthorn.meter.meter import Meter
from quickthorn.meter.records import PACKET
from quickthorn.sources.capture import read_packets
from quickthorn.synthetic import flood
from tests.support.frames import (
    ACK,
    CLIENT,
    FIN,
    PSH,
    RST,
    SERVER,
    SYN,
    down,
    ethernet,
    handshake,
    ipv4,
    pcap,
    pcapng,
    tcp,
    udp,
    up,
)


@pytest.fixture
def capture(tmp_path):
    def write(timed_frames):
        (tmp_path / "c.pcap").write_bytes(timed_frames if isinstance(timed_frames, bytes) else pcap(timed_frames))
        return tmp_path / "c.pcap"

    return write


@pytest.fixture
def flows(capture):
    """(initiator, packets from it, packets back) of each flow."""

    def meter(timed_frames):
        columns = read_flows(capture(timed_frames))
        return list(zip(columns["src_ip"], columns["src_packets"], columns["dest_packets"], strict=True))

    return meter


class Exporter:
    def __init__(self, **options):
        self.flows = []
        self.records = FlowRecords(lambda flows: self.flows.extend(flows.copy()))
        self.meter = Meter(**options)
        self.meter.connect(None, [self.records])

    def exported(self):
        self.records.drain()
        return self.flows


def test_orientation_comes_from_the_syn_ack_when_the_syn_was_missed(flows):
    assert flows(handshake()[1:]) == [(CLIENT, 1, 1)]


def test_orientation_outlives_an_export_even_if_the_server_speaks_first(flows):
    chatter = [(second, down(PSH | ACK, 501, 101, b"x")) for second in range(100, 2100, 100)]
    assert flows(handshake() + chatter) == [(CLIENT, 2, 19), (CLIENT, 0, 2)]


def test_the_first_fin_does_not_end_a_flow(flows):
    ending = [(1, up(FIN | ACK)), (30, down(PSH | ACK, payload=b"late")), (31, down(FIN | ACK)), (32, up(ACK))]
    assert flows(handshake() + ending) == [(CLIENT, 4, 3)]


@pytest.mark.parametrize("ending", [[up(FIN | ACK), down(FIN | ACK)], [up(ACK), down(RST)]], ids=["fins", "reset"])
def test_a_closed_flow_lingers_briefly_and_a_syn_starts_anew(flows, ending):
    closed = handshake() + [(1, frame) for frame in ending]
    assert flows([*closed, (2, up(ACK))]) == [(CLIENT, 4, 2)]
    assert flows([*closed, (20, up(ACK))]) == [(CLIENT, 3, 2), (CLIENT, 1, 0)]
    assert flows(closed + handshake(1.5)) == [(CLIENT, 3, 2), (CLIENT, 2, 1)]


def test_a_repeated_syn_is_the_same_flow_and_one_packet_is_a_flow(flows):
    assert flows([(0, up(SYN)), (1, up(SYN)), (2, up(SYN, port=40001))]) == [(CLIENT, 2, 0), (CLIENT, 1, 0)]


def test_the_vlan_is_not_in_the_key(flows):
    answer = ipv4(udp(5000, 40000), SERVER, CLIENT)
    assert flows([(0, ethernet(ipv4(udp()), tags=[10])), (0.1, ethernet(answer, tags=[20]))]) == [(CLIENT, 1, 1)]


def test_later_fragments_join_their_datagrams_flow(flows):
    fragments = [ipv4(udp(payload=bytes(16)), fragment=0x2000), ipv4((17, bytes(24)), fragment=3)]
    assert flows((0, ethernet(fragment)) for fragment in fragments) == [(CLIENT, 2, 0)]


def test_a_packet_seen_on_two_interfaces_counts_once_and_a_resent_one_twice(flows):
    frames = [(0, 1000, up(SYN, 7)), (1, 1050, up(SYN, 7)), (0, 1_001_000, up(SYN, 7)), (1, 1_001_040, up(SYN, 7))]
    assert flows(pcapng([1, 1], frames)) == [(CLIENT, 2, 0)]


def test_of_the_copies_on_each_side_of_nat_the_inner_one_is_kept(flows):
    def between(src, dst, *segment):
        return ethernet(ipv4(tcp(*segment), src, dst))

    frames = [
        (0, 1000, between(CLIENT, "198.51.100.7", 40000, 80, SYN, 7)),
        (1, 1050, between("203.0.113.2", "198.51.100.7", 61000, 80, SYN, 7)),
        (1, 9000, between("198.51.100.7", "203.0.113.2", 80, 61000, SYN | ACK, 99, 8)),
        (0, 9050, between("198.51.100.7", CLIENT, 80, 40000, SYN | ACK, 99, 8)),
    ]
    assert flows(pcapng([1, 1], frames)) == [(CLIENT, 1, 1)]


def test_a_timer_expires_flows_on_a_quiet_link(capture):
    exporter = Exporter()
    exporter.meter.feed(read_packets(capture(handshake(1000))))
    exporter.meter.advance(1300)
    assert not exporter.exported()
    exporter.meter.advance(1700)
    assert len(exporter.exported()) == 1


@pytest.mark.parametrize("step_s", [-3e8, 3e8])
def test_a_clock_step_loses_no_flow(capture, step_s):
    exporter = Exporter()
    exporter.meter.feed(read_packets(capture(handshake(1e9))))
    exporter.meter.step_clock(step_s)
    exporter.meter.feed(read_packets(capture([(1e9 + step_s + 1, up(ACK))])))
    exporter.meter.advance(1e9 + step_s + 1000)
    assert [flow["sent_packets"] for flow in exporter.exported()] == [3]


def test_time_that_runs_backwards_in_a_file_still_expires_flows(flows):
    assert flows([(1e9, up(SYN)), (5, up(SYN)), (500, up(SYN))]) == [(CLIENT, 1, 0), (CLIENT, 2, 0)]


def test_a_flood_does_not_push_out_an_established_flow(capture):
    exporter = Exporter(capacity=256)
    packets = np.concatenate(list(flood(20_000)), dtype=PACKET)
    start_s = packets["time_ns"][0] / 1e9
    exporter.meter.feed(read_packets(capture(handshake(start_s - 1))))
    exporter.meter.feed(packets)
    exporter.meter.feed(read_packets(capture([(start_s + 2, up(ACK))])))
    exporter.meter.finish()
    assert Counter(int(flow["sent_packets"]) for flow in exporter.exported()) == {1: 20_000, 3: 1}
    assert exporter.meter.flows_evicted == 20_000 - 255


def test_no_choice_of_addresses_aims_flows_at_one_bucket():
    packets = np.zeros(1000, PACKET)
    packets["count"], packets["dst_lo"] = 1, 0xFFFF << 32
    packets["src_lo"] = np.arange(1000, dtype=np.uint64) << 48 | 0xFFFF << 32  # IPv6, but much like mapped IPv4
    hashes = []
    for exporter in (Exporter(), Exporter()):
        exporter.meter.feed(packets)
        exporter.meter.finish()
        hashes += [int(flow["hash"]) for flow in exporter.exported()]
    assert len(set(hashes)) > 1990


ANY_PACKET = st.tuples(
    st.integers(-10, 200), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3), st.sampled_from([1, 6, 17]),
    st.integers(0, 63), st.integers(0, 3000),
)  # fmt: skip


@given(st.lists(ANY_PACKET, max_size=200), st.integers(0, 2**64 - 1))
def test_every_packet_and_byte_is_exported_once_whatever_the_table_holds(drawn, key):
    packets = np.zeros(len(drawn), PACKET)
    for position, name in enumerate(["time_ns", "src_lo", "dst_lo", "dst_port", "proto", "flags", "ip_bytes"]):
        packets[name] = [fields[position] for fields in drawn]
    packets["time_ns"] = (np.cumsum(packets["time_ns"]) + 10**4) * 10**9
    packets["count"], packets["src_port"], packets["seq"] = 1, 2, np.arange(len(drawn))
    exporter = Exporter(capacity=8, key=key)
    exporter.meter.feed(packets)
    exporter.meter.finish()
    flows = exporter.exported()
    assert sum(int(flow["sent_packets"] + flow["back_packets"]) for flow in flows) == len(drawn)
    assert sum(int(flow["sent_bytes"] + flow["back_bytes"]) for flow in flows) == packets["ip_bytes"].sum()
    assert (exporter.meter.flows, exporter.meter.table.used) == (len(flows), 0)


def conversations_by_dpkt(path):
    totals = {}
    with gzip.open(path) as file:
        for _, frame in dpkt.pcap.Reader(file):
            ip = dpkt.ethernet.Ethernet(frame).data
            if isinstance(ip, dpkt.ip.IP | dpkt.ip6.IP6) and ip.p in (6, 17):
                segment = bytes(ip.data)
                ports = int.from_bytes(segment[:2]), int.from_bytes(segment[2:4])
                key = frozenset(zip((str(ip_address(ip.src)), str(ip_address(ip.dst))), ports, strict=True)), ip.p
                length = ip.len if isinstance(ip, dpkt.ip.IP) else ip.plen + 40
                totals[key] = totals.get(key, 0) + np.array([1, length])
    return {key: value.tolist() for key, value in totals.items()}


@pytest.mark.parametrize(
    "name",
    ["benign/ndpi/netflix", "benign/ndpi/reddit", "benign/bitscoping/small_torrent", "attack/evilfingers/nmap-syn"],
)
def test_flows_of_real_captures_agree_with_dpkt(data_dir, name):
    path = data_dir / "captures" / f"{name}.pcap.gz"
    columns = read_flows(path)
    totals, count = {}, 0
    for row in np.flatnonzero(np.isin(columns["proto"], (6, 17))):
        ends = frozenset((columns[f"{end}_ip"][row], columns[f"{end}_port"][row]) for end in ("src", "dest"))
        key = ends, columns["proto"][row]
        totals[key] = totals.get(key, 0) + np.array([columns["packets"][row], columns["bytes"][row]])
        count += 1
    expected = conversations_by_dpkt(path)
    assert {key: value.tolist() for key, value in totals.items()} == expected
    assert len(expected) <= count <= len(expected) * 1.05  # dpkt knows no time-outs
