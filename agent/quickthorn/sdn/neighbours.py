"""Asks the link who has an address, by ARP and neighbour discovery: a witness that is not the attack itself."""

from ipaddress import IPv6Address

from os_ken.lib.packet import arp, ethernet, icmpv6, ipv6, packet

from quickthorn.meter.records import ICMP6
from quickthorn.sdn.rules import IPV6, Action, Rule

ASKER_MAC, ASKER_IPV6 = "02:71:74:68:6f:72", "fe80::71:74ff:fe68:6f72"
ANSWERS = Rule(Action.TO_CONTROLLER, (("eth_dst", ASKER_MAC),))
ARP_TYPE = 0x0806
ASK_AGAIN_S = 1.0
MEMORY_S = 120.0
MAX_ADDRESSES = 1024
MAX_MACS = 8


class Neighbours:
    """Only answers to its own questions count. If two MACs claim an address, both are kept."""

    def __init__(self) -> None:
        self._asked_s: dict[str, float] = {}
        self._heard_s: dict[str, dict[str, float]] = {}

    def question(self, address: str, now_s: float) -> bytes | None:
        """The frame to send, unless it was sent just now."""
        if now_s - self._asked_s.get(address, -MEMORY_S) < ASK_AGAIN_S:
            return None
        self._asked_s.pop(address, None)
        self._asked_s[address] = now_s
        if len(self._asked_s) > MAX_ADDRESSES:
            oldest = next(iter(self._asked_s))
            del self._asked_s[oldest]
            self._heard_s.pop(oldest, None)
        frame = _solicitation(address) if ":" in address else _probe(address)
        frame.serialize()
        return bytes(frame.data)

    def hear(self, frame: bytes, now_s: float) -> None:
        try:
            link, *layers = packet.Packet(frame).protocols
        except Exception:  # os-ken raises whatever its slicing and unpacking happen to
            return
        for layer in layers:
            if isinstance(layer, arp.arp) and layer.opcode == arp.ARP_REPLY:
                self._note(layer.src_ip, link.src, now_s)
            elif isinstance(layer, icmpv6.icmpv6) and layer.type_ == icmpv6.ND_NEIGHBOR_ADVERT:
                self._note(str(IPv6Address(getattr(layer.data, "dst", "::"))), link.src, now_s)

    def known(self, now_s: float) -> frozenset[tuple[str, str]]:
        heard = ((address, *each) for address, macs in self._heard_s.items() for each in macs.items())
        return frozenset((address, mac) for address, mac, heard_s in heard if now_s - heard_s < MEMORY_S)

    def _note(self, address: str, mac: str, now_s: float) -> None:
        if address in self._asked_s:
            macs = {known: at_s for known, at_s in self._heard_s.get(address, {}).items() if now_s - at_s < MEMORY_S}
            self._heard_s[address] = macs | {mac: now_s} if mac in macs or len(macs) < MAX_MACS else macs


def _probe(address: str) -> packet.Packet:
    """From no address, as in RFC 5227, so that it changes nobody's table."""
    question = arp.arp_ip(arp.ARP_REQUEST, ASKER_MAC, "0.0.0.0", "00:00:00:00:00:00", address)
    return ethernet.ethernet("ff:ff:ff:ff:ff:ff", ASKER_MAC, ARP_TYPE) / question


def _solicitation(address: str) -> packet.Packet:
    tail = IPv6Address(address).packed[-3:]
    group = IPv6Address("ff02::1:ff00:0") + int.from_bytes(tail)
    question = icmpv6.nd_neighbor(dst=address, option=icmpv6.nd_option_sla(hw_src=ASKER_MAC))
    return (
        ethernet.ethernet(f"33:33:ff:{tail.hex(':')}", ASKER_MAC, IPV6)
        / ipv6.ipv6(nxt=ICMP6, src=ASKER_IPV6, dst=str(group))
        / icmpv6.icmpv6(icmpv6.ND_NEIGHBOR_SOLICIT, data=question)
    )
