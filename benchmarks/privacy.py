"""The private learners beside diffprivlib, and a longer audit than the tests run.

    python benchmarks/privacy.py DATA [--repeats 4] [--audit-runs 1000]

Both sides get the same folds and the same columns, scaled to 0..1 by the same public ranges. diffprivlib is run with
and without undersampling, which it gets free of charge, and its better mean counts. Ours runs with its defaults.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import ROOT, environment, print_table
from privacy_peer import EPSILONS, scored

from quickthorn.model.preprocessing import Preprocessing
from quickthorn_compile.data import load_dataset
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.privacy.bounds import public_steps
from quickthorn_compile.privacy.learners import PRIVATE_FORMS
from quickthorn_compile.study.plan import plan_study
from quickthorn_compile.study.splits import make_folds

STUDY = ROOT / "configs" / "paper-004-differential-privacy.yaml"
OTHER_ATTACKS = ("BENIGN_2500", "BENIGN_5000", "DoS_Slowloris_3859")


def tables(folder):
    (study,) = plan_study(STUDY, [], folder, {}).experiments
    thursday = list(map(Path, study.data))
    yield "Thursday, the paper's 20 features", load_dataset(thursday, study)
    yield "Thursday, all features", load_dataset(thursday)
    others = [folder / "tables" / "cicids2017_improved" / f"{name}.csv.gz" for name in OTHER_ATTACKS]
    yield "Slowloris, all features", load_dataset(others)
    yield "All days, all features", load_dataset([thursday[0].with_name("all_days_stratified_12k.csv.gz")])


def beside_peer(title, data, repeats, python):
    steps = public_steps(data.features, Settings())
    rows = Preprocessing(tuple(steps.values())).apply(data.with_features(tuple(steps)).rows).clip(0, 1)
    folds = [fold for seed in range(repeats) for fold in make_folds(data, "stratified", 5, seed)]
    tested = np.array([np.isin(np.arange(len(data)), fold.test) for fold in folds])
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, rows=rows, labels=data.labels, tested=tested)
        command = [python, Path(__file__).with_name("privacy_peer.py"), file.name]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    lines = []
    for name, form in PRIVATE_FORMS.items():
        cells = [name]
        for epsilon in EPSILONS:
            ours = scored(form.estimator(epsilon, bounds=(0, 1)), rows, data.labels, tested)
            sides = (ours, theirs.get(f"{name} {epsilon}"))
            cells += [f"{side[0]:.3f} ±{side[1]:.3f}" if side else "none" for side in sides]
        lines.append(cells + [f"{side[2] * 1000:.0f}" if side else "none" for side in sides])
    header = [f"{who}, {what}" for what in (*(f"ε {e}" for e in EPSILONS), "ms") for who in ("Ours", "diffprivlib")]
    print_table(f"{title}: mean F1 of {len(folds)} fits, ± its standard error", ["Learner", *header], lines)


def audits(runs):
    sys.path.insert(0, str(ROOT))
    from tests.support.privacy_audit import audit, weakened

    def bound(learner, noise):
        with weakened(noise):
            return f"{audit(learner, 1, runs):.2f}"

    lines = [[learner, *(bound(learner, noise) for noise in (1, 0.05, 0))] for learner in PRIVATE_FORMS]
    header = ["Learner", "As shipped", "A twentieth of the noise", "No noise"]
    print_table(f"Lower bound on ε where 1 is claimed, from {runs} fits to each table", header, lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds tables/")
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--audit-runs", type=int, default=1000)
    options = parser.parse_args()
    if options.repeats:
        python = environment("diffprivlib", "diffprivlib==0.6.6", "scikit-learn==1.7.2", "scipy==1.17.*")
        for title, data in tables(options.data):
            beside_peer(title, data.binary(), options.repeats, python)
    if options.audit_runs:
        audits(options.audit_runs)


if __name__ == "__main__":
    main()
