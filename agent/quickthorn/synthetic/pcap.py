"""Writes PACKET arrays as an Ethernet pcap file, a block at a time."""

import struct
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.meter.records import ARP, FIRST_FRAGMENT, ICMP, ICMP6, LATER_FRAGMENT, TCP, UDP, Packets
from quickthorn.synthetic.hosts import is_ipv4

Columns = list[tuple[str, Any]]
"""A header, as (NumPy format, values) for each field in turn."""

_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1)
_RECORD_BYTES, _ETHERNET_BYTES = 16, 14
_BLOCK_PACKETS = 16384
_ETHERTYPES = {"ipv4": 0x0800, "ipv6": 0x86DD, "ipv6-fragment": 0x86DD, "arp": 0x0806}
_TRANSPORTS = (0, TCP, UDP, ICMP)
_FRAGMENT_OFFSET = 185  # in units of 8 bytes; PACKET keeps no offset, so every later fragment is written as the second
_HOP_LIMIT = 64


def write_capture(
    path: str | PathLike[str], packets: Packets | Iterable[Packets], *, headers_only: bool = False
) -> int:
    """Write one array, or a stream of them, and return how many packets that was.

    With `headers_only` each frame is cut where its payload starts, as a snap length would. Payloads are zeros, and
    only the IPv4 header has a checksum.
    """
    written = 0
    with Path(path).open("wb") as file:
        file.write(_FILE_HEADER)
        for array in [packets] if isinstance(packets, np.ndarray) else packets:
            for start in range(0, len(array), _BLOCK_PACKETS):
                file.write(_encode(array[start : start + _BLOCK_PACKETS], headers_only).data)
            written += len(array)
    return written


def _encode(packets: Packets, headers_only: bool) -> NDArray[np.uint8]:
    kept = _ETHERNET_BYTES + packets["ip_bytes"].astype(np.int64) - packets["payload_bytes"] * headers_only
    ends = np.cumsum(_RECORD_BYTES + kept)
    block = np.zeros(ends[-1], np.uint8)
    layouts = _layouts(packets)
    for layout in np.flatnonzero(np.bincount(layouts)):
        rows = np.flatnonzero(layouts == layout)
        network, transport = list(_ETHERTYPES)[layout // len(_TRANSPORTS)], _TRANSPORTS[layout % len(_TRANSPORTS)]
        group = packets.take(rows)
        columns = _frame(group, kept[rows], network) + _network(group, network) + _transport(group, transport)
        headers = _packed(columns, len(rows))
        # A view in which a header starts at every byte lets one assignment place them all.
        slots: NDArray[Any] = np.ndarray(len(block) - headers.itemsize + 1, headers.dtype, block, strides=(1,))
        slots[ends[rows] - kept[rows] - _RECORD_BYTES] = headers
    return block


def _layouts(packets: Packets) -> NDArray[np.int64]:
    """Which network header and which transport header each packet has, as one number."""
    proto = packets["proto"]
    ipv4 = is_ipv4(packets["src_hi"], packets["src_lo"])
    network = np.select([proto == ARP, ipv4, packets["marks"] & (FIRST_FRAGMENT | LATER_FRAGMENT) > 0], [3, 0, 2], 1)
    transport = np.select([proto == TCP, proto == UDP, (proto == ICMP) | (proto == ICMP6)], [1, 2, 3])
    return np.asarray(network * len(_TRANSPORTS) + transport * (packets["header_bytes"] > 0))


def _packed(columns: Columns, count: int) -> NDArray[np.void]:
    headers = np.empty(count, [(f"f{index}", form) for index, (form, _) in enumerate(columns)])
    for index, (_, values) in enumerate(columns):
        headers[f"f{index}"] = values
    return headers.view(f"V{headers.itemsize}")


def _mac(values: NDArray[np.uint64]) -> Columns:
    return [(">u2", values >> np.uint64(32)), (">u4", values)]


def _frame(packets: Packets, kept: NDArray[np.int64], network: str) -> Columns:
    seconds, nanoseconds = np.divmod(packets["time_ns"], 10**9)
    record = [seconds, nanoseconds // 1000, kept, packets["ip_bytes"] + _ETHERNET_BYTES]
    ethernet = [*_mac(packets["dst_mac"]), *_mac(packets["src_mac"]), (">u2", _ETHERTYPES[network])]
    return [("<u4", values) for values in record] + ethernet


def _network(packets: Packets, network: str) -> Columns:
    if network == "arp":
        sender = [*_mac(packets["src_mac"]), (">u4", packets["src_lo"])]
        target = [*_mac(packets["dst_mac"] * (packets["flags"] != 1)), (">u4", packets["dst_lo"])]
        return [(">u4", 0x0001_0800), (">u2", 0x0604), (">u2", packets["flags"]), *sender, *target]
    more = (packets["marks"] & FIRST_FRAGMENT > 0).astype("u4")
    offset = (packets["marks"] & LATER_FRAGMENT > 0).astype("u4") * _FRAGMENT_OFFSET
    if network == "ipv4":
        return _ipv4(packets, more << 13 | offset)
    addresses: Columns = [(">u8", packets[half]) for half in ("src_hi", "src_lo", "dst_hi", "dst_lo")]
    fixed: Columns = [(">u4", 6 << 28), (">u2", packets["ip_bytes"] - 40)]
    if network == "ipv6":
        return [*fixed, ("u1", packets["proto"]), ("u1", _HOP_LIMIT), *addresses]
    fragment: Columns = [("u1", packets["proto"]), ("u1", 0), (">u2", offset << 3 | more), (">u4", packets["ip_id"])]
    return [*fixed, ("u1", 44), ("u1", _HOP_LIMIT), *addresses, *fragment]


def _ipv4(packets: Packets, fragment: NDArray[Any]) -> Columns:
    words: list[Any] = [
        0x4500,
        packets["ip_bytes"],
        packets["ip_id"],
        fragment,
        packets["proto"].astype("u4") | _HOP_LIMIT << 8,
    ]
    addresses = [packets["src_lo"].astype("u4"), packets["dst_lo"].astype("u4")]
    # 2**16 is 1 modulo 0xFFFF, so this is the complement of the ones' complement sum of the 16-bit words.
    checksum = -np.sum(np.broadcast_arrays(*words, *addresses), axis=0, dtype=np.int64) % 0xFFFF
    return [(">u2", word) for word in (*words, checksum)] + [(">u4", address) for address in addresses]


def _transport(packets: Packets, transport: int) -> Columns:
    ports: Columns = [(">u2", packets["src_port"]), (">u2", packets["dst_port"])]
    if transport == TCP:
        numbers: Columns = [(">u4", packets["seq"]), (">u4", packets["ack"])]
        offset = packets["header_bytes"] << 2
        return [*ports, *numbers, ("u1", offset), ("u1", packets["flags"]), (">u2", packets["window"])]
    if transport == UDP:
        return [*ports, (">u2", packets["payload_bytes"] + 8)]
    return [("u1", packets["flags"])] if transport == ICMP else []
