"""The report's figures. Each takes results and gives a Chart, or None if there is nothing to draw."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import FuncFormatter, NullFormatter

from quickthorn.text import printable
from quickthorn_compile.report import Chart, new_figure
from quickthorn_compile.study.cost import BATCH_ROWS
from quickthorn_compile.study.metrics import GRID, METRICS, Curves
from quickthorn_compile.study.results import Result
from quickthorn_compile.study.summary import METRIC_NAMES, duration, fraction

_MOST_FEATURES = 15
_MOST_COUNTED_CLASSES = 20


def _colour(index: int) -> Any:
    """Ten strong colours, then their pale twins."""
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _label(name: str) -> str:
    return printable(name if len(name) <= 32 else name[:31] + "\u2026")


def _cells(axes: Any, shades: Any, texts: list[list[str]], rows: list[str], columns: list[str], slant: bool) -> None:
    """A grid of cells shaded from 0 to 1, with a text in each."""
    axes.pcolormesh(np.ma.masked_invalid(shades), cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=0.5)
    for (row, column), shade in np.ndenumerate(shades):
        if texts[row][column]:
            colour = "white" if shade > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, texts[row][column], ha="center", va="center", color=colour, size=8)
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slant else {}
    axes.set_xticks(np.arange(len(columns)) + 0.5, list(map(_label, columns)), size=9, **slanted)
    axes.set_yticks(np.arange(len(rows)) + 0.5, list(map(_label, rows)), size=9)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def metric_heat_map(results: list[Result]) -> Chart:
    values = [[getattr(result, name) for name in METRICS] for result in results]
    nines = -np.log10(np.maximum(1 - np.array(values, dtype=np.float64), 1e-4)) / 4
    figure = new_figure(7, 0.5 + 0.32 * len(results))
    texts = [list(map(fraction, row)) for row in values]
    _cells(figure.subplots(), nines, texts, [result.title for result in results], list(METRIC_NAMES), slant=False)
    return Chart(figure, "Darker is better. The shade goes by the number of nines, so that 0.99 and 0.999 differ.")


def threshold_curves(results: list[Result], curves: dict[str, Curves]) -> Chart | None:
    if not curves:
        return None
    figure = new_figure(10, 3.8)
    roc, precision = figure.subplots(1, 2)
    for index, result in enumerate(results):
        if curve := curves.get(result.title):
            roc.plot(GRID[1:], curve.recall_by_false_positive_rate[1:], color=_colour(index), label=result.title)
            precision.plot(GRID, curve.precision_by_recall, color=_colour(index))
    roc.set(title="ROC", xlabel="False-positive rate", ylabel="Recall", xscale="log")
    roc.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    precision.set(title="Precision against recall", xlabel="Recall", ylabel="Precision")
    for axes in (roc, precision):
        axes.grid(alpha=0.3)
        axes.ticklabel_format(axis="y", useOffset=False)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return Chart(figure, "Attack against benign at every threshold, as the mean over folds.")


def confusion_matrices(results: list[Result]) -> Chart:
    classes = results[0].classes
    many = len(classes) > 2
    across = min(len(results), 4 if not many else 2 if len(classes) <= 8 else 1)
    down = math.ceil(len(results) / across)
    side = min(1.6 + 0.42 * len(classes), 11)
    figure = new_figure(across * side * (1.15 if many else 1.05), down * side * (0.9 if many else 0.7))
    grid = figure.subplots(down, across, squeeze=False).ravel()
    for axes, result in zip(grid, results, strict=False):
        counts = np.array(result.confusion)
        counted = (counts > 0 if many else counts >= 0) & (len(classes) <= _MOST_COUNTED_CLASSES)
        texts = [
            [f"{n:,}" if shown else "" for n, shown in zip(*row, strict=True)]
            for row in zip(counts, counted, strict=True)
        ]
        names = classes if many else ["benign", "attack"]
        _cells(axes, counts / counts.sum(axis=1, keepdims=True).clip(1), texts, names, names, slant=many)
        axes.set_title(result.title, size=10)
    for axes in grid[len(results) :]:
        axes.set_visible(False)
    return Chart(figure, "Test rows of all folds: the true class by row, and the predicted class by column.")


def feature_importance(results: list[Result]) -> Chart | None:
    results = [result for result in results if result.importances]
    if not results:
        return None
    names = list(dict.fromkeys(name for result in results for name in result.importances))
    shares = np.array([[result.importances.get(name, 0.0) for result in results] for name in names])
    order = np.argsort(-shares.mean(axis=1), kind="stable")[:_MOST_FEATURES]
    shares = shares[order]
    figure = new_figure(3.2 + 0.7 * len(results), 1.1 + 0.26 * len(order))
    texts = [[f"{share:.0%}" if share >= 0.005 else "" for share in row] for row in shares]
    rows, columns = [names[at] for at in order], [result.title for result in results]
    _cells(figure.subplots(), np.sqrt(shares), texts, rows, columns, slant=True)
    return Chart(figure, "The weightiest features: each tree learner's own measure, or the size of a linear weight.")


def quality_against_cost(results: list[Result]) -> Chart | None:
    placed = [(index, result.compiled, result) for index, result in enumerate(results) if result.compiled]
    if not placed:
        return None
    figure = new_figure(10, 3.4)
    by_time, by_size = figure.subplots(1, 2, sharey=True)
    for index, cost, result in placed:
        style = {"yerr": result.spread["f1"], "fmt": "o", "color": _colour(index), "capsize": 3}
        by_time.errorbar(cost.ns_per_row, result.f1 or 0, label=result.title, **style)
        by_size.errorbar(cost.library_bytes / 1000, result.f1 or 0, **style)
    by_time.set(xlabel="Time per row", ylabel="F1")
    by_size.set(xlabel="Size of the library")
    by_time.ticklabel_format(axis="y", useOffset=False)
    for axes, spell in ((by_time, lambda ns: duration(ns * 1e-9)), (by_size, lambda kb: f"{kb:,g} KB")):
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.set_xlim(10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _, spell=spell: spell(value)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    caption = (
        f"Up and to the left is better. Compiled models, timed on the machine that ran this comparison in batches of "
        f"{BATCH_ROWS} rows, preprocessing included. A gateway's CPU is slower: `quickthorn bench` measures it there."
    )
    return Chart(figure, caption)
