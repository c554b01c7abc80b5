"""Reports, as self-contained HTML or as plain text. A report is a list of blocks, and all text in them stays text."""

from quickthorn_compile.report.page import Block, Chart, Facts, Heading, Table, Text, new_figure, render_page
from quickthorn_compile.report.terminal import render_text

__all__ = ["Block", "Chart", "Facts", "Heading", "Table", "Text", "new_figure", "render_page", "render_text"]
