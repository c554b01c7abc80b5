"""From attack verdicts to blocks, under the same rules as blocking with nftables."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from ipaddress import ip_address

from quickthorn.alert import Alert
from quickthorn.response.ledger import Ledger, Notice
from quickthorn.response.policy import Surroundings
from quickthorn.response.settings import BlockingConfig
from quickthorn.sdn.neighbours import Neighbours
from quickthorn.site import Network

PATIENCE_S = 3.0
"""How long a host has to say who it is."""
REVIEW_S = 30.0
"""How often the protected hosts are asked for their MACs, and standing blocks are checked against them."""
MAX_CASES = 1024


class Warden:
    """`survey` tells of the controller's own machine. Send out `questions`, and give `neighbours` the answers."""

    def __init__(
        self,
        settings: BlockingConfig,
        links: tuple[Network, ...],
        routers: Iterable[str],
        survey: Callable[[], Surroundings],
    ) -> None:
        self.ledger = Ledger(settings)
        self.neighbours = Neighbours()
        self.questions: list[bytes] = []
        self._links, self._routers, self._survey = links, frozenset(routers), survey
        self._host = survey()
        self._cases: dict[str, tuple[Alert, float]] = {}
        self._review_at_s = 0.0

    def ask(self, address: str | None, now_s: float) -> None:
        on_link = address is not None and any(ip_address(address) in link for link in self._links)
        if address and on_link and (question := self.neighbours.question(address, now_s)):
            self.questions.append(question)

    def take(self, alerts: Iterable[Alert], now_s: float) -> None:
        for alert in alerts:
            if len(self._cases) < MAX_CASES:
                self._cases[alert.incident] = alert, now_s + PATIENCE_S

    def decide(self, now_s: float) -> list[Notice]:
        notices = self.ledger.expire(now_s)
        if now_s >= self._review_at_s:
            self._review_at_s = now_s + REVIEW_S
            notices += self._review(now_s)
        cases, self._cases = self._cases, {}
        for alert, until_s in cases.values():
            notice, unknown = self.ledger.consider(alert, self._surroundings(now_s), now_s)
            if unknown and now_s < until_s:
                self.ask(unknown, now_s)
                self._cases[alert.incident] = alert, until_s
            else:
                notices.append(notice)
        return notices

    def _review(self, now_s: float) -> list[Notice]:
        self._host = self._survey()
        around = self._surroundings(now_s)
        listed = [str(network[0]) for network in self.ledger.settings.never if network.num_addresses == 1]
        for address in (*around.routers, *around.resolvers, *around.brokers, *listed):
            self.ask(address, now_s)
        return self.ledger.lift_protected(around)

    def _surroundings(self, now_s: float) -> Surroundings:
        """Only this machine's own table tells of hosts that were never asked about, such as a repeater's clients."""
        routers, neighbours = self._host.routers | self._routers, self._host.neighbours | self.neighbours.known(now_s)
        return replace(self._host, links=self._links, routers=routers, neighbours=neighbours)
