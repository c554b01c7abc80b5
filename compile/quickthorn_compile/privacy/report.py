"""The part of a comparison that shows what privacy costs: F1 against epsilon."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter

from quickthorn_compile.report import Block, Chart, Heading, Table, Text, new_figure
from quickthorn_compile.study.results import Result, Trial
from quickthorn_compile.study.summary import NOTHING

_MOST_COLUMNS = 5
_PUBLIC_ONLY = (
    "This comparison is for public data, and is not itself private. Every fit spends its \u03b5 on the same rows, "
    "and the scores, counts and non-private models here are exact. To share a model of private rows, choose \u03b5 "
    "beforehand and run quickthorn train once."
)


def privacy_section(trial: Trial) -> Iterator[Block]:
    experiment = trial.experiment
    if not experiment.epsilon:
        return
    yield Heading("F1 against \u03b5", 3)
    yield Text(_PUBLIC_ONLY, warning=True)
    yield Text(_method(trial))
    yield from _figures(trial, "f1", "F1")
    if share := experiment.real_share:
        yield Heading(f"F1 where {share:.2%} of rows are attacks", 3)
        yield Text("Worked out from each fit's recall and false-positive rate. False alarms weigh more at a low share.")
        yield from _figures(trial, "f1_at_real_share", f"F1 at {share:.2%} attacks")


def _method(trial: Trial) -> str:
    plain, private = trial.results[:2]
    sentences = [
        f"\u03b5 protects one {trial.experiment.unit}.",
        "These are means of single fits. The table above pools the fits' rows, which is kinder to a fit that fails.",
    ]
    if private.feature_count < plain.feature_count:
        sentences.append(
            f"Private learners see only the {private.feature_count} of {plain.feature_count} features "
            "that have a public range; --bounds gives more."
        )
    if trial.experiment.undersample:
        sentences.append("In place of undersampling, private learners weight the classes by their noisy sizes.")
    return " ".join(sentences)


def _figures(trial: Trial, key: str, title: str) -> Iterator[Block]:
    def scores(result: Result) -> list[float]:
        return [value for fold in result.folds if (value := fold[key]) is not None] or [math.nan]

    by_learner = {name: [r for r in trial.results if r.learner == name] for name in trial.experiment.learners}
    yield _chart(by_learner, scores, title)
    budgets = trial.experiment.epsilon
    shown = np.unique(np.linspace(1, len(budgets), _MOST_COLUMNS).round().astype(int)).tolist()
    rows = [[name, *(_cell(scores(results[at])) for at in [*shown, 0])] for name, results in by_learner.items()]
    header = ["Learner", *(f"\u03b5 {budgets[at - 1]:.3g}" for at in shown), "Not private"]
    yield Table(header, rows, f"{title}: the mean of the fits, and their standard deviation.")


def _cell(scores: list[float]) -> str:
    mean = np.mean(scores)
    return NOTHING if np.isnan(mean) else f"{mean:.3f}\u2009\u00b1" + f"{np.std(scores):.3f}".removeprefix("0")


def _chart(by_learner: dict[str, list[Result]], scores: Callable[[Result], list[float]], title: str) -> Chart:
    across = min(len(by_learner), 2)
    down = math.ceil(len(by_learner) / across)
    figure = new_figure(5 * across, 0.4 + 2.7 * down)
    grid = figure.subplots(down, across, squeeze=False, sharey=True).ravel()
    for axes, (name, (plain, *private)) in zip(grid, by_learner.items(), strict=False):
        _draw(axes, [result.epsilon for result in private], list(map(scores, private)), scores(plain))
        axes.set(title=name, xlabel="\u03b5 (less is more private)")
    for axes in grid[::across]:
        axes.set_ylabel(title)
    for axes in grid[len(by_learner) :]:
        axes.set_visible(False)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    fits = len(next(iter(by_learner.values()))[0].folds)
    return Chart(figure, f"Each point is the mean of {fits} fits, each with its own noise.")


def _draw(axes: Any, budgets: list[float | None], private: list[list[float]], plain: list[float]) -> None:
    low, high = np.transpose([np.quantile(each, [0.1, 0.9]) for each in private])
    spread = {"color": "C0", "alpha": 0.2, "label": "8 fits in 10"}
    axes.plot(budgets, list(map(np.mean, private)), "o-", color="C0", markersize=3, label="Private, mean")
    if len(budgets) > 1:
        axes.fill_between(budgets, low, high, linewidth=0, **spread)
    else:
        axes.vlines(budgets, low, high, linewidth=8, **spread)
    axes.axhline(np.mean(plain), color="C1", linestyle="--", label="Not private")
    axes.set(xscale="log", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    if len(budgets) <= _MOST_COLUMNS:
        axes.set_xticks(budgets)
    axes.grid(alpha=0.3)
