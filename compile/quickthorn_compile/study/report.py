"""The comparison as one HTML page."""

from collections.abc import Iterator
from pkgutil import resolve_name

from quickthorn.text import printable
from quickthorn_compile.data.describe import giveaway_warnings
from quickthorn_compile.data.giveaways import GIVEAWAY_ACCURACY
from quickthorn_compile.learners.catalogue import LEARNERS
from quickthorn_compile.report import Block, Facts, Heading, Table, Text, render_page
from quickthorn_compile.study import charts
from quickthorn_compile.study.metrics import METRICS
from quickthorn_compile.study.plan import Study
from quickthorn_compile.study.results import Result, Trial
from quickthorn_compile.study.summary import METRIC_NAMES, NOTHING, cost_cells, duration, fraction, headline_results

SECTIONS: tuple[str, ...] = ("quickthorn_compile.privacy.report:privacy_section",)
"""Further parts of a trial's section, as "module:function". Each takes the Trial and gives blocks."""

NEAR_BEST_F1 = 0.005
_SPLITS = {
    "stratified": "stratified folds",
    "shuffled": "random splits that each test a fifth of the rows",
    "group": "folds that each hold out whole groups",
    "time": "folds that each train on the past and test on what came next",
}
_SELECTIONS = {"correlation": "correlation", "splits": "XGBoost's split count", "permutation": "permutation importance"}


def render_report(study: Study, trials: list[Trial]) -> str:
    blocks: list[Block] = [Text(study.about)] if study.about else []
    if len(trials) > 1:
        blocks.append(_overview(trials))
    for trial in trials:
        blocks += _section(trial)
    return render_page(study.title, blocks)


def _overview(trials: list[Trial]) -> Table:
    f1s = [{result.title: result.f1 for result in headline_results(trial)} for trial in trials]
    titles = list(dict.fromkeys(title for f1 in f1s for title in f1))
    rows = [
        [trial.title, *(fraction(f1.get(title)) for title in titles)] for trial, f1 in zip(trials, f1s, strict=True)
    ]
    return Table(["", *titles], rows, caption="F1 of each learner in each section below.")


def _section(trial: Trial) -> Iterator[Block]:
    results = headline_results(trial)
    yield Heading(printable(trial.title))
    yield from _verdict(results)
    yield from (Text(printable(line)) for line in [*trial.description, _method(trial)])
    if trial.experiment.duplicates == "straddle":
        yield Text("Identical rows fall on both sides of these splits, which flatters every learner.", warning=True)
    yield from _giveaways(trial)
    yield _quality_table(results)
    yield _cost_table(results)
    for section in SECTIONS:
        yield from resolve_name(section)(trial)
    for title, chart in (
        ("Metrics", charts.metric_heat_map(results)),
        ("Quality against cost", charts.quality_against_cost(results)),
        ("ROC and precision-recall curves", charts.threshold_curves(results, trial.curves)),
        ("Confusion matrices", charts.confusion_matrices(results)),
        ("Feature importance", charts.feature_importance(results)),
    ):
        if chart:
            yield from (Heading(title, 3), chart)
    features = results[0].features
    yield Table(["Feature"], [[printable(name)] for name in features], f"The {len(features)} features", folded=True)


def _verdict(results: list[Result]) -> Iterator[Facts]:
    best = max(results, key=lambda result: result.f1 or 0)
    if not best.f1:
        return
    facts = [("Best F1", best.title, f"F1 {fraction(best.f1)}")]
    near = [(r.compiled.ns_per_row, r) for r in results if r.compiled and (r.f1 or 0) >= best.f1 - NEAR_BEST_F1]
    if near:
        _, cheapest = min(near, key=lambda pair: pair[0])
        remark = "F1 {}; {} a row; {}".format(fraction(cheapest.f1), *cost_cells(cheapest))
        facts.append((f"Fastest on a gateway within {NEAR_BEST_F1} of that", cheapest.title, remark))
    yield Facts(facts)


def _method(trial: Trial) -> str:
    experiment, result = trial.experiment, trial.results[0]
    sentences = [f"Scored on {len(result.folds)} {_SPLITS[experiment.splitting]}."]
    if experiment.duplicates != "straddle":
        sentences.append("No test row has an identical row among the training rows.")
    if experiment.selection:
        how = _SELECTIONS[experiment.selection]
        sentences.append(f"In each training fold, {how} chose the features: typically {result.feature_count}.")
    if experiment.undersample:
        sentences.append("Training rows were undersampled to equal classes; test rows were not.")
    if experiment.threshold_at_share:
        sentences.append("Anomaly detectors flag as large a share of their training rows as are attacks.")
    if len(result.classes) > 2:
        sentences.append("Precision, recall and F1 are plain means over the classes; AUC is of attack against benign.")
    for name in experiment.learners:
        if (most := LEARNERS[name].max_rows) and result.rows > most:
            sentences.append(f"{name} was trained on at most {most:,} rows.")
    return " ".join(sentences)


def _giveaways(trial: Trial) -> Iterator[Block]:
    yield from (Text(printable(line), warning=True) for line in giveaway_warnings(trial.giveaways))
    by_attack: dict[str, list[str]] = {}
    for each in trial.giveaways:
        by_attack.setdefault(each.attack, []).append(f"{each.feature} ({each.accuracy:.1%})")
    if by_attack:
        rows = [[printable(attack), printable(", ".join(names))] for attack, names in by_attack.items()]
        caption = f"Every column that alone reaches a balanced accuracy of {GIVEAWAY_ACCURACY:.0%}"
        yield Table(["Benign against", "Columns"], rows, caption, text_columns=2, folded=True)


def _with_spread(text: str, spread: float | None, digits: int) -> str:
    return text if spread is None else f"{text}\u2009\u00b1" + f"{spread:,.{digits}f}".replace("0.", ".")


def _quality_table(results: list[Result]) -> Table:
    rows = []
    for result in results:
        rates = [_with_spread(fraction(getattr(result, name)), result.spread[name], 4) for name in METRICS]
        errors = [
            _with_spread(f"{getattr(result, name) / len(result.folds):,.1f}", result.spread[name], 0)
            for name in ("false_positives", "false_negatives")
        ]
        rows.append([result.title, *rates, *errors])
    strong = set()
    for column, name in enumerate(METRICS, 1):
        values = [getattr(result, name) or 0 for result in results]
        strong |= {(row, column) for row, value in enumerate(values) if value and value == max(values)}
    caption = (
        "Rates over the test rows of all folds, and false positives and negatives in a mean fold. "
        "\u00b1 is the standard deviation from fold to fold."
    )
    return Table(["Learner", *METRIC_NAMES, "FP", "FN"], rows, caption, strong=strong)


def _cost_table(results: list[Result]) -> Table:
    rows = []
    for result in results:
        tested = sum(map(sum, result.confusion)) / len(result.folds)
        model = NOTHING if LEARNERS[result.learner].compilable else "for comparison only"
        times = map(duration, (result.fit_seconds, result.predict_seconds, result.predict_seconds / tested))
        rows.append(
            [result.title, result.compiled.description if result.compiled else model, *times, *cost_cells(result)]
        )
    header = ["Learner", "Compiled model", "Training", "Prediction", "Per row", "Compiled, per row", "Compiled size"]
    return Table(header, rows, "CPU time for one fold in the learner's own library, then compiled.", text_columns=2)
