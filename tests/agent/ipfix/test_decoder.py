import json
import struct
import subprocess

import dpkt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickthorn.errors import InputError
from quickthorn.ipfix import decoder as limits
from quickthorn.ipfix.collector import Collector
from quickthorn.ipfix.decoder import Decoder
from quickthorn.ipfix.store import TemplateStore
from quickthorn.ipfix.templates import CLOCKS, ELEMENTS
from quickthorn.meter.meter import Meter
from quickthorn.meter.records import address_text
from tests.support.exports import FIELDS, SENDER, a_set, ipfix, netflow9, record, template

ADDRESSES = bytes([10, 0, 0, 2, 10, 0, 0, 1])


def decode(*datagrams, decoder=None):
    decoder = decoder or Decoder()
    for datagram in datagrams:
        decoder.receive(datagram, SENDER, 0)
    return decoder.take().records, decoder.counts


def ends(records):
    return [(address_text(*row[2:4]), address_text(*row[4:6])) for row in records.tolist()]


def payloads(path):
    if path.suffix == ".dat":
        return [path.read_bytes()]
    with path.open("rb") as file:
        return [bytes(dpkt.ethernet.Ethernet(frame).data.data.data) for _, frame in dpkt.pcap.Reader(file)]


def test_every_real_export_gives_its_count_of_records(data_dir):
    folder = data_dir / "formats"
    samples = [each for each in json.loads((folder / "expected.json").read_text()) if "flow_records" in each]
    assert len(samples) >= 13
    for sample in samples:
        templates = sample["shows"].partition("needs ")[2].split()[:1]
        files = [*(folder / "datagrams" / name for name in templates), folder / sample["file"]]
        records, counts = decode(*(datagram for path in files for datagram in payloads(path)))
        assert (counts["flow_records"], counts["malformed_datagrams"]) == (sample["flow_records"], 0), sample["file"]
        assert len(records) == (0 if "nat" in sample["file"] else sample["flow_records_with_addresses"]), sample["file"]


@pytest.mark.parametrize(("name", "port"), [("export-nfv5.pcap", 9990), ("export-ipfix-cisco.pcap", 9991)])
def test_values_agree_with_tshark(data_dir, name, port):
    path = data_dir / "formats" / name
    fields = {"srcport": "src_port", "dstport": "dst_port", "packets": "packets", "octets": "bytes"}
    command = ["tshark", "-r", path, "-d", f"udp.port=={port},cflow", "-Tfields", *(f"-ecflow.{f}" for f in fields)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    records, _ = decode(*payloads(path))
    for column, ours in enumerate(fields.values()):
        theirs = [int(value) for line in lines for value in line.split("\t")[column].split(",") if value]
        assert records[ours].tolist() == theirs


def test_templates_belong_to_one_exporter_and_domain():
    decoder = Decoder()
    decoder.receive(ipfix(template()), SENDER, 0)
    decoder.receive(ipfix(a_set(256, record()), domain=1), SENDER, 0)
    decoder.receive(ipfix(a_set(256, record())), ("192.168.1.2", 40000), 0)
    records, counts = decode(ipfix(a_set(256, record(src="10.0.0.9"))), decoder=decoder)
    assert (ends(records), counts["sets_without_template"]) == ([("10.0.0.9", "10.0.0.1")], 2)


def test_data_before_its_template_is_read_when_that_comes():
    records, counts = decode(ipfix(a_set(256, record() * 3)), ipfix(template()))
    assert (len(records), counts["sets_without_template"]) == (3, 0)


def test_variable_length_and_enterprise_fields_are_stepped_over():
    fields = ((82, 0xFFFF), (8, 4, 9), (8, 4), (12, 4), (83, 0xFFFF), (2, 2))
    body = b"\3eth" + b"\xff" * 4 + ADDRESSES + b"\xff\1\x2c" + bytes(300) + b"\0\7"
    records, _ = decode(ipfix(template(256, fields), a_set(256, body * 2 + bytes(3))))
    assert (ends(records), records["packets"].tolist()) == ([("10.0.0.2", "10.0.0.1")] * 2, [7, 7])


def test_a_two_way_record_gives_both_directions():
    fields = (*FIELDS, (2, 4, 29305), (6, 1, 29305))
    records, _ = decode(ipfix(template(256, fields), a_set(256, record() + b"\0\0\0\5\x14")))
    assert ends(records) == [("10.0.0.2", "10.0.0.1"), ("10.0.0.1", "10.0.0.2")]
    assert records[["src_port", "packets", "flags"]].tolist() == [(50000, 1, 2), (80, 5, 0x14)]


def test_an_answer_through_nat_goes_to_the_real_host():
    body = record(src="198.51.100.7", dst="203.0.113.1") + bytes([192, 168, 88, 5])
    records, _ = decode(ipfix(template(256, (*FIELDS, (226, 4))), a_set(256, body)))
    assert ends(records) == [("198.51.100.7", "192.168.88.5")]


def test_packets_that_are_exported_coming_in_and_going_out_count_once():
    ways = (b"\0\1\0", b"\1\1\2", b"\1\1\3", b"\1\2\1")  # direction, the way in, the way out
    body = b"".join(record(packets=number) + way for number, way in enumerate(ways, 1))
    records, _ = decode(ipfix(template(256, (*FIELDS, (61, 1), (10, 1), (14, 1))), a_set(256, body)))
    assert records["packets"].tolist() == [1, 4]


def test_each_sampler_has_its_rate():
    options = template(300, ((302, 1), (305, 2), (306, 2)), 3, scopes=[1]) + a_set(300, b"\1\0\1\0\x09\2\0\1\0\x63")
    data = template(256, (*FIELDS, (302, 1))) + a_set(256, record(packets=3) + b"\1" + record(packets=3) + b"\2")
    records, _ = decode(ipfix(options, data))
    assert records[["packets", "bytes"]].tolist() == [(30, 1800), (300, 18000)]


def test_netflow_9_options_and_an_uptime_that_wraps():
    options = a_set(1, struct.pack(">7H", 300, 4, 4, 2, 4, 34, 4) + bytes(2)) + a_set(300, struct.pack(">II", 1, 50))
    fields = template(256, ((8, 4), (12, 4), (2, 4), (22, 4), (21, 4)), 0)
    data = a_set(256, ADDRESSES + struct.pack(">III", 2, 2**32 - 1000, 500))
    ((start_ns, end_ns, packets),) = decode(netflow9(options, fields, data, uptime_ms=900))[0][
        ["start_ns", "end_ns", "packets"]
    ].tolist()
    assert (end_ns - start_ns, packets) == (1_500_000_000, 100)


def test_state_is_bounded():
    decoder = Decoder()
    for domain in range(limits.MAX_TEMPLATES + 50):
        decoder.receive(ipfix(template(fields=FIELDS[:2]), a_set(999, bytes(8)), domain=domain), SENDER, 0)
    assert (len(decoder.templates), decoder.counts["templates_evicted"]) == (limits.MAX_TEMPLATES, 50)


def test_templates_outlive_a_restart_and_a_newer_file_is_refused(tmp_path):
    first, second = Decoder(), Decoder()
    store = TemplateStore(tmp_path, first)
    first.receive(ipfix(template()), SENDER, 0)
    store.save()
    TemplateStore(tmp_path, second)
    assert len(decode(ipfix(a_set(256, record())), decoder=second)[0]) == 1
    (tmp_path / "ipfix-templates.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer"):
        TemplateStore(tmp_path, Decoder())


KNOWN = sorted({e for each in ELEMENTS.values() for e in each if e < 2**15} | {e for c in CLOCKS for e in c[:2]})
field_lists = st.lists(st.tuples(st.sampled_from(KNOWN), st.sampled_from([0, 1, 2, 4, 8, 16, 0xFFFF])), max_size=8)
clock_fields = st.sampled_from([((start, 8), (end, 8)) for start, end, _ in CLOCKS])
bodies = st.binary(min_size=60, max_size=300) | st.integers(0, 255).map(lambda byte: bytes([byte]) * 300)
sound = st.builds(
    lambda more, clock, body: ipfix(template(256, [*more, *clock, *FIELDS[:8]]), a_set(256, body)),
    field_lists,
    clock_fields,
    bodies,
)
options = st.builds(lambda more, body: ipfix(template(300, more, 3, [1]), a_set(300, body)), field_lists, bodies)
damaged = st.builds(lambda d, at, junk: d[:at] + junk + d[at + len(junk) :], sound, st.integers(0, 90), st.binary())
noise = st.builds(bytes.__add__, st.sampled_from([b"", b"\0\5", b"\0\x09", b"\0\x0a"]), st.binary(max_size=200))


@settings(max_examples=200)
@given(st.lists(sound | options | damaged | noise, max_size=5))
def test_no_datagram_stops_the_collector(datagrams):
    collector, meter = Collector(), Meter(capacity=64)
    for second, datagram in enumerate([*datagrams, ipfix(template(999), a_set(999, record()), domain=77)]):
        collector.decoder.receive(datagram, SENDER, second * 10**9)
        for packets in collector.play(second * 10**9):
            meter.feed(packets)
    for packets in collector.finish(10**10):
        meter.feed(packets)
    assert meter.flows >= 1
