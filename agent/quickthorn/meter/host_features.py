"""The `host` features. Each is one level of a window, or one level over another. None is an address, TTL or time."""

COUNTS = {
    "flows": "new flows",
    "peers": "hosts at the other end that it had not met for five minutes",
    "ports": "ports and protocols that it had not used for five minutes",
    "neighbours": "new peers in the same block of 256 addresses as the one before",
    "residents": "new sources with another MAC than the one before, as hosts on the link have",
    "unproven": "new flows that did not become a conversation",
    "refused": "attempts answered with a reset or an ICMP error",
    "syns": "SYN packets",
    "odd_packets": "packets with impossible TCP flags, or of an unusual protocol and unanswered",
    "strays": "TCP flows with no start and no progress",
    "replies": "flows that look like answers to nothing",
    "loose_packets": "packets outside any conversation",
    "loose_bytes": "their payload",
    "reply_bytes": "the payload of answers to nothing",
    "same_size": "loose packets as long as the one before in their flow",
    "fragments": "IP fragments",
    "echoes": "pings",
    "icmp_errors": "ICMP errors",
    "datagrams": "UDP packets",
    "sessions": "TCP connections opened",
    "handshakes": "those whose whole handshake was seen",
    "ended": "TCP connections ended",
    "dismissed": "those that the server ended",
    "empty": "those that carried no data",
    "lookalikes": "those about as long, both ways, as the one before",
    "lifetimes": "the seconds that they lasted",
    "requests": "times that the client spoke after the server",
    "pushes": "TCP packets with under 200 bytes from the client",
    "repeats": "TCP messages from the client about as long as its one before",
    "stalls": "TCP packets from the client with its receive window all but shut",
    "sent_bytes": "payload from the side that spoke first",
    "back_bytes": "payload from the other side",
}
HORIZONS = {1: "now", 10: "short_term", 60: "medium_term", 300: "long_term"}
"""The last whole second, and sums that decay with these time constants in seconds."""

STATES = ("held", "one_source", "one_target", "one_service", "arp", "login_port", "web_port", "reflector_port")

RATIOS = {
    "unproven_share": ("unproven", "flows"),
    "refused_share": ("refused", "flows"),
    "stray_share": ("strays", "flows"),
    "reply_share": ("replies", "flows"),
    "neighbour_share": ("neighbours", "peers"),
    "resident_share": ("residents", "peers"),
    "peers_per_flow": ("peers", "flows"),
    "ports_per_flow": ("ports", "flows"),
    "packets_per_attempt": ("loose_packets", "unproven"),
    "loose_size": ("loose_bytes", "loose_packets"),
    "same_size_share": ("same_size", "loose_packets"),
    "syn_share": ("syns", "loose_packets"),
    "udp_share": ("datagrams", "loose_packets"),
    "error_share": ("icmp_errors", "loose_packets"),
    "reply_byte_share": ("reply_bytes", "loose_bytes"),
    "handshake_share": ("handshakes", "sessions"),
    "ended_share": ("ended", "sessions"),
    "dismissed_share": ("dismissed", "ended"),
    "empty_share": ("empty", "ended"),
    "lookalike_share": ("lookalikes", "ended"),
    "requests_per_flow": ("requests", "flows"),
    "sent_per_flow": ("sent_bytes", "flows"),
    "back_per_flow": ("back_bytes", "flows"),
    "repeat_share": ("repeats", "requests"),
    "repeats_per_flow": ("repeats", "flows"),
    "seconds_per_request": ("lifetimes", "requests"),
    "back_per_sent": ("back_bytes", "sent_bytes"),
    "sent_per_request": ("sent_bytes", "requests"),
}

HOST_FEATURES: dict[str, tuple[str, str]] = {
    **{f"{count}_{span}s": (f"{level}.{count}", "one") for count in COUNTS for span, level in HORIZONS.items()},
    **{state: (state, "one") for state in STATES},
    **{
        f"{name}_{span}s": (f"{level}.{above}", f"{level}.{below}")
        for name, (above, below) in RATIOS.items()
        for span, level in HORIZONS.items()
    },
}
"""Feature: (numerator, denominator), as fields of the Levels struct."""
