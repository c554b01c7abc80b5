"""`quickthorn evaluate`: one table says which code judges which kind of data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import msgspec

from quickthorn.model import Model, load_models
from quickthorn_compile.data_kinds import check_output, kind_of
from quickthorn_compile.report import Block, render_page, render_text

EVALUATORS: dict[tuple[str, str | None], str] = {
    ("captures", None): "quickthorn_compile.evaluation.captures:evaluate_captures",
    ("captures", "packet"): "quickthorn_compile.two_stage.evaluation:evaluate_two_stages",
    ("tables", "request"): "quickthorn_compile.weblog.evaluation:evaluate_requests",
    ("tables", None): "quickthorn_compile.study.evaluation:evaluate_tables",
}
"""By kind of data and a model's input, the function from Job to Result. None stands for every input not listed."""


@dataclass(frozen=True)
class Job:
    paths: Sequence[Path]
    models: Sequence[Model]
    config: Path | None = None
    label: str | None = None
    """A table's label column."""
    benign: Sequence[str] = ()
    """Its benign classes."""
    charts: bool = False
    """Whether a page will be written, so that charts are worth their time."""


@dataclass(frozen=True)
class Result:
    title: str
    figures: object
    """What --json prints: a dict, a dataclass or a Struct."""
    blocks: Sequence[Block]


def evaluate(
    paths: Sequence[Path],
    bundles: Sequence[str],
    *,
    as_json: bool = False,
    page: Path | None = None,
    config: Path | None = None,
    label: str | None = None,
    benign: Sequence[str] = (),
) -> str:
    """Write the HTML `page` if one is named, and return what to print."""
    if page:
        check_output(page, [*paths, *map(Path, bundles)])
    kind = kind_of(paths)
    models = [model for bundle in dict.fromkeys(bundles or ["default"]) for model in load_models(bundle)]
    keys = [*((kind, model.spec.input) for model in models), (kind, None)]
    evaluator = resolve_name(next(EVALUATORS[key] for key in keys if key in EVALUATORS))
    result: Result = evaluator(Job(paths, models, config, label, benign, charts=page is not None))
    if page:
        page.write_text(render_page(result.title, result.blocks), "utf-8", "backslashreplace")
    if as_json:
        figures = {"schema": 1, "models": [model.label for model in models]} | msgspec.to_builtins(result.figures)
        return msgspec.json.format(msgspec.json.encode(figures)).decode()
    return render_text(result.title, result.blocks)
