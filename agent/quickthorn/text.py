"""Text for people: safe to show, and plain to read."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one line and cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 host" and "1,200 hosts"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(names: Sequence[str], most: int) -> str:
    """The first few, as in "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def size_text(size_bytes: float) -> str:
    if size_bytes < 1e3:
        return counted(round(size_bytes), "byte")
    return f"{size_bytes / 1e6:,.1f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:,.0f} kB"
