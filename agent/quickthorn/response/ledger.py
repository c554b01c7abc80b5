"""The blocks in force: how many there may be, and when each ends. It reads no clock."""

from typing import Literal, NamedTuple

from msgspec import Struct

from quickthorn.alert import Alert
from quickthorn.response.policy import Block, Spared, Surroundings, choose_block, protection
from quickthorn.response.settings import BlockingConfig

Action = Literal["blocked", "renewed", "spared", "expired", "lifted"]


class Notice(Struct, frozen=True, kw_only=True):
    """What was done about an incident, as it is published."""

    schema: int = 1
    action: Action
    incident: str
    address: str | None
    mac: str | None
    reason: str
    dry_run: bool


class _Entry(NamedTuple):
    incident: str
    ends_s: float


class Ledger:
    def __init__(self, settings: BlockingConfig) -> None:
        self.settings = settings
        self.over_cap = 0
        self._entries: dict[Block, _Entry] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def left_s(self, now_s: float) -> dict[Block, float]:
        return {block: entry.ends_s - now_s for block, entry in self._entries.items()}

    def consider(self, alert: Alert, around: Surroundings, now_s: float) -> tuple[Notice, str | None]:
        """What came of it, and the address to ask the link about if that may change the answer."""
        choice = choose_block(alert, self.settings, around)
        if isinstance(choice, Block) and choice not in self._entries and len(self) >= self.settings.max_blocks:
            self.over_cap += 1
            choice = Spared("blocking.max_blocks is reached")
        if isinstance(choice, Spared):
            return self._notice("spared", alert.incident, Block(alert.src_ip, None), choice.reason), choice.ask_again
        action: Action = "renewed" if choice in self._entries else "blocked"
        self._entries[choice] = _Entry(alert.incident, now_s + self.settings.duration)
        return self._notice(action, alert.incident, choice, f"{alert.kind}, for {self.settings.duration:,.0f} s"), None

    def expire(self, now_s: float) -> list[Notice]:
        over = [block for block, entry in self._entries.items() if entry.ends_s <= now_s]
        return [self._end("expired", block, "its time is up") for block in over]

    def lift_protected(self, around: Surroundings) -> list[Notice]:
        reasons = {block: protection(block, self.settings, around) for block in self._entries}
        return [self._end("lifted", block, reason) for block, reason in reasons.items() if reason]

    def lift_all(self, reason: str) -> list[Notice]:
        return [self._end("lifted", block, reason) for block in tuple(self._entries)]

    def _end(self, action: Action, block: Block, reason: str) -> Notice:
        return self._notice(action, self._entries.pop(block).incident, block, reason)

    def _notice(self, action: Action, incident: str, block: Block, reason: str) -> Notice:
        dry_run = self.settings.dry_run
        return Notice(action=action, incident=incident, **block._asdict(), reason=reason, dry_run=dry_run)
