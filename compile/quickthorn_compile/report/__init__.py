"""Self-contained HTML reports. A page is a list of blocks, and all text in them stays text."""

from quickthorn_compile.report.page import Block, Chart, Facts, Heading, Table, Text, new_figure, render_page

__all__ = ["Block", "Chart", "Facts", "Heading", "Table", "Text", "new_figure", "render_page"]
