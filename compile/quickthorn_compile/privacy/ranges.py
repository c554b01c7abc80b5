"""Public ranges of the features that Quickthorn knows by name. They follow from what each one means, not from data.

A range need not hold every value: what lies beyond it is clipped, which costs accuracy and never privacy.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from quickthorn.features import FEATURES
from quickthorn.meter.cic_names import CIC_FEATURES
from quickthorn.model.preprocessing import OneHot
from quickthorn.weblog import names
from quickthorn.weblog.software import SOFTWARE_WORDS


class Range(NamedTuple):
    low: float
    high: float


FIELD_8, FIELD_16 = 255, 65_535
FLOW_TIMEOUT_US = 120e6
GIGABIT_BYTES_S = 125e6
GIGABIT_PACKETS_S = 1.5e6
"""Of the smallest Ethernet frames."""
FLOW_PACKETS = 1e6
"""About what 100 Mbit/s of full frames comes to within the flow time-out."""
FLOW_BYTES = 1500 * FLOW_PACKETS
TCP_HEADER_BYTES = 60
REQUEST_LINE_BYTES = 8192
"""The most that nginx and Apache take by default."""

_CIC = {
    r"destination_port|init_win_bytes_.*": FIELD_16,
    r"protocol|icmp_.*": FIELD_8,
    r"flow_duration|.*_iat_.*|(active|idle)_.*|total_tcp_flow_time": FLOW_TIMEOUT_US,
    r"packet_length_variance": (FIELD_16 / 2) ** 2,
    r".*packet_length.*|average_packet_size|.*_segment_size": FIELD_16,
    r"min_seg_size_forward": TCP_HEADER_BYTES,
    r"flow_bytes_s|.*_bulk_rate": GIGABIT_BYTES_S,
    r".*_packets_s": GIGABIT_PACKETS_S,
    r".*_header_length": TCP_HEADER_BYTES * FLOW_PACKETS,
    r"total_length_.*|.*_bytes(_bulk)?": FLOW_BYTES,
    r".*_packets(_bulk)?|.*_flags|.*_flag_count|act_data_pkt_fwd|down_up_ratio": FLOW_PACKETS,
}
_AGENT = {
    r"(login|reflector)_port": 2,
    r".*_share(_\d+s)?|one_.*|.*_port|arp|group": 1,
    r"tcp|udp|syn|ack|closing|shut_window|fragment|forward|proven|reply": 1,
    r"size|loose_size_.*": FIELD_16,
    r".*bytes_\d+s|(.*_)?(sent|back)(_.*)?": GIGABIT_BYTES_S,
    r".*": GIGABIT_PACKETS_S,
}
"""For hosts and packets. Whatever is not a share, a flag or a size is a count of packets or of less."""
_REQUEST = {
    r"referred|injection|.*_share_.*": 1,
    r"status": 599,
    r"response_bytes": GIGABIT_BYTES_S,
    r"url_length|(path|query|form)_.*": REQUEST_LINE_BYTES,
    r".*": GIGABIT_PACKETS_S,
}
_ZEEK = {
    "id.resp_p": FIELD_16,
    "duration": 3600,
    **dict.fromkeys(("orig_pkts", "resp_pkts"), FLOW_PACKETS),
    **dict.fromkeys(("orig_bytes", "resp_bytes", "orig_ip_bytes", "resp_ip_bytes", "missed_bytes"), FLOW_BYTES),
}
_WORDS = {
    "proto": ("tcp", "udp", "icmp"),
    "conn_state": ("S0", "S1", "SF", "REJ", "S2", "S3", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH"),
    "method": ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"),
    **dict(zip(names.SOFTWARE, SOFTWARE_WORDS, strict=True)),
}
"""Zeek's and a request's. Which routes, extensions or countries occur is the site's secret, so they have no list."""


def _by_pattern(features: Sequence[str], highs: dict[str, float]) -> dict[str, float]:
    """The first pattern that fits a name counts."""
    return {name: high for form, high in reversed(highs.items()) for name in features if re.fullmatch(form, name)}


_REQUEST_NUMBERS = [n for n in names.REQUEST_FEATURES + names.FORM_FEATURES if n not in names.WORDS + names.DIGESTS]
_HIGHS = {
    **_ZEEK,
    **_by_pattern([*FEATURES["host"], *FEATURES["packet"]], _AGENT),
    **_by_pattern(_REQUEST_NUMBERS, _REQUEST),
    **_by_pattern(CIC_FEATURES, _CIC),
}
PUBLIC_RANGES: dict[str, Range | OneHot] = {
    **{name: OneHot(words) for name, words in _WORDS.items()},
    **{name: Range(0, high) for name, high in _HIGHS.items()},
}
