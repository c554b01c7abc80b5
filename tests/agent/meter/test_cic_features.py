import io

import numpy as np
import pandas as pd
import pytest

from quickthorn import read_flows
from quickthorn.meter.cic_names import CIC_FEATURES, FEATURES_2017
from quickthorn.meter.flow_stat_layouts import ROW_NAMES
from quickthorn.meter.pipeline import Pipeline
from quickthorn.meter.records import ACK, ICMP, PACKET, RST, SYN, TCP, UDP, address_halves, address_text
from quickthorn.site import Site
from quickthorn.sources.capture import read_packets
from quickthorn.synthetic import flood, mixed, write_capture
from tests.support import cic_reference

START_S = 1_700_000_000
CLIENT, SERVER = (address_halves("10.0.0.1")[1], 40000), (address_halves("10.0.0.2")[1], 80)


def exchange(*steps, proto=TCP):
    """Each step is (seconds, whether the client sends, flags)."""
    packets = np.zeros(len(steps), PACKET)
    for index, (packet, (at_s, up, flags)) in enumerate(zip(packets, steps, strict=True)):
        (packet["src_lo"], packet["src_port"]), (packet["dst_lo"], packet["dst_port"]) = (
            (CLIENT, SERVER) if up else (SERVER, CLIENT)
        )
        packet["time_ns"], packet["flags"], packet["seq"] = START_S * 10**9 + round(at_s * 1e9), flags, index
    packets["proto"], packets["count"], packets["ip_bytes"], packets["header_bytes"] = proto, 1, 40, 20
    return packets


def metered(packets, features=CIC_FEATURES, ticks_s=()):
    """The rows that the agent scores."""
    frames = []

    def keep(batch):
        frame = pd.DataFrame(batch.values.copy(), columns=features)
        ends = [(address_text(hi, lo), port) for hi, lo, port in batch.flows[["src_hi", "src_lo", "src_port"]].tolist()]
        frames.append(frame.assign(at_s=batch.times_s - START_S, us=batch.flows["first_ns"] // 1000, src=ends))

    pipeline = Pipeline(keep)
    pipeline.configure({"flow": features}, Site())
    pipeline.feed(packets)
    for at_s in ticks_s:
        pipeline.advance(START_S + at_s)
    pipeline.finish()
    return pd.concat(frames, ignore_index=True)


def test_a_row_has_every_feature():
    assert sorted(ROW_NAMES) == sorted(CIC_FEATURES)


def is_one_flow(packets):
    """Whether no rule of time-outs or orientation comes into it."""
    gaps = cic_reference.gaps(packets)
    closing = next((index for index, each in enumerate(packets) if each.flags & 5), len(packets))
    in_time = sum(gaps) < 120e6 and all(0 <= gap < 59e6 for gap in gaps) and all(gap < 5e6 for gap in gaps[closing:])
    return in_time and packets[0].flags & 18 != 18 and not cic_reference.count(packets[closing:], "syn")


@pytest.mark.parametrize("name", ["ndpi/netflix", "ndpi/teams", "ndpi/wechat", "ndpi/skype"])
def test_both_releases_agree_with_plain_python_on_real_captures(data_dir, name):
    path = data_dir / f"captures/benign/{name}.pcap.gz"
    rows = metered(read_packets(path), (*CIC_FEATURES, *FEATURES_2017)).to_dict("records")
    last_rows = {(row["us"], row["src"], row["destination_port"]): row for row in rows}
    flows = [packets for packets in cic_reference.conversations(path).values() if is_one_flow(packets)]
    assert len(flows) > 40
    for packets in flows:
        row = last_rows[packets[0].us, packets[0].src, packets[0].dst[1]]
        assert {name: row[name] for name in CIC_FEATURES} == pytest.approx(cic_reference.improved(packets), rel=1e-4)
        expected = {name: value for name, value in cic_reference.original(packets).items() if value is not None}
        assert {name: row[f"{name}@0"] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_feature_is_the_same_whatever_is_computed_beside_it():
    packets = np.concatenate(list(mixed(3000, flows=20, packets_per_s=15)))
    names = (*CIC_FEATURES, *FEATURES_2017)
    together = metered(packets, names)
    for name in names:
        assert metered(packets, (name,))[name].equals(together[name]), name


@pytest.mark.parametrize(
    ("steps", "proto", "expected"),
    [
        ([(0, True, SYN)], TCP, [(3, 1)]),
        ([(0, True, SYN), (0.5, False, RST | ACK)], TCP, [(3, 1)]),
        ([(0, True, 0), (0.5, False, 0)], UDP, [(3, 1)]),
        ([(0, True, 0), (0.5, False, 0), (30, True, 0), (60, True, 0)], UDP, [(3, 1), (121, 3)]),
        ([(0, True, SYN), (0.1, False, SYN | ACK), (0.2, True, ACK), (130, True, ACK)], TCP, [(121, 2), (251, 1)]),
    ],
)
def test_when_a_flow_is_scored(steps, proto, expected):
    rows = metered(exchange(*steps, proto=proto), ticks_s=range(131, 300))
    assert list(zip(rows.at_s, rows.total_fwd_packets, strict=True)) == expected


def test_a_quiet_flow_is_scored_by_the_timer_alone():
    batches = []
    pipeline = Pipeline(batches.append)
    pipeline.configure({"flow": CIC_FEATURES}, Site())
    pipeline.feed(exchange((0, True, SYN)))
    assert not batches
    pipeline.advance(START_S + 3)
    assert len(batches) == 1


def test_a_long_connection_keeps_its_orientation_and_age():
    rows = metered(exchange((0, False, SYN | ACK), (1, True, ACK), (130, False, ACK), (131, False, ACK)))
    assert rows.destination_port.tolist() == [80, 80]
    assert rows.total_backward_packets.tolist() == [1, 2]
    assert rows.total_tcp_flow_time.tolist() == [1e6, 131e6]


@pytest.mark.parametrize("step_s", [-1e8, 1e8])
def test_a_jump_of_the_clock_is_no_gap_between_packets(step_s):
    rows = metered(exchange((0, True, 0), (1, False, 0), (step_s, True, 0), (step_s + 1, False, 0), proto=UDP))
    assert rows.flow_duration.tolist() == [1e6, 1e6]


def test_icmp_has_a_type_and_a_code_but_no_flags():
    packets = exchange((0, True, 3), proto=ICMP)
    packets["window"] = 13
    row = metered(packets).iloc[0]
    assert (row.icmp_type, row.icmp_code, row.syn_flag_count, row.init_win_bytes_forward) == (3, 13, 0, 0)


def test_a_full_table_loses_no_flow():
    rows = metered(np.concatenate(list(flood(50_000))), ("total_fwd_packets",))
    assert rows.total_fwd_packets.sum() == 50_000


def test_the_command_and_the_function_export_the_same(cli, tmp_path):
    write_capture(tmp_path / "mixed.pcap", mixed(5000, flows=200, packets_per_s=25))
    text = cli("flows", "-r", tmp_path / "mixed.pcap", "--cic").stdout
    written = pd.read_csv(io.StringIO(text)).sort_values("start", ignore_index=True)
    read = pd.DataFrame(read_flows(tmp_path / "mixed.pcap", cic=True))
    assert (read.total_fwd_packets + read.total_backward_packets).sum() == 5000
    assert (pd.to_datetime(written.start).dt.tz_localize(None) == read.start).all()
    pd.testing.assert_frame_equal(written.iloc[:, 2:], read.iloc[:, 2:])
