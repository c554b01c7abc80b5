"""`quickthorn evaluate` with a request model: logs are judged by their incidents, and tables by their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from quickthorn.engine import Engine
from quickthorn.model import Model
from quickthorn.site import Network, Site
from quickthorn.text import counted
from quickthorn.weblog.batch import RequestBatch
from quickthorn.weblog.proxies import address_of
from quickthorn_compile.evaluation.captures import configured_site
from quickthorn_compile.evaluation.command import Job, Result
from quickthorn_compile.evaluation.judging import Activity, Notice, Outcome, judge, notices
from quickthorn_compile.evaluation.presentation import report_blocks
from quickthorn_compile.evaluation.summary import summarise
from quickthorn_compile.labels import Attack, LabelledFile, is_labels_file, labelled_files, names_one_of
from quickthorn_compile.report import Block, Text
from quickthorn_compile.study.evaluation import evaluate_tables
from quickthorn_compile.weblog.logs import holds_logs, log_batches, trusted_proxies


def evaluate_requests(job: Job) -> Result:
    models = [model for model in job.models if model.spec.input == "request"]
    if not any(holds_logs(path) or ".log" in path.suffixes for path in job.paths):
        return evaluate_tables(replace(job, models=models))
    site, proxies, files = configured_site(job.config), trusted_proxies(job.config), labelled_files(job.paths)
    report = summarise([_evaluate(file, models, site, proxies) for file in files])
    title = f"{', '.join(model.label for model in models)} on {counted(len(files), 'log')}"
    return Result(title, report, [*_cautions(job), *report_blocks(report, [])])


def _cautions(job: Job) -> Iterator[Block]:
    if not all(map(is_labels_file, job.paths)):
        yield Text("A log without a labels file is taken as benign, so each incident in it counts as false.", True)


def _evaluate(file: LabelledFile, models: Sequence[Model], site: Site, proxies: Sequence[Network]) -> Outcome:
    engine, activity = Engine(models, site, supplies=[RequestBatch.input]), Activity()
    said: list[Notice] = []
    first_seen_s: dict[str, float] = {}
    for batch in log_batches(file.path, proxies):
        for client, time_s in zip(batch.columns.clients, batch.times_s.tolist(), strict=True) if file.attacks else ():
            first_seen_s.setdefault(client, time_s)
        activity.add(batch.times_s)
        said += notices(engine.score(batch))
    attacks = tuple(_as_logged(attack, first_seen_s) for attack in file.attacks)
    return judge(replace(file, attacks=attacks), said + notices(engine.finish()), activity)


def _as_logged(attack: Attack, first_seen_s: dict[str, float]) -> Attack:
    """A log does not say which server was asked, and no attack starts before its sources' first request."""
    times_s = [time_s for client, time_s in first_seen_s.items() if names_one_of(address_of(client), attack.sources)]
    return replace(attack, targets=(), start_s=max(attack.start_s, min(times_s, default=attack.start_s)))
