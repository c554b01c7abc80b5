import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.meter.merge import HOLD_NS, MAX_HELD, Merger
from quickthorn.meter.records import PACKET, UDP

LAN, WAN, OTHER_LAN = 0, 1, 2
DEVICE, PUBLIC, SERVER = 10, 20, 30
MS = 1_000_000


def seen(link, times_ns, src=DEVICE, dst=SERVER, ip_id=1):
    packets = np.zeros(np.size(times_ns), PACKET)
    packets["link"], packets["time_ns"], packets["proto"] = link, times_ns, UDP
    packets["src_lo"], packets["dst_lo"], packets["ip_id"] = src, dst, ip_id
    return packets


def in_order(*parts):
    packets = np.concatenate(parts, dtype=PACKET)
    return packets[np.argsort(packets["time_ns"], kind="stable")]


def merge(*blocks):
    merger = Merger(active=True)
    packets = np.concatenate([*map(merger.push, blocks), merger.release()], dtype=PACKET)
    assert merger.copies == sum(map(len, blocks)) - len(packets)
    return packets


def test_one_interface_passes_straight_through():
    merger, packets = Merger(active=False), seen(WAN, [1, 2, 3])
    assert merger.push(packets) is packets
    assert not len(merger.push(seen(LAN, 4, ip_id=2)))
    assert merger.active


def test_of_a_routed_packet_the_first_copy_is_kept_for_it_has_the_senders_mac():
    assert merge(seen(LAN, 50), seen(OTHER_LAN, 0), seen(WAN, 90))["link"].tolist() == [OTHER_LAN]


@pytest.mark.parametrize(
    "other",
    [seen(LAN, 100), seen(WAN, 60 * MS), seen(WAN, 100, ip_id=2), seen(WAN, 100, src=PUBLIC, dst=SERVER + 1)],
    ids=["sent again", "too late", "another id", "other ends"],
)
def test_what_is_no_copy_is_kept(other):
    assert len(merge(seen(LAN, 0), other)) == 2


CROSSINGS = {
    "bridged": ({}, {}, LAN),
    "out through NAT": ({}, {"src": PUBLIC}, LAN),
    "in through NAT": ({"src": SERVER, "dst": PUBLIC}, {"src": SERVER, "dst": DEVICE}, WAN),
}


@given(
    crossing=st.sampled_from(sorted(CROSSINGS)),
    gaps_us=st.lists(st.integers(1, 80_000), min_size=1, max_size=60),
    delay_us=st.integers(1, 5000),
    block=st.integers(1, 50),
)
def test_a_flood_of_identical_packets_counts_once_each(crossing, gaps_us, delay_us, block):
    before, after, entry = CROSSINGS[crossing]
    times_ns = np.cumsum(gaps_us) * 1000
    both = in_order(seen(entry, times_ns, **before), seen(1 - entry, times_ns + delay_us * 1000, **after))
    packets = merge(*(both[at : at + block] for at in range(0, len(both), block)))
    assert packets["link"].tolist() == [LAN] * len(times_ns)


@pytest.mark.parametrize("crossing", CROSSINGS)
@pytest.mark.parametrize("leading", [0, 1])
def test_rings_hand_their_blocks_over_in_any_order(crossing, leading):
    before, after, entry = CROSSINGS[crossing]
    times_ns = np.arange(1000) * MS
    rings = np.split(seen(entry, times_ns, **before), 10), np.split(seen(1 - entry, times_ns + 40, **after), 10)
    packets = merge(*(block for pair in zip(rings[leading], rings[1 - leading], strict=True) for block in pair))
    assert packets["link"].tolist() == [LAN] * 1000
    assert np.all(np.diff(packets["time_ns"]) > 0)


def test_forged_sources_that_are_otherwise_alike_all_count():
    times_ns, sources = np.arange(500) * 1000, np.arange(500) + 100
    assert len(merge(in_order(seen(WAN, times_ns, sources), seen(LAN, times_ns + 50, sources)))) == 500


def test_packets_wait_briefly_and_in_bounded_number():
    merger = Merger(active=True)
    assert not len(merger.push(seen(LAN, 0)))
    assert len(merger.push(seen(LAN, HOLD_NS + 1))) == 1
    assert len(merger.push(seen(LAN, np.full(MAX_HELD + 99, HOLD_NS + 2)))) == 100


def test_a_clock_that_is_set_back_strands_no_packet():
    merger = Merger(active=True)
    merger.push(seen(LAN, 10**18))
    assert merger.push(seen(LAN, 5))["time_ns"].tolist() == [10**18]
