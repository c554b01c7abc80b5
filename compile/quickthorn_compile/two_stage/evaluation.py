"""Judges the two stages against scoring every packet at the edge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from quickthorn.model import BENIGN, Model, load_models
from quickthorn.site import Site
from quickthorn.sources.capture import read_packets
from quickthorn_compile.evaluation.captures import cautions, configured_site, with_progress
from quickthorn_compile.evaluation.command import Job, Result
from quickthorn_compile.evaluation.judging import Activity, judge, notices
from quickthorn_compile.labels import LabelledTraffic, attack_packets, labelled_files
from quickthorn_compile.report import Block, Facts, Table
from quickthorn_compile.two_stage.export import as_one_link
from quickthorn_compile.two_stage.replay import EXPORT_DELAY_S, edge_alone, two_stages


class Score(Struct):
    """Counts that add up over captures. Attacks are only those that outlast the export delay."""

    attacks: int = 0
    found: int = 0
    reached: int = 0
    """The attacks of which a packet reached the edge agent."""
    packets: int = 0
    packets_scored: int = 0
    benign_packets: int = 0
    benign_scored: int = 0
    benign_flagged: int = 0
    false_incidents: int = 0
    cpu_seconds: float = 0.0

    def __add__(self, other: "Score") -> "Score":
        return Score(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Comparison(Struct):
    two_stages: Score
    edge_alone: Score

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(self.two_stages + other.two_stages, self.edge_alone + other.edge_alone)


def compare(traffic: LabelledTraffic, models: Sequence[Model], site: Site, benign: NDArray[np.bool_]) -> Comparison:
    """`benign` marks the packets that are known to be normal. Each packet is there once: see `as_one_link`."""
    order = np.argsort(traffic.packets["time_ns"], kind="stable")
    packets, benign = traffic.packets.take(order), benign[order]
    packets["link"] = 0
    first, second = ([model for model in models if model.spec.input == name] for name in ("host", "packet"))
    lasting = []
    for attack in traffic.attacks:
        own = attack_packets(packets, attack) & ~benign
        if own.any() and np.ptp(packets["time_ns"][own]) / 1e9 > EXPORT_DELAY_S:
            lasting.append((attack, own))
    scores = []
    for run in (two_stages(packets, first, second, site), edge_alone(packets, second, site)):
        outcome = judge(traffic._replace(attacks=tuple(a for a, _ in lasting)), notices(run.alerts), Activity())
        scores.append(
            Score(
                attacks=len(lasting),
                found=sum(verdict.found for verdict in outcome.verdicts),
                reached=sum(bool(run.seen[own].any()) for _, own in lasting),
                packets=len(packets),
                packets_scored=int(run.seen.sum()),
                benign_packets=int(benign.sum()),
                benign_scored=int((run.seen & benign).sum()),
                benign_flagged=int((run.flagged & benign).sum()),
                false_incidents=len(judge(traffic, notices(run.alerts), Activity()).others) * bool(benign.any()),
                cpu_seconds=run.cpu_s,
            )
        )
    return Comparison(*scores)


def by_kind(compared: Iterable[tuple[LabelledTraffic, Comparison]]) -> dict[str, Comparison]:
    """Added up by the kind of each capture's first attack, and under "all"."""
    kinds: dict[str, Comparison] = {}
    nothing = Comparison(Score(), Score())
    for traffic, comparison in compared:
        kind = traffic.attacks[0].kind if traffic.attacks else BENIGN
        kinds[kind] = kinds.get(kind, nothing) + comparison
    return dict(sorted(kinds.items())) | {"all": sum(kinds.values(), nothing)}


def comparison_blocks(kinds: dict[str, Comparison]) -> list[Block]:
    both, alone = kinds["all"].two_stages, kinds["all"].edge_alone
    facts = [
        ("Attacks diverted", f"{both.reached} of {both.attacks}", f"of those that last over {EXPORT_DELAY_S} s"),
        ("Attacks confirmed", f"{both.found} of {both.attacks}", f"the edge alone finds {alone.found}"),
        ("Benign packets diverted", _share(both.benign_scored, both.benign_packets), f"of {both.benign_packets:,}"),
        (
            "Benign packets flagged",
            _share(both.benign_flagged, both.benign_packets),
            f"the edge alone flags {_share(alone.benign_flagged, alone.benign_packets)}",
        ),
        ("False incidents", str(both.false_incidents), f"the edge alone has {alone.false_incidents}"),
    ]
    header = [
        "Traffic",
        "Attacks",
        "Diverted",
        "Confirmed",
        "Found alone",
        "Packets scored",
        "CPU, ms",
        "CPU alone, ms",
    ]
    rows = [
        [
            kind,
            *map(str, (two.attacks, two.reached, two.found, one.found)),
            _share(two.packets_scored, two.packets),
            *(f"{score.cpu_seconds * 1000:,.0f}" for score in (two, one)),
        ]
        for kind, each in kinds.items()
        for two, one in [(each.two_stages, each.edge_alone)]
    ]
    return [Facts(facts), Table(header, rows, "The edge agent behind stage 1, and alone with every packet")]


def evaluate_two_stages(job: Job) -> Result:
    """Stage 1 is the host model among those given, or else the shipped one."""
    models = list(job.models)
    if not any(model.spec.input == "host" for model in models):
        models = load_models("records") + models
    files, site = labelled_files(job.paths), configured_site(job.config)
    traffics = (
        LabelledTraffic(f.name, f.network, as_one_link(read_packets(f.path)), f.attacks) for f in with_progress(files)
    )
    kinds = by_kind(
        (each, compare(each, models, site, np.full(len(each.packets), not each.attacks))) for each in traffics
    )
    warnings = cautions(replace(job, models=models), {file.network for file in files})
    labels = " and ".join(model.label for model in models if not model.spec.explains)
    title = f"{labels} as two stages, on {len(files)} capture{'s' * (len(files) > 1)}"
    return Result(title, {"by_kind": kinds}, [*warnings, *comparison_blocks(kinds)])


def _share(part: int, whole: int) -> str:
    return f"{100 * part / whole:.3g}%" if whole else "-"
