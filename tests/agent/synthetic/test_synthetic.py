import subprocess
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.meter.records import ACK, FIN, PACKET, SYN, TCP
from quickthorn.sources.capture import read_packets
from quickthorn.synthetic import flood, home_network, mixed, write_capture
from quickthorn.synthetic.flows import DOWN, GRE, UP, dialogue, events, joined, make_flows, merged, render
from quickthorn.synthetic.hosts import hosts
from quickthorn.synthetic.protocols import arp, pings, tcp, tcp_attempts, udp

IPV4, IPV6 = ("192.168.1.2", "192.168.1.3"), ("fd00::2", "fd00::3")


def one_flow(addresses, start_s=10, port=50001):
    return make_flows(np.random.default_rng(1), start_s, hosts(addresses[0]), hosts(addresses[1]), port)


def every_protocol():
    parts = [arp(one_flow(IPV4))]
    for addresses in (IPV4, IPV6):
        flows = one_flow(addresses)
        parts.append(tcp(flows, dialogue(flows, (0, UP, 300), (0.1, DOWN, 10_000))))
        parts.append(udp(flows, events(0, [1, 2], UP, [100, 4000])))
        parts.append(pings(flows, events(0, 3, UP, 56)))
        parts.append(render(flows, events(0, 4, UP, 200), GRE))
    return merged(parts)


def tshark(path, *fields, where=""):
    command = ["tshark", "-n", "-r", path, "-o", "ip.check_checksum:TRUE", "-Y", where, "-T", "fields"]
    done = subprocess.run([*command, *(f"-e{field}" for field in fields)], capture_output=True, text=True, check=True)
    return [line.split("\t") for line in done.stdout.splitlines()]


@pytest.mark.parametrize("headers_only", [False, True])
def test_a_written_capture_reads_back_as_the_same_packets(tmp_path, headers_only):
    packets = every_protocol()
    assert write_capture(tmp_path / "a.pcap", [packets[:5], packets[5:]], headers_only=headers_only) == len(packets)
    read = read_packets(tmp_path / "a.pcap")
    for field in PACKET.names:
        np.testing.assert_array_equal(read[field], packets[field], field)


def test_tshark_finds_sound_headers_and_unbroken_conversations(tmp_path):
    packets = every_protocol()
    write_capture(tmp_path / "a.pcap", packets)
    rows = tshark(tmp_path / "a.pcap", "frame.len", "ip.checksum.status", "tcp.analysis.flags", "tcp.len")
    lengths, checksums, complaints, tcp_lengths = zip(*rows, strict=True)
    assert list(map(int, lengths)) == (packets["ip_bytes"] + 14).tolist()
    assert set(checksums) == {"", "1"}
    assert set(complaints) == {""}
    assert sum(int(length) for length in tcp_lengths if length) == 2 * 10_300


def test_tshark_sees_no_gap_in_flows_that_span_several_blocks(tmp_path):
    write_capture(tmp_path / "a.pcap", mixed(70_000, flows=50), headers_only=True)
    assert tshark(tmp_path / "a.pcap", "frame.number", where="tcp.analysis.flags") == []


def test_an_unanswered_syn_is_repeated_with_its_own_sequence_number():
    packets = tcp_attempts(one_flow(IPV4), retries_s=(1, 3))
    assert (packets["time_ns"] // 10**9).tolist() == [10, 11, 13]
    assert len(set(packets["seq"])) == 1


@given(st.integers(0, 60_000), st.sampled_from([IPV4, IPV6]))
def test_fragments_fit_the_mtu_and_keep_every_byte(size, addresses):
    packets = udp(one_flow(addresses), events(0, 0, UP, size))
    assert packets["ip_bytes"].max() <= 1500
    assert packets["payload_bytes"].sum() == size


@pytest.mark.parametrize("workload", [mixed, flood])
@pytest.mark.parametrize("count", [0, 1, 7, 1000, 200_001])
def test_a_workload_has_exactly_the_packets_asked_for_in_time_order(workload, count):
    packets = joined(workload(count), PACKET)
    assert len(packets) == count
    assert np.all(np.diff(packets["time_ns"]) >= 0)


def test_mixed_is_twenty_thousand_whole_flows_with_a_heavy_tail():
    packets = joined(mixed(600_000), PACKET)
    sizes = sorted(Counter(np.maximum(packets["src_port"], packets["dst_port"]).tolist()).values())
    assert len(sizes) == 20_000
    assert sum(sizes[-200:]) > 0.25 * len(packets)
    flags = Counter(packets["flags"][packets["proto"] == TCP].tolist())
    assert flags[SYN] == flags[SYN | ACK] == flags[FIN | ACK] / 2 > 15_000


def test_each_packet_of_the_flood_is_a_flow_of_its_own():
    packets = joined(flood(100_000), PACKET)
    assert len(set(zip(packets["src_lo"].tolist(), packets["src_port"].tolist(), strict=True))) == 100_000


def test_the_home_is_the_same_every_time_and_starts_when_told():
    first, second = home_network(start_s=1000), home_network(start_s=1000)
    assert np.array_equal(first, second)
    assert 1000 <= first["time_ns"][0] / 1e9 < 1001
