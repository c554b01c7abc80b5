"""A statistical audit: how well the models of two neighbouring tables can be told apart."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from scipy.stats import beta

from quickthorn_compile.data import Dataset
from quickthorn_compile.learners.fitting import fit
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.privacy import curator

DOUBT = 1e-4
"""The chance that each of a bound's two confidence limits is wrong."""
CANARY = 0.5


def table(values, labels, devices=None):
    rows = np.array(values, np.float32).reshape(len(labels), -1)
    return Dataset(
        name="audit",
        features=tuple(f"x{index}" for index in range(rows.shape[1])),
        rows=rows,
        labels=np.array(labels, np.int32),
        classes=("benign", "attack"),
        groups=None if devices is None else np.array(devices),
    )


def neighbours(canaries):
    """So small that one more device decides the model: its attacks lie where no other row does."""
    more = table([0.2, 0.8, *[CANARY] * canaries], [0, 1, *[1] * canaries], [0, 1, *[2] * canaries])
    return more.take(np.arange(2)), more


@contextmanager
def weakened(factor):
    """The mechanisms with their noise multiplied by `factor`, and their account of the cost left as it was."""

    def faulty(mechanism):
        def build(scale):
            def answer(values):
                return weak(values)

            weak = mechanism(scale * factor)
            answer.map = mechanism(scale).map
            return answer

        return build

    with patch.multiple(curator, laplace=faulty(curator.laplace), noisy_min=faulty(curator.noisy_min)):
        yield


def _bound(hits, false_hits, runs):
    """Clopper-Pearson limits on the log of the ratio of an event's two chances."""
    least = np.where(hits > 0, beta.ppf(DOUBT, np.maximum(hits, 1), runs - hits + 1), 1e-300)
    most = np.where(false_hits < runs, beta.isf(DOUBT, false_hits + 1, np.maximum(runs - false_hits, 1)), 1)
    return np.log(least / most)


def audit(learner, epsilon, runs, unit="row"):
    """A lower bound on the real epsilon. Half the runs choose the most telling event, and the other half test it."""
    settings = Settings(bounds=("*=0:1",), unit=unit, group="device", device_rows=2 if unit == "device" else None)
    canary = np.array([[CANARY]], np.float32)
    scores = np.array(
        [
            [fit(data, learner, settings, epsilon).predict(canary)[0] for _ in range(runs)]
            for data in neighbours(500 if unit == "device" else 1)
        ]
    )
    cuts = np.unique(np.quantile(scores[:, ::2], np.linspace(0, 1, 101), method="lower"))

    def bounds(half):
        above = (half[:, :, None] > cuts).sum(axis=1)
        events = np.hstack([above, half.shape[1] - above])
        return _bound(events, events[::-1], half.shape[1]).ravel()

    return max(float(bounds(scores[:, 1::2])[bounds(scores[:, ::2]).argmax()]), 0.0)
