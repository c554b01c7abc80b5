"""CICFlowMeter's features of one flow in plain Python, from lists of packets that dpkt decoded."""

import gzip
import socket
import statistics
from collections import defaultdict, namedtuple
from itertools import pairwise

import dpkt

Packet = namedtuple("Packet", "us src dst proto payload header flags window ip_bytes")
FLAGS = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32, "ece": 64, "cwr": 128}


def conversations(path):
    """The IPv4 TCP and UDP packets of an Ethernet capture, by protocol and pair of ends."""
    found = defaultdict(list)
    with gzip.open(path) as file:
        for time_s, frame in dpkt.pcap.Reader(file):
            ip = dpkt.ethernet.Ethernet(frame).data
            if isinstance(ip, dpkt.ip.IP) and isinstance(ip.data, dpkt.tcp.TCP | dpkt.udp.UDP):
                l4 = ip.data
                header, flags, window = (l4.off * 4, l4.flags, l4.win) if ip.p == 6 else (8, 0, 0)
                src, dst = (socket.inet_ntoa(ip.src), l4.sport), (socket.inet_ntoa(ip.dst), l4.dport)
                payload = ip.len - ip.hl * 4 - header
                packet = Packet(round(time_s * 10**6), src, dst, ip.p, payload, header, flags, window, ip.len)
                found[ip.p, frozenset((src, dst))].append(packet)
    return found


def summary(prefix, values):
    values = values or [0]
    std = statistics.stdev(values) if len(values) > 1 else 0
    return {
        f"{prefix}_mean": statistics.fmean(values),
        f"{prefix}_std": std,
        f"{prefix}_max": max(values),
        f"{prefix}_min": min(values),
    }


def gaps(packets):
    return [later.us - earlier.us for earlier, later in pairwise(packets)]


def runs(packets, together):
    found = [packets[:1]]
    for earlier, later in pairwise(packets):
        if not together(earlier, later):
            found.append([])
        found[-1].append(later)
    return found


def count(packets, flag):
    return sum(bool(packet.flags & FLAGS[flag]) for packet in packets)


def side_features(side, own, packets):
    duration_s, sizes = (packets[-1].us - packets[0].us) / 1e6, [packet.payload for packet in own]
    bursts = runs([each for each in packets if each.payload], lambda a, b: a.src == b.src and b.us - a.us <= 1e6)
    bulks = [run for run in bursts if len(run) >= 4 and own and run[0].src == own[0].src]
    bulk_bytes, bulk_us = sum(each.payload for run in bulks for each in run), sum(sum(gaps(run)) for run in bulks)
    return {
        **summary(f"{side}_packet_length", sizes),
        **summary(f"{side}_iat", gaps(own)),
        **{f"{side}_{flag}_flags": count(own, flag) for flag in ("psh", "urg", "rst")},
        f"total_length_of_{side}_packets": sum(sizes),
        f"{side}_iat_total": sum(gaps(own)),
        f"{side}_header_length": sum(packet.header for packet in own),
        f"{side}_packets_s": duration_s and len(own) / duration_s,
        f"avg_{side}_segment_size": statistics.fmean(sizes or [0]),
        f"{side}_avg_bytes_bulk": bulk_bytes // max(len(bulks), 1),
        f"{side}_avg_packets_bulk": sum(map(len, bulks)) // max(len(bulks), 1),
        f"{side}_avg_bulk_rate": bulk_us and int(bulk_bytes / (bulk_us / 1e6)),
        f"subflow_{side}_packets": len(own) // len(packets),
        f"subflow_{side}_bytes": sum(sizes) // len(packets),
    }


def length_features(sizes):
    lengths = summary("packet_length", sizes)
    lengths |= {f"{end}_packet_length": lengths.pop(f"packet_length_{end}") for end in ("min", "max")}
    return lengths | {"packet_length_variance": lengths["packet_length_std"] ** 2}


def improved(packets):
    """Of a flow whose first packet goes forward."""
    first, sizes, duration_us = packets[0], [packet.payload for packet in packets], sum(gaps(packets))
    fwd, bwd = [each for each in packets if each.src == first.src], [each for each in packets if each.src != first.src]
    spells = [sum(gaps(run)) for run in runs(packets, lambda a, b: b.us - a.us <= 5e6)[:-1]]
    return {
        **side_features("fwd", fwd, packets),
        **side_features("bwd", bwd, packets),
        **length_features(sizes),
        **summary("flow_iat", gaps(packets)),
        **summary("active", [spell for spell in spells if spell]),
        **summary("idle", [gap for gap in gaps(packets) if gap > 5e6]),
        **{f"{flag}_flag_count": count(packets, flag) for flag in FLAGS},
        "destination_port": first.dst[1],
        "protocol": first.proto,
        "flow_duration": duration_us,
        "total_fwd_packets": len(fwd),
        "total_backward_packets": len(bwd),
        "flow_bytes_s": duration_us and sum(sizes) * 1e6 / duration_us,
        "flow_packets_s": duration_us and len(sizes) * 1e6 / duration_us,
        "down_up_ratio": len(bwd) / len(fwd),
        "average_packet_size": statistics.fmean(sizes),
        "init_win_bytes_forward": first.window,
        "init_win_bytes_backward": bwd[-1].window if bwd else 0,
        "act_data_pkt_fwd": sum(packet.payload > 0 for packet in fwd[1:]),
        "min_seg_size_forward": min(packet.header for packet in fwd),
        "icmp_code": -1,
        "icmp_type": -1,
        "total_tcp_flow_time": duration_us if first.proto == 6 else 0,
    }


def original(packets):
    """As in the table of 2017."""
    end = next((index for index, each in enumerate(packets) if index and each.flags & FLAGS["fin"]), len(packets))
    first, tcp = packets[0], packets[0].proto == 6
    packets = [
        each._replace(
            payload=each.payload + max(46 - each.ip_bytes, 0),
            header=max(each.header, 20),
            flags=0 if index else each.flags,
        )
        for index, each in enumerate(packets[: end + 1])
    ]
    row, sizes = improved(packets), [each.payload for each in (packets[0], *packets)]
    columns, written = (
        ["fin", "syn", "rst", "psh", "ack", "urg", "cwr", "ece"],
        ["rst", "psh", "ece", "syn", "ack", "fin", "urg", "cwr"],
    )
    return row | {
        **length_features(sizes),
        **{f"{column}_flag_count": count([first], flag) for column, flag in zip(columns, written, strict=True)},
        **{name: 0 for name in row if "bulk" in name},
        **{f"subflow_{side}_bytes": row[f"total_length_of_{side}_packets"] for side in ("fwd", "bwd")},
        "subflow_fwd_packets": row["total_fwd_packets"],
        "subflow_bwd_packets": row["total_backward_packets"],
        "average_packet_size": sum(sizes) / len(packets),
        "down_up_ratio": int(row["down_up_ratio"]),
        "init_win_bytes_forward": first.window if tcp else -1,
        "init_win_bytes_backward": row["init_win_bytes_backward"] if tcp and row["total_backward_packets"] else -1,
        "total_tcp_flow_time": None,
    }
