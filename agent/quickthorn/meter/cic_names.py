"""One name for each of CICFlowMeter's columns, whichever release spelled it.

The names are those of CICIDS2017 in snake case. Later releases abbreviate and reorder the same words
("Tot Fwd Pkts", "Packet Length Min"), so a spelling is matched by its words, expanded and in any order.
"""

import re

_STATISTICS = ("mean", "std", "max", "min")

CIC_FEATURES = (
    "destination_port",
    "protocol",
    "flow_duration",
    "total_fwd_packets",
    "total_backward_packets",
    "total_length_of_fwd_packets",
    "total_length_of_bwd_packets",
    *(f"{side}_packet_length_{statistic}" for side in ("fwd", "bwd") for statistic in _STATISTICS),
    "flow_bytes_s",
    "flow_packets_s",
    *(f"flow_iat_{statistic}" for statistic in _STATISTICS),
    *(f"{side}_iat_{statistic}" for side in ("fwd", "bwd") for statistic in ("total", *_STATISTICS)),
    *(f"{side}_{flag}_flags" for flag in ("psh", "urg", "rst") for side in ("fwd", "bwd")),
    "fwd_header_length",
    "bwd_header_length",
    "fwd_packets_s",
    "bwd_packets_s",
    "min_packet_length",
    "max_packet_length",
    "packet_length_mean",
    "packet_length_std",
    "packet_length_variance",
    *(f"{flag}_flag_count" for flag in ("fin", "syn", "rst", "psh", "ack", "urg", "cwr", "ece")),
    "down_up_ratio",
    "average_packet_size",
    "avg_fwd_segment_size",
    "avg_bwd_segment_size",
    *(f"{side}_avg_{what}" for side in ("fwd", "bwd") for what in ("bytes_bulk", "packets_bulk", "bulk_rate")),
    *(f"subflow_{side}_{what}" for side in ("fwd", "bwd") for what in ("packets", "bytes")),
    "init_win_bytes_forward",
    "init_win_bytes_backward",
    "act_data_pkt_fwd",
    "min_seg_size_forward",
    *(f"{state}_{statistic}" for state in ("active", "idle") for statistic in _STATISTICS),
    "icmp_code",
    "icmp_type",
    "total_tcp_flow_time",
)
CIC_IDENTIFIERS = ("flow_id", "source_ip", "source_port", "destination_ip", "timestamp")

REVISION_2017 = 0
"""Marks the features of a model trained on CICIDS2017 as first published. Revision 1 is the improved table's."""
FEATURES_2017 = {f"{name}@{REVISION_2017}": name for name in CIC_FEATURES}

_FULL_WORDS = {
    "average": "avg",
    "b": "bulk",
    "backward": "bwd",
    "blk": "bulk",
    "byts": "bytes",
    "cnt": "count",
    "cwe": "cwr",
    "dst": "destination",
    "forward": "fwd",
    "len": "length",
    "of": "",
    "packets": "packet",
    "pkt": "packet",
    "pkts": "packet",
    "seg": "segment",
    "src": "source",
    "tot": "total",
    "totlen": "total length",
    "var": "variance",
}


def _words(spelling: str) -> frozenset[str]:
    words = re.findall(r"[a-z0-9]+", spelling.lower())
    return frozenset(" ".join(_FULL_WORDS.get(word, word) for word in words).split())


_NAME_BY_WORDS = {_words(name): name for name in CIC_FEATURES + CIC_IDENTIFIERS} | {
    _words("Fwd Header Length.1"): "fwd_header_length",  # CICIDS2017 has it twice, and pandas numbers the second
}


def cic_name(spelling: str) -> str | None:
    """Our name for a CICFlowMeter column, or None if it is not one."""
    return _NAME_BY_WORDS.get(_words(spelling))
