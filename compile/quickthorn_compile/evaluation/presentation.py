"""A report's figures as blocks, for the terminal and for the HTML page."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from quickthorn_compile.evaluation.judging import GRACE_S
from quickthorn_compile.evaluation.summary import Detection, FalseAlarms, Figures, Report
from quickthorn_compile.report import Block, Facts, Heading, Table, Text, render_text

_MOST_LISTED = 30
_DETECTION_HEADER = ("Found", "Right kind", "Right host", "Delay", "Incidents")


def as_text(report: Report, title: str = "Evaluation") -> str:
    return render_text(title, report_blocks(report, list(report.rivals)))


def report_blocks(report: Report, rivals: Sequence[str], charts: Sequence[Block] = ()) -> Iterator[Block]:
    """`rivals` names the other detectors that get a row or a column."""
    shown = {name: report.rivals[name] for name in rivals}
    yield Facts(list(_headlines(report)))
    if shown:
        rows = [_beside(name, figures) for name, figures in ({"this model": report} | shown).items()]
        yield Table(("Detector", "Found", "Delay", "False incidents", "A day, when busy"), rows)
    yield from charts
    if report.by_kind:
        yield Heading("Attacks by kind")
        yield _by_kind(report, shown)
        yield Heading("Attacks by network")
        yield _attacks_by_network(report, shown)
    if report.false_alarms.files:
        yield Heading("Benign traffic by network")
        yield _false_by_network(report, shown)
    yield from _mistakes(report)
    if report.by_kind:
        yield _by_file(report)


def _of(part: int, whole: int) -> str:
    return f"{part} of {whole}" if whole else "-"


def _number(value: float | None, unit: str = "") -> str:
    if value is None:
        return "-"
    return (
        f"{value:,.0f}{unit}"
        if value >= 100 or (value == int(value) and not unit)
        else f"{value:.{1 + (value < 1)}f}{unit}"
    )


def _headlines(report: Report) -> Iterator[tuple[str, str, str]]:
    found = report.detection
    if found.found_interval:
        low, high = found.found_interval
        remark = f"{found.found / found.attacks:.0%}; 95% interval {low:.0%} to {high:.0%}"
        yield "Attacks found", _of(found.found, found.attacks), remark
    if found.found:
        yield "Right kind", _of(found.right_kind, found.found), f"right host: {found.right_host}"
        remark = f"median; incidents per attack: {_number(found.median_incidents)}, at most {found.most_incidents}"
        yield "First alert after", _number(found.median_delay_s, " s"), remark
    if report.false_alarms.files:
        yield "False incidents", *_false(report.false_alarms)
    if 0 < report.busy_false_alarms.files < report.false_alarms.files:
        yield "On busy networks", *_false(report.busy_false_alarms)


def _false(alarms: FalseAlarms) -> tuple[str, str]:
    value = f"{alarms.incidents} in {_duration(alarms.hours)}"
    if not alarms.per_day_interval:
        return value, ""
    low, high = map(_number, alarms.per_day_interval)
    return value, f"{_number(alarms.per_day)} a day; 95% interval {low} to {high}"


def _beside(name: str, figures: Figures) -> list[str]:
    found, false = figures.detection, figures.false_alarms
    incidents = str(false.incidents) if false.files else "-"
    delay = _number(found.median_delay_s, " s")
    return [name, _of(found.found, found.attacks), delay, incidents, _number(figures.busy_false_alarms.per_day)]


def _detection(found: Detection) -> list[str]:
    counts = [_of(found.found, found.attacks), str(found.right_kind), str(found.right_host)]
    return [*counts, _number(found.median_delay_s, " s"), _number(found.median_incidents)]


def _by_kind(report: Report, rivals: dict[str, Figures]) -> Table:
    rows = [
        [kind, *_detection(found), *(str(rival.by_kind[kind].found) for rival in rivals.values())]
        for kind, found in report.by_kind.items()
    ]
    caption = (
        f"An attack is found when an alert names its source or its target, at most {GRACE_S} s after its end. "
        "Kind, host and delay are those of the first such alert. Delay and incidents are medians."
    )
    return Table(
        ("Kind", *_DETECTION_HEADER, *rivals),
        rows,
        caption + " The other detectors' columns count finds." * bool(rivals),
    )


def _attacks_by_network(report: Report, rivals: dict[str, Figures]) -> Table:
    rows = [
        [
            name,
            *_detection(network.detection),
            *(str(rival.by_network[name].detection.found) for rival in rivals.values()),
        ]
        for name, network in report.by_network.items()
        if network.detection.attacks
    ]
    unjudged = report.unlabelled_incidents
    caption = (
        f"Incidents in these files that name no labelled attack, and are not judged: {unjudged}." if unjudged else ""
    )
    return Table(("Network", *_DETECTION_HEADER, *rivals), rows, caption)


def _false_by_network(report: Report, rivals: dict[str, Figures]) -> Table:
    rows = []
    for name, network in report.by_network.items():
        if (false := network.false_alarms).files:
            own = [str(false.files), _duration(false.hours), str(false.incidents), _number(false.per_day)]
            theirs = [str(rival.by_network[name].false_alarms.incidents) for rival in rivals.values()]
            rows.append([name if network.busy else f"{name} (not busy)", *own, *theirs])
    return Table(("Network", "Files", "Time", "False incidents", "A day", *rivals), rows)


def _duration(hours: float) -> str:
    return _number(hours, " h") if hours >= 1 else _number(hours * 60, " min")


def moment(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def _mistakes(report: Report) -> Iterator[Block]:
    verdicts = [(file.name, verdict) for file in report.files for verdict in file.verdicts]
    missed = [(name, v.kind) for name, v in verdicts if not v.found]
    misnamed = [(name, v.kind, v.named_kind or "") for name, v in verdicts if v.found and v.named_kind != v.kind]
    false = [(f.name, moment(i.time_s), i.kind, i.summary) for f in report.files if f.benign for i in f.others]
    listings: list[tuple[str, tuple[str, ...], Sequence[Sequence[str]]]] = [
        ("Missed", ("File", "Kind"), missed),
        ("Found as another kind", ("File", "Kind", "Reported as"), misnamed),
        ("False incidents", ("File", "Time", "Kind", "Summary"), false),
    ]
    for heading, header, rows in listings:
        if rows:
            yield Heading(heading)
            yield Table(header, rows[:_MOST_LISTED], text_columns=len(header))
        if len(rows) > _MOST_LISTED:
            yield Text(f"And {len(rows) - _MOST_LISTED} more: --json lists them all.")


def _by_file(report: Report) -> Table:
    rows = [
        (file.name, v.kind, v.named_kind or "missed", v.summary, _number(v.delay_s, " s"), str(v.incidents))
        for file in report.files
        for v in file.verdicts
    ]
    header = ("File", "Kind", "Reported as", "First alert", "Delay", "Incidents")
    return Table(header, rows, f"Every attack ({len(rows)})", text_columns=4, folded=True)
