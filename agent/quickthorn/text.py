"""Text for people: safe to show, and plain to read."""


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one line and cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 host" and "1,200 hosts"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
