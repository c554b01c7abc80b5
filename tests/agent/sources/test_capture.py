import gzip
import json
import os
import struct
import threading
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickthorn.engine import Engine
from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn.sources.capture import Capture, read_packets
from tests.support.frames import block, ethernet, handshake, ipv4, ipv6, pcap, pcapng, tcp, udp

FRAME = ethernet(ipv4(udp()))


@pytest.fixture
def written(tmp_path):
    def write(content):
        (tmp_path / "capture").write_bytes(content)
        return tmp_path / "capture"

    return write


def test_every_published_format_gives_tsharks_counts(data_dir):
    expected = [entry for entry in json.loads((data_dir / "formats/expected.json").read_text()) if entry["frames"]]
    found = {}
    for entry in expected:
        with Capture(data_dir / "formats" / entry["file"]) as capture:
            list(capture)
            found[entry["file"]] = (capture.counts.frames, capture.counts.ip_packets, capture.counts.malformed)
    assert len(found) > 30
    assert found == {entry["file"]: (entry["frames"], entry["ip_packets"], 0) for entry in expected}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_long_capture_comes_whole_and_in_order(written, pack):
    packets = read_packets(written(pack(pcap((second, FRAME) for second in range(20_000)))))
    assert (packets["time_ns"] // 10**9).tolist() == list(range(20_000))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(cli, written, pack):
    with written(pack(pcap(handshake()))).open("rb") as file:
        assert ",192.168.1.5,192.168.1.9,40000,80,6,3,120," in cli("flows", "-r", "-", stdin=file).stdout


def test_closed_standard_input_gets_one_line(cli):
    assert "standard input" in cli("flows", "-r", "-", preexec_fn=lambda: os.close(0), status=2).stderr


@pytest.mark.parametrize("content", [pcap([(1, FRAME)] * 3), pcapng([1], [(0, 1, FRAME)] * 3)], ids=["pcap", "pcapng"])
def test_a_cut_capture_gives_its_whole_packets_and_a_warning(written, caplog, content):
    assert len(read_packets(written(content[:-9]))) == 2
    assert "is cut off after 2 packets" in caplog.text


def test_a_cut_gzip_stream_gives_what_it_holds(written, caplog):
    content = gzip.compress(pcap((second, FRAME) for second in range(5000)), compresslevel=0)
    assert len(read_packets(written(content[:-20]))) == 4999
    assert "is cut off" in caplog.text


def test_a_record_past_the_size_limit_is_not_waited_for(written, caplog):
    assert len(read_packets(written(pcap([(1, FRAME)]) + struct.pack("<4I", 2, 0, 1 << 31, 1 << 31)))) == 1
    assert "a record claims 2,147,483,664 bytes" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"time,source\n1,2\n", "is not a capture"),
        (gzip.compress(b"time,source\n"), "is not a capture"),
        (b"\x1f not gzip", "is not a capture"),
        (pcap([])[:10], "is cut off before its first packet"),
        (pcap([(1, FRAME)], link_type=127), "has link type 127"),
        (pcapng([189], [(0, 1, FRAME)]), "has link type 189"),
    ],
)
def test_what_is_no_capture_gets_one_line(cli, written, content, cause):
    done = cli("flows", "-r", written(content), status=2)
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_one_unreadable_interface_does_not_lose_the_others(written, caplog):
    assert len(read_packets(written(pcapng([189, 1], [(0, 1, b"usb"), (1, 2, FRAME)])))) == 1
    assert "skipped 1 packets" in caplog.text


@pytest.mark.parametrize(("resolution", "units"), [(9, 5_500_000_000), (3, 5500), (0x80 | 10, 5632)])
def test_pcapng_time_resolution_and_offset(written, resolution, units):
    options = struct.pack("<HHB3xHHq", 9, 1, resolution, 14, 8, 100)
    assert read_packets(written(pcapng([1], [(0, units, FRAME)], options)))["time_ns"].tolist() == [105_500_000_000]


@pytest.mark.parametrize(("offset_s", "time_s"), [(-9, 0), (2**63 - 1, 2**33), (-(2**63), 0)])
def test_a_pcapng_time_stays_in_range(written, offset_s, time_s):
    packets = read_packets(written(pcapng([1], [(0, 5_000_000, FRAME)], struct.pack("<HHq", 14, 8, offset_s))))
    assert packets["time_ns"].tolist() == [time_s * 10**9]


def test_a_pcapng_block_whose_lengths_differ_is_damage(written, caplog):
    assert len(read_packets(written(pcapng([1], [(0, 1, FRAME)] * 2)[:-4] + bytes(4)))) == 1
    assert "two lengths differ) after 1 packet;" in caplog.text


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "files",
    [
        (pcap([(1, FRAME)]), pcap([(2, FRAME[14:])], link_type=101)),
        (pcapng([1], [(0, 10**6, FRAME)]) + block(5, bytes(12)), pcapng([101], [(0, 2 * 10**6, FRAME[14:])])),
    ],
    ids=["pcap", "pcapng"],
)
def test_files_that_were_joined_are_read_whole(written, caplog, pack, files):
    assert read_packets(written(b"".join(map(pack, files))))["time_ns"].tolist() == [10**9, 2 * 10**9]
    assert not caplog.text


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("content", [pcap([(1, FRAME)] * 3), pcapng([1], [(0, 1, FRAME)] * 3)], ids=["pcap", "pcapng"])
def test_a_pipe_may_give_one_byte_at_a_time(caplog, pack, content):
    reading, writing = os.pipe2(os.O_DIRECT)  # each write is one read

    def trickle():
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            pipe.writelines(bytes([byte]) for byte in pack(content))

    threading.Thread(target=trickle).start()
    with os.fdopen(reading, "rb"):
        assert len(read_packets(f"/dev/fd/{reading}")) == 3
    assert not caplog.text


def test_a_record_larger_than_the_buffer(written):
    assert len(read_packets(written(gzip.compress(pcap([(1, FRAME + bytes(1 << 20)), (2, FRAME)]))))) == 2


def test_ipv6_options_that_reach_past_the_snap_length_hide_no_packet(written):
    frame = ethernet(ipv6((60, bytes([17, 24]) + bytes(198) + udp()[1])))
    (packet,) = read_packets(written(pcap([]) + struct.pack("<4I", 1, 0, 128, len(frame)) + frame[:128]))
    assert (packet["proto"], packet["ip_bytes"]) == (60, len(frame) - 14)


SOUND = [ethernet(ipv4(tcp()), tags=[1, 2]), ethernet(ipv6(udp())), FRAME]


@pytest.fixture(scope="module")
def default_models():
    return load_models("default")


@settings(max_examples=400)
@given(
    content=st.sampled_from(
        [pcap(enumerate(SOUND * 2)), pcapng([1, 276], [(0, 1, f) for f in SOUND] + [(1, 2, FRAME)])]
    ),
    changes=st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), max_size=8),
    cut=st.integers(0, 40),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, default_models, content, changes, cut):
    damaged = bytearray(content)
    for position, value in changes:
        damaged[position % len(damaged)] = value
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(damaged[: len(damaged) - cut])
    with suppress(InputError), Capture(path) as capture:
        engine = Engine(default_models)
        decoded = 0
        for packets in capture:
            decoded += len(packets)
            engine.feed(packets)
        engine.finish()
        assert engine.stats().flows <= decoded <= capture.counts.frames - capture.counts.malformed
