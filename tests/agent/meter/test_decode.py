import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickthorn.meter.decode import LINK_TYPES, Decoder
from quickthorn.meter.records import ARP, FIRST_FRAGMENT, LATER_FRAGMENT, address_text
from quickthorn.sources.capture_formats import PcapWalker
from tests.support.frames import ACK, CLIENT, SERVER, ethernet, ipv4, ipv6, pcap, tcp, udp

DATAGRAM = ipv4(udp(1000, 2000, b"12345"))


def decode(frame, link_type=1):
    content = bytearray(pcap([(1, frame)], link_type))
    decoder = Decoder(content)
    PcapWalker(decoder).walk(content, 0, len(content))
    return decoder, decoder.take()


def packet_of(frame, link_type=1):
    (packet,) = decode(frame, link_type)[1]
    return packet


@pytest.mark.parametrize(
    ("link_type", "frame"),
    {
        "ethernet": (1, ethernet(DATAGRAM)),
        "padded": (1, ethernet(DATAGRAM) + bytes(20)),
        "qinq": (1, ethernet(DATAGRAM, tags=[10, 20])),
        "mpls": (1, ethernet(bytes.fromhex("00010040 00020140") + DATAGRAM, ether_type=0x8847)),
        "pppoe": (1, ethernet(bytes.fromhex("110000010023 0021") + DATAGRAM, ether_type=0x8864)),
        "snap": (1, ethernet(bytes.fromhex("aaaa03000000 0800") + DATAGRAM, ether_type=41)),
        "ppp": (9, bytes.fromhex("ff03 0021") + DATAGRAM),
        "loopback": (0, b"\x02\0\0\0" + DATAGRAM),
        "raw": (101, DATAGRAM),
        "sll": (113, struct.pack("!HHH8xH", 0, 1, 6, 0x0800) + DATAGRAM),
        "sll2": (276, struct.pack("!H2xIHBB8x", 0x0800, 3, 1, 0, 6) + DATAGRAM),
    }.values(),
)
def test_every_link_gives_the_same_packet(link_type, frame):
    packet = packet_of(frame, link_type)
    assert (address_text(*packet[["src_hi", "src_lo"]].item()), packet["src_port"]) == (CLIENT, 1000)
    assert (address_text(*packet[["dst_hi", "dst_lo"]].item()), packet["dst_port"]) == (SERVER, 2000)
    assert packet[["proto", "ip_bytes", "payload_bytes"]].item() == (17, 33, 5)


def test_an_offloaded_segment_takes_its_length_from_the_wire():
    packet = packet_of(ethernet(ipv4(tcp(flags=ACK, payload=bytes(80_000)), length=0)))
    assert packet[["ip_bytes", "payload_bytes"]].item() == (80_040, 80_000)


def test_tcp_fields():
    packet = packet_of(ethernet(ipv4(tcp(1, 65535, ACK, 0xFFFFFFFF, 0x7EADBEEF))))
    assert packet[["dst_port", "flags", "seq", "ack", "window"]].item() == (65535, ACK, 0xFFFFFFFF, 0x7EADBEEF, 1000)


@pytest.mark.parametrize(("offset", "marks", "port"), [(1, FIRST_FRAGMENT, 2000), (1448, LATER_FRAGMENT, 0)])
def test_ipv6_extension_headers_and_fragments(offset, marks, port):
    hop_by_hop, fragment = bytes([44, 0]) + bytes(6), struct.pack("!BxHI", 17, offset, 7)
    packet = packet_of(ethernet(ipv6((0, hop_by_hop + fragment + udp(1000, 2000)[1]))))
    assert packet[["proto", "marks", "dst_port"]].item() == (17, marks, port)
    assert address_text(*packet[["dst_hi", "dst_lo"]].item()) == "fd00::9"


def test_a_tunnel_counts_as_its_outer_flow():
    packet = packet_of(ethernet(ipv4((41, ipv6(tcp())))))
    assert packet[["proto", "src_port", "payload_bytes"]].item() == (41, 0, 60)


def test_arp():
    body = bytes.fromhex("0001 0800 06 04 0001 020000000005 c0a80105 000000000000 c0a80109")
    packet = packet_of(ethernet(body, ether_type=0x0806))
    assert (packet["proto"], packet["flags"], address_text(0, int(packet["dst_lo"]))) == (ARP, 1, SERVER)


@pytest.mark.parametrize(
    "frame",
    [
        ethernet(DATAGRAM)[:10],
        ethernet(DATAGRAM)[:30],
        ethernet(b"\x41" + DATAGRAM[1:]),
        ethernet(ipv4(udp(), length=10)),
        ethernet(ipv4((6, bytes(20)))),
        ethernet(DATAGRAM, tags=[1] * 17),
        ethernet(ipv6((60, (bytes([60, 0]) + bytes(6)) * 20))),
    ],
)
def test_a_malformed_packet_is_counted_and_skipped(frame):
    decoder, packets = decode(frame)
    assert (decoder.frames, decoder.malformed, len(packets)) == (1, 1, 0)


PIECES = st.sampled_from([b"\x08\x00", b"\x86\xdd", b"\x81\x00", b"\x88\x47", b"\x88\x64", b"\x08\x06", bytes(12)])
HEADERS = st.sampled_from([DATAGRAM[:20], ipv4(tcp())[:20], ipv6((0, bytes(40)))[:40], ipv6((44, bytes(40)))[:40]])


@settings(max_examples=1500)
@given(st.lists(PIECES | HEADERS | st.binary(max_size=12), max_size=8), st.sampled_from(sorted(LINK_TYPES)))
def test_no_frame_is_read_past_its_end(pieces, link_type):
    """The frame ends the buffer, so a read past it would fail the bounds check."""
    decoder, packets = decode(b"".join(pieces), link_type)
    assert len(packets) + decoder.malformed <= decoder.frames == 1
    assert (packets["payload_bytes"] <= packets["ip_bytes"]).all()
