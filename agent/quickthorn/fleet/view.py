"""Draws a fleet: one line for each gateway, those in trouble first, and then the open incidents."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from quickthorn.fleet.roster import Gateway, OpenIncident, Vitals
from quickthorn.text import counted, printable

SILENT_S = 300
"""Telemetry this old is not shown as current."""
STYLES = {"attack": "bold red", "blind": "yellow", "offline": "yellow", "silent": "yellow", "online": "green"}
"""Each state, from the most urgent."""
SEVERITY_STYLES = {"high": "bold red", "medium": "yellow", "low": ""}
FRAME_LINES = 3
WIDE = 110


def state_of(gateway: Gateway, now_s: float) -> str:
    if not gateway.online:
        return "offline"
    if (vitals := gateway.telemetry) is None:
        return "online"
    if now_s - gateway.heard_s > SILENT_S:
        return "silent"
    return "attack" if vitals.open_incidents else "blind" if vitals.blind else "online"


class View:
    def __init__(self, gateways: Iterable[Gateway], now_s: float) -> None:
        known = [(state_of(each, now_s), each) for each in gateways if each.status or each.telemetry]
        order = list(STYLES)
        self.rows = sorted(known, key=lambda row: (order.index(row[0]), not _refusal(row[1]), row[1].name))
        attacked = [(each.name, each.telemetry) for state, each in self.rows if state == "attack" and each.telemetry]
        self._open_count = sum(vitals.open_incidents for _, vitals in attacked)
        self._incidents = sorted(
            ((name, incident) for name, vitals in attacked for incident in vitals.open),
            key=lambda pair: (pair[1].severity == "high", pair[1].severity == "medium", pair[1].started),
            reverse=True,
        )

    def whole(self, width: int) -> Group:
        below = [*self._incident_lines(len(self._incidents)), *self._refusal_lines(len(self.rows))]
        return Group(self._totals(), _gateway_table(self.rows, width), *below)

    def page_size(self, height: int) -> int:
        return max(height - FRAME_LINES - self._footer_height(height), 1)

    def page(self, first: int, width: int, height: int, note: Text) -> Group:
        """Only what fits is laid out, so a large fleet costs no more to draw than a small one."""
        shown = self.rows[first : first + self.page_size(height)]
        place = f"{first + 1}-{first + len(shown)} of {len(self.rows)}, arrows scroll, " * (len(shown) < len(self.rows))
        last = Text.assemble((f"{place}q quits  ", "dim"), note, no_wrap=True, overflow="ellipsis")
        below = [*self._incident_lines(height // 4), *self._refusal_lines(height // 12)]
        return Group(self._totals(), _gateway_table(shown, width), *below, last)

    def _footer_height(self, height: int) -> int:
        sections = (min(len(self._incidents), height // 4), min(len(self._refusals()), height // 12))
        return sum(lines + 2 for lines in sections if lines)

    def _totals(self) -> Text:
        counts = Counter(state for state, _ in self.rows)
        totals = Text(counted(len(self.rows), "gateway"), "bold", no_wrap=True)
        for state, count in counts.items():
            totals.append(f"   {count} {'with an attack' if state == 'attack' else state}", STYLES[state])
        return totals

    def _incident_lines(self, limit: int) -> list[Text | Table]:
        if not (shown := self._incidents[:limit]):
            return []
        table = Table.grid(*(Column(no_wrap=True) for _ in range(4)), Column(ratio=1), padding=(0, 2), expand=True)
        for name, incident in shown:
            severity = _cell(incident.severity[:6], SEVERITY_STYLES.get(incident.severity, ""))
            table.add_row(
                _since(incident), severity, _cell(name[:24]), _cell(incident.kind[:16]), _cell(incident.summary)
            )
        return [Text(), _heading("Open incidents", len(shown), self._open_count), table]

    def _refusals(self) -> list[tuple[str, int]]:
        return Counter(filter(None, (_refusal(gateway) for _, gateway in self.rows))).most_common()

    def _refusal_lines(self, limit: int) -> list[Text]:
        refusals = self._refusals()
        lines = [_cell(f"{count} refused: {reason}") for reason, count in refusals[:limit]]
        return [Text(), _heading("Refused updates", len(lines), len(refusals)), *lines] if lines else []


def _gateway_table(rows: Sequence[tuple[str, Gateway]], width: int) -> Table:
    cells = [_cells(state, gateway) for state, gateway in rows]
    names = ["Gateway", "Status", "Open", "Model", "Update", "CPU", "Memory", "Packets/s", "Dropped", "Temp", "Blocks"]
    table = Table(box=None, pad_edge=False, header_style="bold underline")
    columns, used = [], -2
    for index, name in enumerate(names):  # by importance, as many as fit
        needed = min(max([len(name), *(row[index].cell_len for row in cells)]), 32 if width >= WIDE else 18)
        if index > 3 and not any(row[index].plain for row in cells):
            continue
        if (used := used + needed + 2) > width:
            break
        table.add_column(name, justify="left" if index in (0, 1, 3, 4) else "right", width=needed)
        columns.append(index)
    for row in cells:
        table.add_row(*(row[index] for index in columns))
    return table


def _cells(state: str, gateway: Gateway) -> list[Text]:
    vitals = gateway.telemetry or Vitals(models=())
    model = "".join(vitals.models[:1]) + (f" +{len(vitals.models) - 1}" if len(vitals.models) > 1 else "")
    if state in ("offline", "silent"):
        vitals = Vitals(models=())
    return [
        _cell(gateway.name),
        _cell(state, STYLES[state]),
        _cell(f"{vitals.open_incidents or ''}", "bold red"),
        _cell(model or "-"),
        _cell(gateway.update.state if gateway.update else "", "yellow" if _refusal(gateway) else ""),
        _number(vitals.cpu_percent, "{:.1f}%"),
        _number(vitals.rss_bytes and vitals.rss_bytes / 1e6, "{:.0f} MB"),
        _number(vitals.packets_per_s, "{:,.0f}"),
        _number(vitals.dropped_packets or None, "{:,}"),
        _number(vitals.temperature_c, "{:.0f} C"),
        _number(vitals.blocks or None, "{:,} dry" if vitals.blocks_dry_run else "{:,}"),
    ]


def _refusal(gateway: Gateway) -> str:
    return gateway.update.detail if gateway.update and gateway.update.state == "refused" else ""


def _heading(title: str, shown: int, total: int) -> Text:
    return _cell(title + (f" ({shown} of {total})" if shown < total else ""), "bold")


def _since(incident: OpenIncident) -> Text:
    try:
        return Text(f"{datetime.fromisoformat(incident.started).astimezone():%b %d %H:%M:%S}")
    except (ValueError, OverflowError, OSError):
        return Text("?")


def _number(value: float | None, form: str) -> Text:
    return _cell("" if value is None else form.format(value))


def _cell(text: str, style: str = "") -> Text:
    """A Text is never read as markup."""
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")
