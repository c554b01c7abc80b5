"""Both stages on networks that neither has seen, with real attacks laid over real benign traffic.

    quickthorn train LABELS --learner xgboost --exported --folds 3 --keep-folds first -o records.qtm
    quickthorn train LABELS --learner xgboost --input packet --folds 3 --keep-folds second -o packet.qtm
    python benchmarks/two_stage.py LABELS first second

Each attack is laid three times: beside a benign capture, from that capture's busiest device, and at it.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from quickthorn.model import load_models
from quickthorn.site import Site
from quickthorn.sources.capture import read_packets
from quickthorn_compile.labels import LabelledFile, LabelledTraffic, read_labels
from quickthorn_compile.report import render_text
from quickthorn_compile.scenarios.transforms import overlay
from quickthorn_compile.two_stage.evaluation import by_kind, compare, comparison_blocks
from quickthorn_compile.two_stage.export import as_one_link

LEAST_BACKGROUND_PACKETS = 2000
BENIGN_LINK = 1
"""Marks the background's packets, which the labels could not tell from a spoofed attack's."""


def traffic_of(file: LabelledFile) -> LabelledTraffic:
    packets = as_one_link(read_packets(file.path))
    packets["link"] = 0 if file.attacks else BENIGN_LINK
    return LabelledTraffic(file.name, file.network, packets, file.attacks)


def overlays(traffics: Sequence[LabelledTraffic], rng: np.random.Generator) -> Iterator[LabelledTraffic]:
    backgrounds = [each for each in traffics if not each.attacks and len(each.packets) >= LEAST_BACKGROUND_PACKETS]
    for attack in (each for each in traffics if len(each.attacks) == 1):
        for role in (None, "attacker", "victim"):
            yield overlay(attack, backgrounds[rng.integers(len(backgrounds))].packets, rng, role=role)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("labels", "first", "second"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folds, others = (json.loads((each / "folds.json").read_text()) for each in (arguments.first, arguments.second))
    if folds != others:
        parser.error("the two stages were not trained on the same folds")
    files, rng = read_labels(arguments.labels), np.random.default_rng(arguments.seed)
    results = {"Attacks over benign traffic": [], "Benign captures alone": []}
    for bundle in sorted(set(folds.values())):
        models = load_models(arguments.first / bundle) + load_models(arguments.second / bundle)
        traffics = [traffic_of(file) for file in files if folds.get(file.network) == bundle]
        cases = (overlays(traffics, rng), (each for each in traffics if not each.attacks))
        for compared, listed in zip(results.values(), cases, strict=True):
            for each in listed:
                comparison = compare(each, models, Site(), each.packets["link"] == BENIGN_LINK)
                compared.append((each._replace(packets=None), comparison))
    for title, compared in results.items():
        print(render_text(title, comparison_blocks(by_kind(compared))), end="\n\n")


if __name__ == "__main__":
    main()
