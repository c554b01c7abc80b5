"""The tables of scenario families, and the labelled traffic that a family and a seed give."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from quickthorn.meter.records import Packets
from quickthorn.synthetic.flows import merged, shifted
from quickthorn.synthetic.workloads import START_S
from quickthorn_compile.labels import Attack, LabelledTraffic, attack_packets
from quickthorn_compile.scenarios import (
    everyday,
    failures,
    floods,
    held_back,
    margins,
    scans,
    scripts,
    services,
    sessions,
)
from quickthorn_compile.scenarios.stage import Assault, Stage
from quickthorn_compile.scenarios.transforms import from_midway, networks_of, one_direction, with_loss

NETWORK = "synthetic"
IPV6_SHARE = 0.2
_MOST_LISTED = 32


class Family(NamedTuple):
    """`kind` is None for benign traffic. `copies` is how many scenarios of it one training set holds."""

    kind: str | None
    make: Callable[[Stage], Assault | Packets]
    copies: int
    has_ipv6: bool = True
    needs_replies: bool = False


def _guessing(service: str, copies: int) -> tuple[str, Family]:
    return f"{service}-guessing", Family("brute_force", partial(sessions.password_guessing, service=service), copies)


def _reflection(copies: int, *protocols: str) -> Family:
    return Family("amplification", lambda stage: floods.reflection(stage, *protocols), copies)


ATTACKS = {
    "syn-flood": Family("flood", floods.syn_flood, 24),
    "fixed-port-syn-flood": Family("flood", floods.fixed_port_syn_flood, 10),
    "ack-flood": Family("flood", floods.ack_flood, 8),
    "reset-flood": Family("flood", floods.reset_flood, 6),
    "odd-flag-flood": Family("flood", floods.odd_flag_flood, 5),
    "udp-flood": Family("flood", floods.udp_flood, 16),
    "udp-socket-flood": Family("flood", floods.udp_socket_flood, 12),
    "icmp-flood": Family("flood", floods.icmp_flood, 14),
    "gre-flood": Family("flood", floods.gre_flood, 4),
    "fragment-flood": Family("flood", floods.fragment_flood, 7),
    "http-flood": Family("flood", floods.http_flood, 14),
    "keep-alive-flood": Family("flood", floods.keep_alive_flood, 12),
    "connection-flood": Family("flood", floods.connection_flood, 8),
    "dns-flood": Family("flood", floods.dns_flood, 6),
    "weak-segment-flood": Family("flood", margins.weak_segment_flood, 12),
    "one-socket-segment-flood": Family("flood", margins.one_socket_segment_flood, 5),
    "every-port-syn-flood": Family("flood", margins.every_port_syn_flood, 5),
    "refused-stream": Family("flood", margins.refused_stream, 6),
    "weak-datagram-flood": Family("flood", margins.weak_datagram_flood, 6),
    "weak-ping-flood": Family("flood", margins.weak_ping_flood, 5),
    "one-host-gre-flood": Family("flood", margins.one_host_gre_flood, 3),
    "weak-syn-flood": Family("flood", margins.weak_syn_flood, 8),
    "weak-http-flood": Family("flood", margins.weak_http_flood, 8),
    "weak-reflection": Family("amplification", margins.weak_reflection, 8),
    "bots-with-one-socket": Family("flood", margins.bots_with_one_socket, 5),
    "abused-reflector": Family("amplification", margins.abused_reflector, 10, needs_replies=True),
    "few-reflectors": Family("amplification", margins.few_reflectors, 12),
    "dns-reflection": _reflection(7, "dns"),
    "ntp-reflection": _reflection(4, "ntp"),
    "ssdp-reflection": _reflection(4, "ssdp"),
    "snmp-reflection": _reflection(3, "snmp"),
    "memcached-reflection": _reflection(3, "memcached"),
    "cldap-reflection": _reflection(3, "cldap"),
    "mixed-reflection": _reflection(12, *floods.REFLECTORS),
    "syn-ack-reflection": Family("amplification", floods.syn_ack_reflection, 7),
    "slow-headers": Family("slow_dos", sessions.slow_headers, 10),
    "slow-post": Family("slow_dos", sessions.slow_post, 5),
    "slow-read": Family("slow_dos", sessions.slow_read, 5),
    "idle-connections": Family("slow_dos", sessions.idle_connections, 8),
    "port-scan": Family("scan", scans.port_scan, 24),
    "stealth-scan": Family("scan", scans.stealth_scan, 12),
    "udp-scan": Family("scan", scans.udp_scan, 10),
    "protocol-scan": Family("scan", scans.protocol_scan, 4, has_ipv6=False),
    "host-sweep": Family("scan", scans.host_sweep, 16),
    "botnet-scan": Family("scan", scans.botnet_scan, 10),
    "udp-sweep": Family("scan", scans.udp_sweep, 5),
    "ping-sweep": Family("scan", scans.ping_sweep, 8),
    "arp-sweep": Family("scan", scans.arp_sweep, 8, has_ipv6=False),
} | dict(
    _guessing(service, {"ssh": 28, "telnet": 8, "ftp": 6, "http": 6, "mqtt": 6}.get(service, 3))
    for service in sessions.LOGINS
)

BENIGN = {
    "browsing": Family(None, everyday.browsing, 12),
    "nat-router": Family(None, everyday.nat_router, 5),
    "cloud-sessions": Family(None, everyday.cloud_sessions, 4),
    "transfer": Family(None, everyday.transfer, 12),
    "offloaded-transfer": Family(None, everyday.offloaded_transfer, 5),
    "speed-test": Family(None, everyday.speed_test, 6),
    "camera": Family(None, everyday.camera, 10),
    "quic": Family(None, everyday.quic, 10),
    "call": Family(None, everyday.call, 10),
    "tunnel": Family(None, everyday.tunnel, 10),
    "time-sync": Family(None, everyday.time_sync, 6),
    "discovery": Family(None, everyday.discovery, 12),
    "recorder": Family(None, services.recorder, 5),
    "resolver": Family(None, services.resolver, 12),
    "broker": Family(None, services.broker, 10),
    "chatty-sensor": Family(None, services.chatty_sensor, 8),
    "web-server": Family(None, services.web_server, 8),
    "polling": Family(None, services.polling, 18),
    "waking-sensors": Family(None, services.waking_sensors, 5),
    "ssh-automation": Family(None, services.ssh_automation, 8),
    "terminal": Family(None, services.terminal, 4),
    "ftp-mirror": Family(None, services.ftp_mirror, 5),
    "ping-monitor": Family(None, services.ping_monitor, 10),
    "traceroute": Family(None, services.traceroute, 6),
    "arp-upkeep": Family(None, services.arp_upkeep, 6, has_ipv6=False),
    "log-shipping": Family(None, services.log_shipping, 5),
    "database-pool": Family(None, services.database_pool, 3),
    "snmp-walk": Family(None, services.snmp_walk, 4),
    "dead-cloud": Family(None, failures.dead_cloud, 18),
    "uplink-outage": Family(None, failures.uplink_outage, 10),
    "power-cut": Family(None, failures.power_cut, 8),
    "device-setup": Family(None, failures.device_setup, 8),
    "file-sharing": Family(None, failures.file_sharing, 12),
    "stray-probes": Family(None, failures.stray_probes, 8),
    "tight-polling": Family(None, margins.tight_polling, 8),
    "flapping-session": Family(None, margins.flapping_session, 10),
    "snapshots": Family(None, margins.snapshots, 4),
    "proxied-browsing": Family(None, margins.proxied_browsing, 6),
    "swarm": Family(None, margins.swarm, 6),
    "ssh-command": Family(None, scripts.ssh_command, 6),
    "ftp-upload": Family(None, scripts.ftp_upload, 6),
    "telnet-query": Family(None, scripts.telnet_query, 3),
    "browsing-without-a-route": Family(None, margins.browsing_without_a_route, 5),
    "port-checks": Family(None, margins.port_checks, 6),
    "closing-time": Family(None, failures.closing_time, 6),
}

HELD_BACK = {
    make.__name__.replace("_", "-"): Family(None, make, 2)
    for make in (
        held_back.package_install,
        held_back.game_server,
        held_back.conference_relay,
        held_back.multicast_television,
        held_back.metrics_scraping,
        held_back.file_server,
        held_back.feed_reader,
        held_back.overlay_relay,
        held_back.streaming_house,
        held_back.sensor_fleet,
        held_back.web_proxy,
        held_back.mail_server,
        held_back.network_boot,
    )
}

_NORMAL_WORK = (
    everyday.browsing,
    everyday.cloud_sessions,
    everyday.camera,
    everyday.call,
    services.broker,
    services.polling,
    services.resolver,
    failures.stray_probes,
)


def scenario(name: str, seed: int) -> LabelledTraffic:
    """The same name and seed always give the same packets."""
    family = (ATTACKS | BENIGN | HELD_BACK)[name]
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    stage = Stage(rng, ipv6=family.has_ipv6 and rng.random() < IPV6_SHARE)
    made = family.make(stage)
    start_s = START_S + rng.uniform(0, 60)
    if isinstance(made, Assault):
        return LabelledTraffic(f"{name}-{seed}", NETWORK, *_staged(stage, made, family, start_s))
    return LabelledTraffic(
        f"{name}-{seed}", NETWORK, shifted(_impaired(stage, made) if name in BENIGN else made, start_s)
    )


def _staged(stage: Stage, assault: Assault, family: Family, start_s: float) -> tuple[Packets, tuple[Attack]]:
    """Label the attack, take its replies away at times, and at times keep its device busy with normal work."""
    sources, targets = (() if side is None or len(side) > _MOST_LISTED else networks_of(side) for side in assault[1:])
    kind, packets = str(family.kind), shifted(assault.packets, start_s)
    has_replies = not stage.chance(0.25) or family.needs_replies
    if stage.chance(0.1):
        packets = with_loss(packets, stage.rng)
    own = packets.compress(attack_packets(packets, Attack(kind, sources=sources, targets=targets)))
    first_s, last_s = (float(time_ns) / 1e9 for time_ns in own["time_ns"][[0, -1]])
    packets = packets if has_replies else own
    if stage.chance(0.35):
        work = stage.pick(*_NORMAL_WORK)(stage)
        lead_s = work["time_ns"][int(len(work) * stage.rng.uniform(0.1, 0.6))] / 1e9
        packets = merged([packets, shifted(work, first_s - lead_s)])
    return packets, (Attack(kind, first_s, last_s, sources, targets),)


def _impaired(stage: Stage, packets: Packets) -> Packets:
    """Missing packets are no evidence of an attack, so benign traffic loses some too."""
    impaired = packets
    if stage.chance(0.3):
        impaired = one_direction(impaired, outbound=stage.chance(0.5))
    if stage.chance(0.15):
        impaired = with_loss(impaired, stage.rng, stage.rng.uniform(0.1, 0.5))
    if stage.chance(0.25):
        impaired = from_midway(impaired, stage.rng.uniform(0.1, 0.6))
    return impaired if len(impaired) else packets


def scenarios(families: dict[str, Family], seed: int = 0) -> Iterator[LabelledTraffic]:
    """Each family's copies, made one at a time. Another seed gives other scenarios throughout."""
    for name, family in families.items():
        for copy in range(family.copies):
            yield scenario(name, seed * 1000 + copy)
