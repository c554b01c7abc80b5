# cython: boundscheck=True, initializedcheck=False
"""Tells a host's own MAC from that of a router which carries its packets."""

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.records import ARP, PacketPtr, Station, StationPtr, is_ipv4, mix

from quickthorn.meter.layouts import STATION
from quickthorn.meter.records import MAPPED_IPV4, address_text

STATIONS = cython.declare(cython.uint, 8192)
MEMORY_S = cython.declare(cython.uint, 600)
GROUP_BIT = cython.declare(cython.ulonglong, 1 << 40)


class Stations:
    """A MAC that changes address twice within ten minutes is taken to carry other hosts' packets."""

    def __init__(self, key: int) -> None:
        self.stations = np.zeros(STATIONS, STATION)
        self.key = key
        self.tick = 0

    def owns(self, mac: int, hi: int, lo: int) -> bool:
        """Whether, for all that has been seen, the host with this address has this MAC itself."""
        station: StationPtr = self._station(mac)
        if not mac or mac & GROUP_BIT:
            return False
        if station.mac != mac:
            return True
        if is_ipv4(hi, lo) and station.claimed4:
            return bool(station.claimed4 == lo & 0xFFFFFFFF)
        return not station.shared_tick or self.tick - station.shared_tick > MEMORY_S

    def claimed_address(self, mac: int) -> str | None:
        """The address that this MAC last gave as its own in ARP."""
        station: StationPtr = self._station(mac)
        return address_text(0, MAPPED_IPV4 | station.claimed4) if station.mac == mac and station.claimed4 else None

    def see(self, packet: PacketPtr, tick: cython.uint) -> cython.int:
        self.tick = tick
        self._carries(packet.src_mac, packet.src_hi, packet.src_lo)
        if packet.proto != ARP:
            return self._carries(packet.dst_mac, packet.dst_hi, packet.dst_lo)
        station: StationPtr = self._station(packet.src_mac)
        if station.mac == packet.src_mac and station.address4 == cython.cast(cython.uint, packet.src_lo):
            station.claimed4 = station.address4
        return 0

    def _station(self, mac: cython.ulonglong) -> StationPtr:
        return cython.address(self.stations[mix(self.key, mac) & (STATIONS - 1)])

    def _carries(self, mac: cython.ulonglong, hi: cython.ulonglong, lo: cython.ulonglong) -> cython.int:
        address4: cython.uint = lo if is_ipv4(hi, lo) else 0
        prefix6: cython.ulonglong = hi if hi >> 61 == 1 else 0  # one host has many IPv6 addresses, in few prefixes
        if not mac or mac & GROUP_BIT or address4 >> 16 == 0xA9FE:
            return 0
        station: StationPtr = self._station(mac)
        if station.mac != mac:
            memset(station, 0, cython.sizeof(Station))
            station.mac = mac
        changed: cython.bint = address4 != 0 and station.address4 != 0 and address4 != station.address4
        changed |= prefix6 != 0 and station.prefix6 != 0 and prefix6 != station.prefix6
        if changed:
            if station.changed_tick and self.tick - station.changed_tick <= MEMORY_S:
                station.shared_tick = self.tick
            station.changed_tick = self.tick
        station.address4 = address4 or station.address4
        station.prefix6 = prefix6 or station.prefix6
        return 0
