"""How the default model holds up when captures are damaged, mixed or heavier than any it was trained on.

    python benchmarks/robustness.py LABELS FOLDS [--only SECTION...] [--skip NETWORK...]

FOLDS is a folder of bundles and a folds.json, which names for each network the bundle that was trained without it.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from peers import print_table

from quickthorn.meter.records import PACKET, Packets
from quickthorn.model import Model, load_models
from quickthorn.sources.capture import read_packets
from quickthorn.synthetic import flood
from quickthorn.synthetic.flows import joined
from quickthorn_compile.calibration.hosts import calibrate_hosts, sample_traffic
from quickthorn_compile.codegen import build_bundle, read_sources
from quickthorn_compile.evaluation import Outcome, evaluate_traffic, summarise
from quickthorn_compile.labels import LabelledTraffic, attack_packets, read_labels
from quickthorn_compile.scenarios import ATTACKS, HELD_BACK, scenarios, transforms

UNTRAINED_SEED = 77
CALIBRATED_NETWORK = "uci-madea"
ROLES = {"between its own hosts": None, "from the busiest device": "attacker", "at the busiest device": "victim"}
_models = cache(load_models)


class Corpus:
    def __init__(self, labels: Path, folds: Path, skipped: Iterable[str]) -> None:
        self.bundles = {name: folds / file for name, file in json.loads((folds / "folds.json").read_text()).items()}
        files = [file for file in read_labels(labels) if file.network in self.bundles.keys() - set(skipped)]
        traffic = [LabelledTraffic(file.name, file.network, read_packets(file.path), file.attacks) for file in files]
        self.attacks = [capture for capture in traffic if capture.attacks]
        self.benign = [capture for capture in traffic if not capture.attacks and len(capture.packets)]

    def models(self, network: str) -> list[Model]:
        return _models(self.bundles[network])

    def by_fold(self, captures: list[LabelledTraffic]) -> dict[Path, list[LabelledTraffic]]:
        return {path: [c for c in captures if self.bundles[c.network] == path] for path in self.bundles.values()}

    def judge(self, traffic: Iterable[LabelledTraffic]) -> list[Outcome]:
        return evaluate_traffic(traffic, self.models, limits=())


def _listed(names: Iterable[str]) -> str:
    short = [name.removesuffix(".pcap.gz").split("/", 1)[-1] for name in names]
    return ", ".join(short[:4]) + (f" and {len(short) - 4} more" if len(short) > 4 else "")


def _found(label: str, outcomes: list[Outcome]) -> list[object]:
    missed = [outcome.name for outcome in outcomes if not all(verdict.found for verdict in outcome.verdicts)]
    return [label, f"{len(outcomes) - len(missed)} of {len(outcomes)}", _listed(missed)]


def damaged(corpus: Corpus) -> None:
    """An incident is added where a capture has more after the change than before it."""
    changes: dict[str, Callable[[Packets], Packets]] = {
        "outbound only": partial(transforms.one_direction, outbound=True),
        "inbound only": partial(transforms.one_direction, outbound=False),
        "30% dropped": partial(transforms.with_loss, rng=np.random.default_rng(0)),
        "started midway": transforms.from_midway,
        "behind NAT": transforms.behind_nat,
    }
    before = {outcome.name: len(outcome.others) for outcome in corpus.judge(corpus.benign)}
    rows: list[list[object]] = [["unchanged", sum(before.values()), "", _listed(filter(before.get, before))]]
    for label, change in changes.items():
        after = corpus.judge(capture._replace(packets=change(capture.packets)) for capture in corpus.benign)
        rows.append(_added(label, after, before))
    folds = {path: group for path, group in corpus.by_fold(corpus.benign).items() if group}
    crowds = (
        LabelledTraffic(path.name, group[0].network, transforms.one_network(capture.packets for capture in group))
        for path, group in folds.items()
    )
    apart = {path.name: sum(before[capture.name] for capture in group) for path, group in folds.items()}
    rows.append(_added("each fold merged into one network", corpus.judge(crowds), apart))
    print_table(f"{len(before)} real benign captures", ["Change", "False incidents", "Added", "Where"], rows)


def _added(label: str, after: list[Outcome], before: dict[str, int]) -> list[object]:
    added = {outcome.name: max(0, len(outcome.others) - before[outcome.name]) for outcome in after}
    return [
        label,
        sum(len(outcome.others) for outcome in after),
        sum(added.values()),
        _listed(filter(added.get, added)),
    ]


def heavy(corpus: Corpus) -> None:
    rows = []
    for name, family in HELD_BACK.items():
        report = summarise(corpus.judge(scenarios({name: family})))
        kinds = {incident.kind for file in report.files for incident in file.others}
        rows.append([name, f"{sum(f.packets for f in report.files):,}", report.false_alarms.incidents, _listed(kinds)])
    print_table("Synthetic benign shapes that no model trains on", ["Shape", "Packets", "False incidents", "As"], rows)


def _overlays(
    attacks: list[LabelledTraffic], backgrounds: list[LabelledTraffic], role: str | None
) -> Iterator[LabelledTraffic]:
    rng = np.random.default_rng(0)
    for attack in attacks:
        others = [capture for capture in backgrounds if capture.network != attack.network]
        if not others:
            raise SystemExit(f"the fold of {attack.network} has no other network's benign traffic: use fewer folds")
        weights = np.array([len(capture.packets) for capture in others])
        background = others[rng.choice(len(others), p=weights / weights.sum())]
        yield transforms.overlay(attack, background.packets, rng, role=role)


def overlaid(corpus: Corpus) -> None:
    """The backgrounds come from the attack's own fold, so that the model has seen neither."""
    rows = [_found("alone", corpus.judge(corpus.attacks))]
    for label, role in ROLES.items():
        folds = zip(corpus.by_fold(corpus.attacks).values(), corpus.by_fold(corpus.benign).values(), strict=True)
        rows.append(_found(label, corpus.judge(each for fold in folds for each in _overlays(*fold, role))))
    print_table("Real attacks laid over another network's benign traffic", ["Attack", "Found", "Missed"], rows)


def flooded(corpus: Corpus) -> None:
    """Only scans that end before the flood does."""
    background = LabelledTraffic("flood", "", joined(flood(1_000_000, packets_per_s=25_000), PACKET))
    scans = [c for c in corpus.attacks if c.attacks[0].kind == "scan" and c.attacks[0].end_s - c.attacks[0].start_s < 8]
    rows = [_found("alone", corpus.judge(scans))]
    rows.append(_found("during the flood", corpus.judge(_overlays(scans, [background], None))))
    print_table("Real scans during a flood from a million sources", ["Scan", "Found", "Missed"], rows)


def _is_fast(capture: LabelledTraffic) -> bool:
    (attack,) = capture.attacks
    times_s = capture.packets["time_ns"][attack_packets(capture.packets, attack)] / 1e9
    return attack.kind in ("flood", "scan") and np.count_nonzero(times_s < attack.start_s + 1) >= 100


def speed(corpus: Corpus) -> None:
    rows = []
    for label, attacks in (("real", corpus.attacks), ("synthetic", scenarios(ATTACKS, UNTRAINED_SEED))):
        judged = [(_is_fast(capture), corpus.judge([capture])[0]) for capture in attacks]
        fast = [outcome for is_fast, outcome in judged if is_fast]
        late = [o.name for o in fast if not o.verdicts[0].found or o.verdicts[0].delay_s > 2]
        incidents = [outcome.verdicts[0].incidents for _, outcome in judged if outcome.verdicts[0].found]
        found, prompt = f"{len(incidents)} of {len(judged)}", f"{len(fast) - len(late)} of {len(fast)}"
        rows.append([label, found, f"{median(incidents):g}", max(incidents), prompt, _listed(late)])
    header = ["Attacks", "Found", "Median incidents", "Most", "Fast ones open in 2 s", "Late"]
    print_table("Time to open; fast is a flood or scan with 100 packets in its first second", header, rows)


def calibrated(corpus: Corpus) -> None:
    site = sorted((c for c in corpus.benign if c.network == CALIBRATED_NETWORK), key=lambda c: c.packets["time_ns"][0])
    first, second = site[: len(site) // 2], site[len(site) // 2 :]
    base = corpus.bundles[CALIBRATED_NETWORK]
    with tempfile.TemporaryDirectory() as folder:
        sample = sample_traffic(first, _models(base))
        build_bundle(calibrate_hosts(sample, read_sources(base), _models(base)), Path(folder, "site.qtm"))
        bundles = {"before": _models(base), "after": load_models(Path(folder, "site.qtm"))}
    rows = []
    for label, models in bundles.items():
        judge = partial(evaluate_traffic, models_for=lambda _, models=models: models, limits=())
        false = [summarise(judge(half)).false_alarms.incidents for half in (first, second)]
        rows.append(
            [label, *false, *(_found("", judge(_overlays(corpus.attacks, second, r)))[1] for r in ROLES.values())]
        )
    header = ["Calibration", "False, first half", "False, second half", *(f"Found {label}" for label in ROLES)]
    print_table(f"Calibrated on the first half of {CALIBRATED_NETWORK}; attacks laid over the second", header, rows)


SECTIONS = {section.__name__: section for section in (damaged, heavy, overlaid, flooded, speed, calibrated)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("folds", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--skip", nargs="+", default=(), metavar="NETWORK")
    arguments = parser.parse_args()
    corpus = Corpus(arguments.labels, arguments.folds, arguments.skip)
    for name in arguments.only:
        SECTIONS[name](corpus)


if __name__ == "__main__":
    main()
