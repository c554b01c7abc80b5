"""Which packets a diversion is about."""

from ipaddress import ip_address
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from quickthorn.alert import Alert
from quickthorn.batch import Finding
from quickthorn.meter.records import TCP, UDP, address_halves, protocol_name

PROTOCOLS = {protocol_name(number): number for number in range(256)}
Address = Annotated[str, Meta(pattern=r"\A[0-9a-f:.]{2,45}\Z")]


class Suspect(Struct, frozen=True):
    """The packets that have every field that is set, and those that go back. It names a host, never a single flow."""

    src_ip: Address | None = None
    dest_ip: Address | None = None
    proto: Annotated[int, Meta(ge=0, le=255)] | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None

    def __post_init__(self) -> None:
        if len({ip_address(host).version for host in self.hosts}) != 1:
            raise ValueError("a suspect needs a host, or two of one IP version")

    def __str__(self) -> str:
        service = "" if self.proto is None else f" {protocol_name(self.proto)}"
        return f"{self.src_ip or 'any'} > {self.dest_ip or 'any'}{service}{f' {self.port}' if self.port else ''}"

    @classmethod
    def of(cls, finding: Finding) -> "Suspect":
        proto = PROTOCOLS.get(finding.proto or "")
        return cls(finding.src_ip, finding.dest_ip, proto, finding.dest_port if proto in (TCP, UDP) else None)

    @property
    def hosts(self) -> set[str]:
        return {host for host in (self.src_ip, self.dest_ip) if host}

    def covers(self, other: "Suspect") -> bool:
        return all(mine in (None, its) for mine, its in zip(astuple(self), astuple(other), strict=True))

    def is_in(self, alert: Alert) -> bool:
        """Whether the incident is between these hosts, whichever way round."""
        named = {host for host in (alert.src_ip, alert.dest_ip) if host}
        return bool(named) and (named <= self.hosts or self.hosts <= named)

    def matches(self, packets: NDArray[Any]) -> NDArray[np.bool_]:
        """What the switch's rules would match, of any array with a packet's addresses, ports and protocol."""
        either = self._goes(packets, "src", "dst") | self._goes(packets, "dst", "src")
        return either if self.proto is None else either & (packets["proto"] == self.proto)

    def _goes(self, packets: NDArray[Any], source: str, target: str) -> NDArray[np.bool_]:
        found = np.ones(len(packets), bool) if self.port is None else packets[f"{target}_port"] == self.port
        for end, host in ((source, self.src_ip), (target, self.dest_ip)):
            if host:
                hi, lo = address_halves(host)
                found &= (packets[f"{end}_lo"] == lo) & (packets[f"{end}_hi"] == hi)
        return found
