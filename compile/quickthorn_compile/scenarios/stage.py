"""One random network for a scenario to play in, and the random draws that all scenarios share."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickthorn.meter.records import Packets
from quickthorn.synthetic.flows import DOWN, UP, Events, Flows, events, joined, make_flows, replies, unrolled
from quickthorn.synthetic.hosts import ROUTER_MAC, Hosts, hosts, internet, numbered
from quickthorn.synthetic.protocols import Ending, icmp, tcp

T = TypeVar("T")
Floats = NDArray[np.float64]
Step = tuple[ArrayLike, bool, ArrayLike]
ENDINGS: tuple[Ending, ...] = ("client", "client", "server", "server", "client-reset", "server-reset")


class Assault(NamedTuple):
    """What an attack family makes. None stands for sources or targets too many to list."""

    packets: Packets
    sources: Hosts | None
    targets: Hosts | None


class Stage:
    """`device` is the host of ours that the scenario is about, so that two families can keep the same one busy."""

    def __init__(self, rng: np.random.Generator, *, ipv6: bool = False) -> None:
        self.rng = rng
        self.ipv6 = ipv6
        self.lan = "fd00:1::/64" if ipv6 else f"192.168.{rng.integers(256)}.0/24"
        self.router = numbered(self.lan, 1, mac=ROUTER_MAC)
        everyone = numbered(self.lan, rng.permutation(np.arange(2, 255)))
        self.device, self._neighbours = everyone[:1], everyone[1:]

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def spread(self, low: float, high: float) -> float:
        """A number with each order of magnitude as likely as the next."""
        return float(self.spreads(low, high, 1)[0])

    def spreads(self, low: float, high: float, count: int) -> Floats:
        return np.exp(self.rng.uniform(np.log(low), np.log(high), count))

    def count(self, low: float, high: float) -> int:
        return int(self.spread(low, high + 1))

    def sizes(self, median: float, sigma: float, count: int, most: float = 3e5) -> Floats:
        return np.clip(self.rng.lognormal(np.log(median), sigma, count), 1, most)

    def neighbours(self, count: int) -> Hosts:
        """Other hosts of ours, all different."""
        return self.rng.choice(self._neighbours, count, replace=False)

    def outside(self, count: int = 1) -> Hosts:
        return internet(self.rng, count, ipv6=self.ipv6)

    def anywhere(self, count: int = 1) -> Hosts:
        """Hosts that are all on the link, or all outside."""
        return self.neighbours(count) if self.chance(0.5) else self.outside(count)

    def group(self, ipv4: str, ipv6: str) -> Hosts:
        return hosts(ipv6 if self.ipv6 else ipv4)

    def popular(self, pool: Hosts, count: int) -> Hosts:
        """Draws from the pool, a few of which are far more common than the rest."""
        weights = 1 / (np.arange(len(pool)) + 1 + len(pool) / 50)
        return self.rng.choice(pool, count, p=weights / weights.sum())

    def pair(self) -> tuple[Hosts, Hosts]:
        """(from, to): `device` is one of them, and the other is on the link or outside."""
        other = self.anywhere()
        return (self.device, other) if self.chance(0.5) else (other, self.device)

    def seconds(self, per_s: float, low: float, high: float, most: float) -> float:
        """A duration, cut so that `per_s` events a second come to `most` at most."""
        return min(self.spread(low, high), most / per_s)

    def arrivals(self, per_s: float, seconds: float) -> Floats:
        """Times that are evenly spaced, random, in bursts, or ever denser."""
        count = max(1, round(per_s * seconds))
        style = self.pick("even", "even", "random", "random", "bursts", "ramp")
        if style == "even":
            return (np.arange(count) + self.rng.uniform(0, self.spread(0.01, 1), count)) / per_s
        times_s = np.sort(self.rng.uniform(0, seconds, count))
        if style == "bursts":
            period_s = min(self.spread(0.1, 3), seconds / 3)
            return np.asarray(times_s - times_s % period_s * self.rng.uniform(0.5, 0.98))
        return seconds * (times_s / seconds) ** 0.7 if style == "ramp" else times_s

    def flows(
        self, start_s: ArrayLike, client: Hosts, server: Hosts, port: ArrayLike = 0, source: ArrayLike | None = None
    ) -> Flows:
        """Flows whose round trips suit where their ends are. `source` is the client's port."""
        flows = make_flows(self.rng, start_s, client, server, port, client_port=source)
        is_far = (flows["client"]["mac"] == ROUTER_MAC) | (flows["server"]["mac"] == ROUTER_MAC)
        usual_s = np.where(is_far, self.spread(0.008, 0.2), self.spread(0.0002, 0.01))
        flows["rtt_s"] = usual_s * self.rng.lognormal(0, 0.25, len(flows))
        return flows

    def repeated(self, flows: Flows, counts: ArrayLike, every_s: ArrayLike, up: bool, size: tuple[int, int]) -> Events:
        """Each flow sends `counts` messages about `every_s` apart, with sizes in the range given."""
        flow, rank = unrolled(np.broadcast_to(counts, len(flows)))
        at_s = (rank + self.rng.uniform(0, 0.5, len(flow))) * np.broadcast_to(every_s, len(flows))[flow]
        return events(flow, at_s, up, self.rng.integers(size[0], size[1] + 1, len(flow)))

    def steady(self, flows: Flows, per_s: ArrayLike, seconds: ArrayLike, up: bool, size: tuple[int, int]) -> Events:
        counts = np.maximum(1, np.multiply(per_s, seconds))
        return self.repeated(flows, counts, np.divide(1, per_s), up, size)

    def answered(
        self, flows: Flows, asked: Events, median: float, sigma: float = 0.3, pause_s: float = 0.003
    ) -> Events:
        """The messages, each with an answer of about `median` bytes."""
        return joined([asked, replies(flows, asked, self.sizes(median, sigma, len(asked)), pause_s=pause_s)])

    def tls(self) -> list[Step]:
        """The steps of a TLS handshake."""
        hello, certificate = self.pick(200, 517, 1800), self.pick(160, 1500, 3200, 5500)
        return [(0, UP, hello), (0.002, DOWN, certificate), (0.002, UP, self.pick(64, 93, 126)), (0, DOWN, 51)]

    def tcp(
        self,
        flows: Flows,
        *messages: Events,
        ending: Ending | None = None,
        linger_s: ArrayLike = 0.0,
        bytes_per_s: float | None = None,
    ) -> Packets:
        """Connections, with the habits of one random TCP stack."""
        return tcp(
            flows,
            joined(messages),
            ending=ending or self.pick(*ENDINGS),
            linger_s=linger_s,
            bytes_per_s=bytes_per_s or self.spread(5e5, 5e7),
            ack_every=self.pick(1, 2, 2, 2, 4, 10),
            mss=self.pick(1200, 1380, 1440, 1440),
        )

    def refusals(self, flows: Flows, sent: Events, per_s: float) -> Packets:
        """The ICMP errors that closed UDP ports answer with, which hosts limit to so many a second."""
        slots = np.floor((flows["start_s"][sent["flow"]] + sent["at_s"]) * per_s)
        refused = sent.take(np.unique(slots, return_index=True)[1])
        return icmp(flows, replies(flows, refused, np.minimum(refused["size"] + 28, 548)), "unreachable")
