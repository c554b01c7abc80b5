"""Small frames and capture files, written byte by byte so that they owe nothing to the code under test."""

import struct
from ipaddress import ip_address

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
CLIENT, SERVER = "192.168.1.5", "192.168.1.9"


def tcp(src_port=40000, dst_port=80, flags=SYN, seq=0, ack=0, payload=b""):
    return 6, struct.pack("!HHIIBBHHH", src_port, dst_port, seq, ack, 5 << 4, flags, 1000, 0, 0) + payload


def udp(src_port=40000, dst_port=5000, payload=b"data"):
    return 17, struct.pack("!HHHH", src_port, dst_port, 8 + len(payload), 0) + payload


def ipv4(transport, src=CLIENT, dst=SERVER, length=None, ip_id=1, fragment=0):
    proto, body = transport
    length = 20 + len(body) if length is None else length
    header = struct.pack("!BBHHHBBH", 0x45, 0, length, ip_id, fragment, 64, proto, 0)
    return header + ip_address(src).packed + ip_address(dst).packed + body


def ipv6(transport, src="fd00::5", dst="fd00::9"):
    proto, body = transport
    return struct.pack("!IHBB", 6 << 28, len(body), proto, 64) + ip_address(src).packed + ip_address(dst).packed + body


def ethernet(packet, tags=(), ether_type=None):
    ether_type = ether_type or (0x86DD if packet[0] >> 4 == 6 else 0x0800)
    tagged = b"".join(struct.pack("!HH", 0x8100, tag) for tag in tags)
    return bytes.fromhex("020000000009 020000000005") + tagged + struct.pack("!H", ether_type) + packet


def up(flags, seq=0, ack=0, payload=b"", port=40000):
    return ethernet(ipv4(tcp(port, 80, flags, seq, ack, payload)))


def down(flags, seq=0, ack=0, payload=b"", port=40000):
    return ethernet(ipv4(tcp(80, port, flags, seq, ack, payload), SERVER, CLIENT))


def handshake(at_s=0.0, port=40000):
    steps = [up(SYN, 100, port=port), down(SYN | ACK, 500, 101, port=port), up(ACK, 101, 501, port=port)]
    return [(at_s + index / 1000, frame) for index, frame in enumerate(steps)]


def pcap(timed_frames, link_type=1):
    records = [
        struct.pack("<IIII", *divmod(round(time_s * 1e6), 10**6), len(frame), len(frame)) + frame
        for time_s, frame in timed_frames
    ]
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, link_type) + b"".join(records)


def block(kind, body):
    body += bytes(-len(body) % 4)
    return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def pcapng(link_types, frames, options=b""):
    """`frames` are (interface, time in the interface's units, frame)."""
    section = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    interfaces = [block(1, struct.pack("<HHI", link_type, 0, 0) + options) for link_type in link_types]
    packets = [
        block(6, struct.pack("<5I", index, *divmod(time, 1 << 32), len(frame), len(frame)) + frame)
        for index, time, frame in frames
    ]
    return b"".join([section, *interfaces, *packets])
