"""One-way flow records, in one form whichever exporter sent them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickthorn.ipfix.templates import Clock
from quickthorn.meter.records import ARP, ICMP, ICMP6, MAPPED_IPV4

Records = NDArray[Any]

RECORD = np.dtype(
    [
        ("start_ns", "i8"),
        ("end_ns", "i8"),
        ("src_hi", "u8"),
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        ("packets", "u8"),  # these two are already multiplied by `sampling`
        ("bytes", "u8"),
        ("sampling", "u4"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("proto", "u2"),
        ("flags", "u2"),  # every TCP flag that was seen (0 if the exporter does not say), or the ICMP type
        ("goes_on", "u4"),  # cut by the active time-out
    ],
    align=True,
)

ORIGIN = np.dtype([("export_s", "i8"), ("uptime_ms", "i8"), ("clock", "i8"), ("sampling", "i8")])
"""What a record's datagram and exporter say about it."""

ACTIVE_TIMEOUT = 2
MAX_SAMPLING = 1 << 20
MAX_COUNT = 1 << 42
LONGEST_NS = 7 * 86400 * 10**9
NTP_TO_UNIX_S = 2_208_988_800


def sampling_of(values: NDArray[Any]) -> NDArray[np.uint64]:
    """One packet in how many, or 0 where the record does not say."""
    whole = np.where(values["population"] > 0, values["population"], values["taken"] + values["skipped"])
    said = np.where(values["sampling"] > 0, values["sampling"], whole // np.maximum(values["taken"], 1))
    return np.asarray(np.minimum(said, MAX_SAMPLING))


def one_way_records(values: NDArray[Any], origins: NDArray[Any]) -> tuple[Records, NDArray[np.intp]]:
    """The records, and the row that each came from. A two-way row gives two, and one that counts no packet none."""
    forth = np.zeros(len(values), RECORD)
    _fill_ends(forth, values)
    forth["start_ns"], forth["end_ns"] = _times_ns(values, origins)
    own_sampling = sampling_of(values)
    forth["sampling"] = np.where(own_sampling > 0, own_sampling, np.maximum(origins["sampling"], 1))
    forth["goes_on"] = values["end_reason"] == ACTIVE_TIMEOUT
    two_way = np.flatnonzero(values["back_packets"])
    back = forth.take(two_way)
    for part in ("hi", "lo", "port"):
        back[f"src_{part}"], back[f"dst_{part}"] = back[f"dst_{part}"], back[f"src_{part}"].copy()
    _fill_counts(forth, values, "")
    _fill_counts(back, values.take(two_way), "back_")
    records, rows = np.concatenate([forth, back], dtype=RECORD), np.concatenate([np.arange(len(forth)), two_way])
    has_target = (records["dst_hi"] != 0) | (records["dst_lo"] != MAPPED_IPV4)
    usable = (records["packets"] > 0) & has_target & (records["proto"] != ARP)
    return records.compress(usable), rows[usable]


def _fill_ends(records: Records, values: NDArray[Any]) -> None:
    """Through NAT, the source as it came in and the target as it went out are the real hosts, in both directions."""
    is_ipv6 = (values["src_hi"] | values["src_lo"] | values["dst_hi"] | values["dst_lo"]) != 0
    target4 = np.where(values["nat_dst4"] > 0, values["nat_dst4"], values["dst4"])
    for end, address4 in (("src", values["src4"]), ("dst", target4)):
        records[f"{end}_hi"] = values[f"{end}_hi"]
        records[f"{end}_lo"] = np.where(is_ipv6, values[f"{end}_lo"], address4 & 0xFFFFFFFF | MAPPED_IPV4)
    records["src_port"] = values["src_port"]
    records["dst_port"] = np.where(values["nat_dst_port"] > 0, values["nat_dst_port"], values["dst_port"])
    records["proto"] = values["proto"] & 0xFF


def _fill_counts(records: Records, values: NDArray[Any], way: str) -> None:
    for name in ("packets", "bytes"):
        records[name] = np.minimum(values[way + name], MAX_COUNT) * records["sampling"]
    is_icmp = (records["proto"] == ICMP) | (records["proto"] == ICMP6)
    icmp_type = values[f"{way}icmp_type_code"] >> 8
    if not way:  # NetFlow v5, and some of its heirs, keep the type and code in the port
        icmp_type |= np.where(icmp_type | values["icmp_type"], values["icmp_type"], values["dst_port"] >> 8)
    records["flags"] = np.where(is_icmp, icmp_type, values[f"{way}flags"]) & 0xFF
    records["src_port"][is_icmp] = records["dst_port"][is_icmp] = 0


def _times_ns(values: NDArray[Any], origins: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """On the exporter's own clock, which need not be right."""
    start_ns, end_ns = (origins["export_s"] * 10**9 for _ in range(2))
    for clock in set(origins["clock"].tolist()) - {Clock.NONE}:
        rows = origins["clock"] == clock
        start, end = (values[name][rows] for name in ("start", "end"))
        if clock == Clock.UPTIME_MS:  # 32 bits wrap every 49 days
            uptime_ms = origins["uptime_ms"][rows]
            end_ns[rows] = (uptime_ms - (uptime_ms - end.astype("i8")).astype("i4")) * 10**6
            start_ns[rows] = end_ns[rows] - (end - start).astype("i4").astype("i8") * 10**6
        else:
            start_ns[rows], end_ns[rows] = (_absolute_ns(each, clock, end_ns[rows]) for each in (start, end))
    return end_ns - np.clip(end_ns - start_ns, 0, LONGEST_NS), end_ns


def _absolute_ns(times: NDArray[np.uint64], clock: int, export_ns: NDArray[np.int64]) -> Any:
    low = (times & 0xFFFFFFFF).astype("i8")
    if clock == Clock.NTP:
        return ((times >> 32).astype("i8") - NTP_TO_UNIX_S) % (1 << 32) * 10**9 + (low * 10**9 >> 32)
    if clock == Clock.BEFORE_EXPORT_US:
        return export_ns - low * 1000
    return low * 10**9 if clock == Clock.SECONDS else np.minimum(times, 1000 << 32).astype("i8") * 10**6
