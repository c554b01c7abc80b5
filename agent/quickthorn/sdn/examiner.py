"""Stage 2's last word: from the edge agent's incidents to one verdict for each diversion. It reads no clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from quickthorn.alert import Alert
from quickthorn.batch import Batch
from quickthorn.meter.packet_batch import PacketBatch
from quickthorn.sdn.messages import MAX_ALERTS, REPEAT_S, Diversion

MAX_CASES = 256
LEAST_S = 2.0
"""However many packets have come, a diversion is not called benign sooner."""
NEWS_S = 3 * REPEAT_S
"""The packets may outrun the message that announces them. An alert this much earlier still counts as theirs."""


@dataclass
class _Case:
    began_s: float
    packets: int = 0


class Outcome(NamedTuple):
    diversion: Diversion
    alerts: tuple[Alert, ...]
    packets: int


class Examiner:
    def __init__(self) -> None:
        self._cases: dict[Diversion, _Case] = {}
        self._incidents: dict[str, tuple[Alert, float]] = {}

    def __len__(self) -> int:
        return len(self._cases)

    def begin(self, diversion: Diversion, now_s: float) -> None:
        """A diversion that is announced again goes on as it was."""
        self._cases.setdefault(diversion, _Case(now_s))
        if len(self._cases) > MAX_CASES:
            del self._cases[next(iter(self._cases))]

    def count(self, batch: Batch) -> None:
        """An observer for the engine."""
        if isinstance(batch, PacketBatch):
            for diversion, case in self._cases.items():
                if case.packets < diversion.packets:
                    case.packets += int(diversion.suspect.matches(batch.ends).sum())

    def hear(self, alerts: Iterable[Alert], now_s: float) -> None:
        for alert in alerts:
            self._incidents[alert.incident] = alert, now_s
            if alert.status == "closed":
                del self._incidents[alert.incident]

    def decide(self, now_s: float) -> list[Outcome]:
        """A new alert ends a case at once. An incident that was open before waits, so that the packets keep it open."""
        verdicts = []
        for diversion, case in list(self._cases.items()):
            found = [each for each in self._incidents.values() if diversion.suspect.is_in(each[0])]
            found.sort(key=lambda each: -each[1])
            enough_s = min(LEAST_S, diversion.duration_s) if case.packets >= diversion.packets else diversion.duration_s
            if now_s - case.began_s >= enough_s or (found and found[0][1] >= case.began_s - NEWS_S):
                del self._cases[diversion]
                verdicts.append(Outcome(diversion, tuple(alert for alert, _ in found[:MAX_ALERTS]), case.packets))
        return verdicts
