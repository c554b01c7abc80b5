"""The blocks of a report, and their HTML."""

import io
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Facts:
    """Headline figures side by side, each as (label, value, remark)."""

    facts: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are set left and the rest, as numbers, right. `strong` holds (row, column) pairs."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    strong: Collection[tuple[int, int]] = ()
    folded: bool = False
    """Whether it shows only its caption until that is clicked."""


@dataclass(frozen=True)
class Chart:
    figure: "Figure"
    caption: str = ""

    def svg(self) -> str:
        import matplotlib
        from matplotlib.text import Text as Label

        for label in self.figure.findobj(Label):
            # A name with dollar signs is no formula. Matplotlib's own formulas, on log axes, stay formulas.
            label.set_parse_math(not label.get_text() or "\\mathdefault" in label.get_text())
        drawn = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": self.caption}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
            self.figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return "<svg" + drawn.getvalue().partition("<svg")[2]


Block = Heading | Text | Facts | Table | Chart


def new_figure(width_in: float = 8, height_in: float = 4) -> "Figure":
    """A figure that needs no display and no global state. Add axes with `.subplots()`."""
    from matplotlib.figure import Figure

    return Figure((width_in, height_in), layout="constrained")


def render_page(title: str, blocks: Iterable[Block]) -> str:
    """One HTML document that loads nothing and runs no script. Write it as UTF-8."""
    import jinja2

    source = files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    return template.render(title=title, blocks=[(type(block).__name__, block) for block in blocks])
