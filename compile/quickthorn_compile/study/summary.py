"""A trial's results as rows of text, for the terminal and the report alike."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from quickthorn.text import printable
from quickthorn_compile.study.metrics import METRICS
from quickthorn_compile.study.results import Result, Trial

METRIC_NAMES = ("Accuracy", "Precision", "Recall", "F1", "AUC")
NOTHING = "\u2013"
_MOST_BUDGETS = 3


def headline_results(trial: Trial) -> list[Result]:
    """All results, except that a long sweep of epsilon shows only its ends and its middle."""
    budgets = sorted(trial.experiment.epsilon)
    if len(budgets) > _MOST_BUDGETS:
        budgets = [budgets[0], budgets[len(budgets) // 2], budgets[-1]]
    return [result for result in trial.results if result.epsilon in (None, *budgets)]


def fraction(value: float | None) -> str:
    """Four decimals, and 1.0000 only for what is perfect."""
    return NOTHING if value is None else f"{value if value == 1 else min(value, 0.9999):.4f}"


def duration(seconds: float) -> str:
    scale, unit = next(each for each in ((1, "s"), (1e-3, "ms"), (1e-6, "\u00b5s"), (0, "ns")) if seconds >= each[0])
    value = seconds / (scale or 1e-9)
    return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.1f} {unit}"


def cost_cells(result: Result) -> list[str]:
    """The compiled model's time per row and its size."""
    if result.compiled is None:
        return [NOTHING, NOTHING]
    return [duration(result.compiled.ns_per_row * 1e-9), f"{result.compiled.library_bytes / 1000:,.0f} KB"]


def print_summary(trials: list[Trial]) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 200
    for trial in trials:
        results = headline_results(trial)
        with_cost = any(result.compiled for result in results)
        names = ["Acc.", "Prec.", "Recall", "F1", "AUC", "FP", "FN", *(["Per row", "Size"] if with_cost else [])]
        table = Table(
            Column("Learner", overflow="fold"),
            *(Column(name, justify="right", no_wrap=True) for name in names),
            box=box.SIMPLE_HEAD,
            padding=0,
            show_edge=False,
        )
        for result in results:
            rates = [fraction(getattr(result, name)) for name in METRICS]
            errors = [f"{result.false_positives:,}", f"{result.false_negatives:,}"]
            table.add_row(result.title, *rates, *errors, *(cost_cells(result) if with_cost else []))
        console.print(Text(f"\n{printable(trial.title)}", "bold"), table)
