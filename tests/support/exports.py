"""Flow exports, written from the RFCs and not with the collector's code."""

import socket
import struct
from ipaddress import ip_address

import numpy as np

SENDER = ("192.168.1.1", 40000)
# source, target, ports, protocol, flags, packets, bytes, start and end in ms
FIELDS = ((8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (6, 1), (2, 8), (1, 8), (152, 8), (153, 8))
_WIRE = np.dtype(",".join(f">u{length}" for _, length in FIELDS))


def a_set(number, body):
    return struct.pack(">HH", number, len(body) + 4) + body


def template(number=256, fields=FIELDS, set_number=2, scopes=()):
    """A field is (element, length), or (element, length, enterprise)."""
    specs = (struct.pack(">HHI", f[0] | 0x8000, *f[1:]) if len(f) > 2 else struct.pack(">HH", *f) for f in fields)
    return a_set(set_number, struct.pack(f">{2 + len(scopes)}H", number, len(fields), *scopes) + b"".join(specs))


def ipfix(*sets, domain=0, export_s=1_800_000_000):
    body = b"".join(sets)
    return struct.pack(">HHIII", 10, len(body) + 16, export_s, 0, domain) + body


def netflow9(*sets, uptime_ms=0):
    return struct.pack(">HHIIII", 9, len(sets), uptime_ms, 1_800_000_000, 0, 0) + b"".join(sets)


def record(src="10.0.0.2", dst="10.0.0.1", ports=(50000, 80), proto=6, flags=2, packets=1, size=60, ms=(0, 0)):
    addresses = ip_address(src).packed + ip_address(dst).packed
    return addresses + struct.pack(">HHBBQQQQ", *ports, proto, flags, packets, packets * size, *ms)


def datagrams(records, per_datagram=30):
    """The IPv4 records of a RECORD array, after their template."""
    wire = np.zeros(len(records), _WIRE)
    columns = [records[name] for name in ("src_lo", "dst_lo", "src_port", "dst_port", "proto", "flags", "packets")]
    columns += [records["bytes"], records["start_ns"] // 10**6, records["end_ns"] // 10**6]
    for name, column in zip(_WIRE.names, columns, strict=True):
        wire[name] = column
    is_icmp = records["proto"] == 1
    wire["f3"][is_icmp] = records["flags"][is_icmp].astype("u2") << 8
    wire = wire[records["src_hi"] == 0]
    parts = (wire[first : first + per_datagram] for first in range(0, len(wire), per_datagram))
    return [ipfix(template()), *(ipfix(a_set(256, part.tobytes())) for part in parts)]


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
