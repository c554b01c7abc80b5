"""Keeps text from the network or from files inert when it is shown."""


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one line and cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
