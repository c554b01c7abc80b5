"""The arrays that sources hand to the meter. records.pxd holds the same layouts for compiled code."""

from ipaddress import IPv6Address, ip_address
from typing import Any

import numpy as np
from numpy.typing import NDArray

Packets = NDArray[Any]

PACKET = np.dtype(
    [
        ("time_ns", "i8"),
        # An address is two integers, high half first. IPv4 is mapped into ::ffff:0:0/96.
        ("src_hi", "u8"),
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        ("src_mac", "u8"),  # 0 where the link has none
        ("dst_mac", "u8"),
        ("count", "u4"),  # 1, except where the record stands for several packets of a flow export
        ("ip_bytes", "u4"),
        ("payload_bytes", "u4"),  # past the TCP, UDP or ICMP header
        ("seq", "u4"),  # outside TCP, a few payload bytes that tell one packet from the next
        ("ack", "u4"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("window", "u2"),  # or the ICMP code
        ("ip_id", "u2"),
        ("proto", "u1"),
        ("flags", "u1"),  # TCP flags, or the ICMP type, or the ARP operation
        ("header_bytes", "u1"),  # of the TCP, UDP or ICMP header
        ("marks", "u1"),  # LATER_FRAGMENT, FIRST_FRAGMENT
        ("link", "u1"),  # which interface it was seen on
    ],
    align=True,
)
"""One decoded IP or ARP packet."""

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
ARP = 254
"""ARP has no IP protocol number, so it borrows one that is reserved for experiments."""
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
LATER_FRAGMENT, FIRST_FRAGMENT = 1, 2
FLIPPED, REPLY, HANDSHAKE = 2, 4, 128  # of a flow's traits
MAPPED_IPV4 = 0xFFFF << 32

_PROTOCOL_NAMES = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMP6: "ICMPv6", ARP: "ARP", 2: "IGMP", 47: "GRE", 50: "ESP"}


def protocol_name(proto: int) -> str:
    return _PROTOCOL_NAMES.get(proto) or str(proto)


def address_halves(address: str) -> tuple[int, int]:
    parsed = ip_address(address)
    return divmod(int(parsed) | (MAPPED_IPV4 if parsed.version == 4 else 0), 1 << 64)


def address_text(hi: int, lo: int) -> str:
    if hi == 0 and lo >> 32 == 0xFFFF:
        return f"{lo >> 24 & 255}.{lo >> 16 & 255}.{lo >> 8 & 255}.{lo & 255}"
    return str(IPv6Address(hi << 64 | lo))


def mac_text(mac: int) -> str | None:
    return mac.to_bytes(6).hex(":") if mac else None
