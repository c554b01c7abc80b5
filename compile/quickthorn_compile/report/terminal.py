"""The same blocks as plain text."""

import textwrap
from collections.abc import Iterable

from quickthorn.text import printable
from quickthorn_compile.report.page import Block, Facts, Heading, Table, Text

WIDTH = 110


def render_text(title: str, blocks: Iterable[Block]) -> str:
    """Charts and folded tables are left out."""
    return "\n\n".join(filter(None, [printable(title), *map(_lines, blocks)]))


def _lines(block: Block) -> str:
    if isinstance(block, Heading):
        return printable(block.text)
    if isinstance(block, Text):
        return _wrapped("Note: " * block.warning + block.text)
    if isinstance(block, Facts):
        return _aligned([list(fact) for fact in block.facts], text_columns=3)
    if isinstance(block, Table) and not block.folded:
        table = _aligned([list(row) for row in (block.header, *block.rows)], block.text_columns)
        return f"{table}\n{_wrapped(block.caption)}".rstrip()
    return ""


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH)


def _aligned(rows: list[list[str]], text_columns: int) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'<' if index < text_columns else '>'}{width}" for index, width in enumerate(widths)]
    return "\n".join("  ".join(["", *map(format, row, forms)]).rstrip() for row in rows)
