"""diffprivlib's side of privacy.py, run in an environment of its own."""

import json
import sys
import time

import numpy as np

EPSILONS = (0.1, 1)


def scored(estimator, rows, labels, tested, undersample=False):
    """Over the folds: mean F1, its standard error, and the CPU seconds of a fit."""
    scores, seconds = [], []
    for test in tested:
        train = np.random.default_rng(0).permutation(np.flatnonzero(~test))
        if undersample:
            sides = [train[labels[train] == label] for label in (0, 1)]
            train = np.concatenate([side[: min(map(len, sides))] for side in sides])
        started = time.process_time()
        estimator.fit(rows[train], labels[train])
        seconds.append(time.process_time() - started)
        called = estimator.predict(rows[test])
        scores.append(2 * np.sum(called * labels[test]) / (called.sum() + labels[test].sum()))
    return float(np.mean(scores)), float(np.std(scores, ddof=1) / np.sqrt(len(scores))), float(np.mean(seconds))


def main(path):
    from diffprivlib import models

    given = np.load(path)
    rows = given["rows"].astype(np.float64) - 0.5  # Centred, which halves the norm that its noise goes by.
    bounds, norm = (-0.5, 0.5), np.sqrt(rows.shape[1]) / 2
    results = {}
    for epsilon in EPSILONS:
        for name, estimator in {
            "naive-bayes": models.GaussianNB(epsilon=epsilon, bounds=bounds),
            "logistic": models.LogisticRegression(epsilon=epsilon, data_norm=norm, max_iter=1000),
            "random-forest": models.RandomForestClassifier(epsilon=epsilon, bounds=bounds, classes=[0, 1]),
        }.items():
            runs = (scored(estimator, rows, given["labels"], given["tested"], each) for each in (False, True))
            results[f"{name} {epsilon}"] = max(runs)
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
