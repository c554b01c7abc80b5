"""The `packet` features: a packet's header, its flow so far, and running counters of the hosts at its ends."""

HEADER = {
    "size": "bytes of payload",
    "tcp": "whether it is TCP",
    "udp": "whether it is UDP",
    "syn": "whether it has SYN",
    "ack": "whether it has ACK",
    "closing": "whether it has FIN or RST",
    "shut_window": "whether its receive window is all but shut",
    "fragment": "whether it is an IP fragment",
    "forward": "whether it goes the way of its flow's first packet",
    "proven": "whether its flow is a conversation",
    "reply": "whether its flow began like an answer to nothing",
    "group": "whether its flow goes to a multicast or broadcast address",
    "login_port": "whether the service takes passwords",
    "web_port": "whether it is a web port",
    "reflector_port": "whether the service can amplify",
    "flow_sent": "payload from the side that spoke first",
    "flow_back": "payload from the other side",
}
COUNTERS = {
    "flows_5s": "new flows",
    "unproven_5s": "those that did not become a conversation",
    "loose_5s": "packets outside any conversation",
    "pushes_5s": "pings, and packets with under 200 bytes of payload from the side that spoke first",
    "same_size_5s": "packets outside any conversation that are as long as their flow's one before",
    "flows_120s": "new flows",
    "unproven_120s": "those that did not become a conversation",
    "novel_120s": "new peers, or for a pair of hosts new ports",
    "neighbours_120s": "those whose target is in the same block of 256 addresses as the one before's",
    "ended_120s": "TCP connections ended",
    "handshakes_120s": "TCP connections whose whole handshake was seen",
    "sent_120s": "payload from the side that spoke first",
    "back_120s": "payload from the other side",
}
"""Sums that decay with these time constants, kept for each scope."""
SCOPES = ("source", "target", "pair", "source_service", "target_service", "pair_service", "sender")
"""A source is an address at one MAC. A sender is a MAC towards one target, whatever addresses it gives."""
RATIOS = {
    "unproven_share": ("unproven_120s", "flows_120s"),
    "novel_share": ("novel_120s", "flows_120s"),
    "neighbour_share": ("neighbours_120s", "novel_120s"),
    "ended_share": ("ended_120s", "flows_120s"),
    "sent_per_flow": ("sent_120s", "flows_120s"),
    "back_per_flow": ("back_120s", "flows_120s"),
    "same_size_share": ("same_size_5s", "loose_5s"),
    "loose_per_flow": ("loose_5s", "flows_5s"),
}

PACKET_FEATURES: dict[str, tuple[str, str]] = {
    **{name: (name, "one") for name in HEADER},
    **{f"{scope}_{name}": (f"{scope}.{name}", "one") for scope in SCOPES for name in COUNTERS},
    **{
        f"{scope}_{name}": (f"{scope}.{above}", f"{scope}.{below}")
        for scope in SCOPES
        for name, (above, below) in RATIOS.items()
    },
}
"""Feature: (numerator, denominator), as fields of the Readings struct."""
