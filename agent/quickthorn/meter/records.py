"""The arrays that sources hand to the meter. records.pxd holds the same layouts for compiled code."""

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
        ("count", "u4"),  # wire packets that this record stands for: above 1 for offloaded segments and flow records
        ("ip_bytes", "u4"),
        ("payload_bytes", "u4"),  # past the TCP, UDP or ICMP header
        ("seq", "u4"),
        ("ack", "u4"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("window", "u2"),
        ("ip_id", "u2"),
        ("proto", "u1"),
        ("flags", "u1"),  # TCP flags, or the ICMP type, or the ARP operation
        ("header_bytes", "u1"),  # of the TCP, UDP or ICMP header
        ("marks", "u1"),
        ("link", "u1"),  # which interface it was seen on
    ],
    align=True,
)
"""One decoded IP or ARP packet."""
