"""What real capture points do to traffic, and ways to combine captures. Each returns new arrays."""

from collections.abc import Iterable
from dataclasses import replace
from ipaddress import ip_network

import numpy as np
from numpy.typing import NDArray

from quickthorn.alert import Role
from quickthorn.meter.records import ARP, Packets, address_text
from quickthorn.site import PRIVATE_NETWORKS, Network
from quickthorn.synthetic.flows import merged, shifted
from quickthorn.synthetic.hosts import HOST, Hosts, hosts, is_ipv4
from quickthorn.synthetic.workloads import START_S
from quickthorn_compile.labels import Attack, LabelledTraffic, attack_packets, within

_ENDS = ("src", "dst")
_GROUP_BIT = np.uint64(1 << 40)


def networks_of(listed: Hosts) -> tuple[Network, ...]:
    return tuple(ip_network(address_text(int(host["hi"]), int(host["lo"]))) for host in listed)


def _is_home(packets: Packets, end: str) -> NDArray[np.bool_]:
    return within(packets, end, PRIVATE_NETWORKS)


def one_direction(packets: Packets, *, outbound: bool = True) -> Packets:
    """What a one-way mirror port shows. Between two hosts on the same side, outbound is towards the lower address."""
    from_home, to_home = (_is_home(packets, end) for end in _ENDS)
    is_outbound = np.where(from_home == to_home, packets["src_lo"] > packets["dst_lo"], from_home)
    return packets.compress(is_outbound == outbound)


def with_loss(packets: Packets, rng: np.random.Generator, share: float = 0.3) -> Packets:
    return packets.compress(rng.random(len(packets)) >= share)


def from_midway(packets: Packets, share: float = 0.5) -> Packets:
    """The capture as if it had been started after this share of its packets."""
    return packets[int(len(packets) * share) :].copy()


def _readdress(packets: Packets, end: str, rows: NDArray[np.bool_], host: Hosts) -> None:
    for part in ("hi", "lo", "mac"):
        packets[f"{end}_{part}"][rows] = host[part][0]


def behind_nat(packets: Packets) -> Packets:
    """The IPv4 traffic that leaves the network, as it looks beyond a router that gives it all one address."""
    crosses = _is_home(packets, "src") != _is_home(packets, "dst")
    is_routed = is_ipv4(packets["src_hi"], packets["src_lo"]) & (packets["proto"] != ARP)
    is_group = within(packets, "dst", [ip_network("224.0.0.0/4"), ip_network("255.255.255.255")])
    outside = packets.compress(crosses & is_routed & ~is_group)
    for end in _ENDS:
        _readdress(outside, end, _is_home(outside, end), hosts("192.168.0.2"))
    return outside


def one_network(captures: Iterable[Packets]) -> Packets:
    """Play captures at the same time. Their private hosts are renumbered, so that each stays a host of its own."""
    subnets: dict[tuple[int, int], int] = {}
    parts = []
    for index, packets in enumerate(capture for capture in captures if len(capture)):
        part = shifted(packets, START_S + index % 60 - packets["time_ns"].min() / 1e9)
        for end in _ENDS:
            hi, lo, mac = (part[f"{end}_{name}"] for name in ("hi", "lo", "mac"))
            ours, ipv4 = _is_home(part, end), is_ipv4(hi, lo)
            old, position = np.unique(lo[ours & ipv4] >> np.uint64(8), return_inverse=True)
            new = np.array([subnets.setdefault((index, subnet), len(subnets)) for subnet in old], "u8")[position]
            lo[ours & ipv4] = hosts("10.0.0.0")["lo"] + (new << np.uint64(8)) + (lo[ours & ipv4] & np.uint64(255))
            lo[ours & ~ipv4] ^= np.uint64(index << 32)
            mac[(mac > 0) & (mac & _GROUP_BIT == 0)] ^= np.uint64(index << 24)
        parts.append(part)
    return merged(parts)


def _busiest(packets: Packets, end: str) -> Hosts:
    """The address that most packets have at this end; empty if there are no packets."""
    found = np.zeros(min(1, len(packets)), HOST)
    if len(packets):
        _, first, counts = np.unique(packets[f"{end}_lo"], return_index=True, return_counts=True)
        found[0] = tuple(packets[f"{end}_{part}"][first[counts.argmax()]] for part in ("hi", "lo", "mac"))
    return found


def _cast(packets: Packets, attack: Attack, background: Packets, role: Role) -> Attack:
    """Give the attack's main source or target the address of the background's busiest device, in place.

    Nothing changes where the attack lists no such host, or the background has no device of its IP version.
    """
    end, listed = ("src", attack.sources) if role == "attacker" else ("dst", attack.targets)
    actor = _busiest(packets.compress(attack_packets(packets, attack)), end)
    if not listed or not len(actor):
        return attack
    senders = background.compress(
        is_ipv4(background["src_hi"], background["src_lo"]) == is_ipv4(actor["hi"], actor["lo"])
    )
    ours = senders.compress(_is_home(senders, "src"))
    device = _busiest(ours if len(ours) else senders, "src")
    if not len(device) or any(within(packets, side, networks_of(device)).any() for side in _ENDS):
        return attack
    for side in _ENDS:
        _readdress(packets, side, within(packets, side, networks_of(actor)), device)
    listed = (*networks_of(device), *(network for network in listed if network not in networks_of(actor)))
    return replace(attack, sources=listed) if role == "attacker" else replace(attack, targets=listed)


def overlay(
    attack: LabelledTraffic,
    background: Packets,
    rng: np.random.Generator,
    *,
    role: Role | None = None,
    margin_s: float = 120,
) -> LabelledTraffic:
    """Lay a capture with one attack over benign traffic, at a random moment when that is active.

    Only the attack's own packets and their replies are taken, and the background is cut to `margin_s` around them.
    With a `role`, the background's busiest device becomes the attacker or the victim, while it goes on with its work.
    """
    (label,) = attack.attacks
    packets = attack.packets.compress(attack_packets(attack.packets, label, replies=True))
    first_s, last_s = packets["time_ns"].min() / 1e9, packets["time_ns"].max() / 1e9
    times_s = background["time_ns"] / 1e9
    start_s = float(times_s[int(len(times_s) * rng.uniform(0.2, 0.8))])
    label = replace(label, start_s=start_s, end_s=start_s + last_s - first_s)
    packets = shifted(packets, start_s - first_s)
    background = background.compress((start_s - margin_s <= times_s) & (times_s <= label.end_s + margin_s))
    if role:
        label = _cast(packets, label, background, role)
    return LabelledTraffic(attack.name, attack.network, merged([background, packets]), (label,))
