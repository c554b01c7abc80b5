"""The chart of attacks found against false alarms."""

from collections.abc import Mapping

from quickthorn_compile.evaluation.summary import Figures
from quickthorn_compile.report import Chart, new_figure

_COLOURS = ("#0b62a4", "#b35900")


def curve_chart(own: Figures, lines: Mapping[str, Mapping[str, Figures]]) -> Chart:
    """Each line is one detector at several settings, each with the label of its point. `own` is ringed."""
    is_busy = own.busy_false_alarms.hours > 0

    def point(figures: Figures) -> tuple[float, float]:
        alarms = figures.busy_false_alarms if is_busy else figures.false_alarms
        return alarms.per_day or 0, 100 * figures.detection.found / figures.detection.attacks

    figure = new_figure(8, 4.2)
    axes = figure.subplots()
    for (name, settings), colour in zip(lines.items(), _COLOURS, strict=False):
        points = {point(figures): label for label, figures in settings.items()}
        axes.plot(*zip(*points, strict=True), "o-", color=colour, markersize=4, label=name, clip_on=False)
        labelled: list[tuple[float, float]] = []
        for (x, y), label in points.items():
            if not any(
                abs(y - near_y) < 5 and (x + 1) / 1.5 < near_x + 1 < (x + 1) * 1.5 for near_x, near_y in labelled
            ):
                offset = (6, -12 if y > 5 else 4)  # clear of the axis
                axes.annotate(label, (x, y), offset, textcoords="offset points", fontsize=8, color=colour)
                labelled.append((x, y))
    ring = {"markersize": 12, "markerfacecolor": "none", "color": "black", "clip_on": False}
    axes.plot(*point(own), "o", label="as the bundle is set", **ring)  # type: ignore[arg-type]
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel=f"False incidents a {'busy ' * is_busy}day", ylabel="Attacks found, %", ylim=(0, 103))
    axes.set_xlim(-0.05, max(10, axes.get_xlim()[1] * 1.5))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    return Chart(figure, "Each point counts whole incidents, at the threshold or the packet rate beside it.")
