"""What a user should know about a data set, in sentences for the terminal and the report."""

from quickthorn.text import counted
from quickthorn_compile.data.dataset import Dataset
from quickthorn_compile.data.giveaways import ALL_ATTACKS, GIVEAWAY_ACCURACY, Giveaway
from quickthorn_compile.data.names import listed

_MOST_CLASSES = 20


def describe(data: Dataset) -> list[str]:
    counts = [f"{name} {count:,}" for name, count in data.class_counts().items()]
    classes = ", ".join(counts[:_MOST_CLASSES]) + (", ..." if len(counts) > _MOST_CLASSES else "")
    size = f"{counted(len(data), 'row')} of {counted(len(data.features), 'feature')}"
    lines = [f"{data.name}: {size}; {classes}.", *data.notes]
    by_reason: dict[str, list[str]] = {}
    for name, reason in data.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        lines.append("Not features: " + "; ".join(f"{listed(names, 6)} ({why})" for why, names in by_reason.items()))
    return lines


def giveaway_warnings(giveaways: list[Giveaway]) -> list[str]:
    """One line for columns that give every attack away, and one for those that give away single kinds."""
    lines = []
    if whole := [each.feature for each in giveaways if each.attack == ALL_ATTACKS]:
        lines.append(
            f"{listed(whole, 6)}: enough alone to tell attack from benign in {GIVEAWAY_ACCURACY:.0%} of rows. "
            "If that is an accident of how the table was made, leave it out with --ignore."
        )
    first: dict[str, str] = {}
    for each in giveaways:
        if each.feature not in whole:
            first.setdefault(each.attack, each.feature)
    if first:
        examples = ", ".join(f"{feature!r} for {attack}" for attack, feature in list(first.items())[:6])
        lines.append(f"One column alone tells some attacks from benign: {examples}" + (", ..." * (len(first) > 6)))
    return lines
