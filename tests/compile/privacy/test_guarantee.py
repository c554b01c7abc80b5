from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickthorn_compile.learners.fitting import fit
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.privacy import curator, fitting
from quickthorn_compile.privacy.learners import PRIVATE_FORMS
from tests.support.privacy_audit import audit, table, weakened

every_learner = pytest.mark.parametrize("learner", PRIVATE_FORMS)


@every_learner
def test_the_audit_passes(learner):
    assert audit(learner, epsilon=1, runs=200) <= 1


@every_learner
def test_the_audit_fails_without_the_noise(learner):
    with weakened(0):
        assert audit(learner, epsilon=1, runs=80) > 1


def test_the_audit_of_a_device_passes_and_fails_without_the_cap():
    assert audit("random-forest", epsilon=1, runs=120, unit="device") <= 1
    with patch.object(fitting, "capped", lambda data, most: data):
        assert audit("random-forest", epsilon=1, runs=160, unit="device") > 1


def transcript(data, learner, options, epsilon, earlier=None):
    """Every query of a fit, and the model. With `earlier`, each query gets the answer that it got then."""
    queries = []

    def recording(kind, mechanism, scale):
        def answer(values):
            given = earlier[len(queries)][-1] if earlier else real(values)
            queries.append((kind, scale, values.copy(), charged[0], given))
            return given

        def charge(sensitivity):
            charged.append(real.map(sensitivity))
            return charged[0]

        real, charged = mechanism(scale), []
        answer.map = charge
        return answer

    mechanisms = {kind: partial(recording, kind, getattr(curator, kind)) for kind in ("laplace", "noisy_min")}
    seeded = partial(np.random.default_rng, 0)  # Which features a tree is offered is no secret.
    with patch.multiple(curator, **mechanisms), patch.object(np.random, "default_rng", seeded):
        return queries, fit(data, learner, options, epsilon)


def privacy_losses(queries, others):
    """For each query, the most by which its answer's log-probability can differ, and what it was charged for a row."""
    for (kind, scale, values, charged, _), other in zip(queries, others, strict=True):
        assert (kind, scale) == other[:2]
        change = other[2] - values
        yield (np.abs(change).sum() if kind == "laplace" else np.ptp(np.append(change, 0))) / scale, charged


@every_learner
@settings(max_examples=12)
@given(
    added=st.lists(st.floats(width=32) | st.floats(0, 1, width=32), min_size=3, max_size=3),
    label=st.integers(0, 1),
    epsilon=st.sampled_from([0.05, 1, 8]),
    undersample=st.booleans(),
    copies=st.sampled_from([1, 1, 9]),
)
def test_a_unit_moves_the_queries_within_the_budget_and_nothing_else(
    learner, added, label, epsilon, undersample, copies
):
    random = np.random.default_rng(0)
    rows = random.random((200, 3))
    labels = rows[:, 0] + rows[:, 1] + random.normal(0, 0.2, 200) > 1.2
    more = table([*rows, *[added] * copies], [*labels, *[label] * copies], [*range(200), *[200] * copies])
    options = Settings(
        bounds=("*=0:1",),
        undersample=undersample,
        params=("random-forest.n_estimators=2", "random-forest.max_depth=3"),
        **({"unit": "device", "group": "device", "device_rows": 3} if copies > 1 else {}),
    )
    queries, model = transcript(more.take(np.arange(200)), learner, options, epsilon)
    others, other_model = transcript(more, learner, options, epsilon, queries)
    losses, charged = np.transpose(list(privacy_losses(queries, others)))
    assert (losses <= charged * min(copies, 3) * (1 + 1e-9)).all()  # In the sum, slack could hide one query's fault.
    assert 0 < losses.sum() <= epsilon
    assert np.array_equal(model.predict(more.rows), other_model.predict(more.rows))
    assert model.training == other_model.training
    assert sum(model.training["budget"].values()) == pytest.approx(epsilon, rel=1e-5)


def test_the_curator_refuses_to_overspend():
    keeper = curator.Curator(1)
    keeper.sums(np.array([5]), 1, 0.6, "first")
    with pytest.raises(RuntimeError, match="overspend"):
        keeper.least(np.array([5, 6]), 1, 0.41, "second")


def test_a_selection_is_as_blind_as_its_price_says():
    """Of two costs one apart, permute-and-flip takes the worse with chance exp(-epsilon) / 2."""
    chosen = curator.Curator(1).least_of_each([np.array([0, 7])] * 4000, 7, 1, "test")
    assert np.mean(chosen) == pytest.approx(np.exp(-1) / 2, abs=0.035)


def test_the_seed_does_not_fix_the_noise():
    data, options = table([0.2, 0.8], [0, 1]), Settings(bounds=("*=0:1",), seed=7)
    sizes = set()
    for _ in range(4):
        np.random.seed(7)
        sizes.add(tuple(fit(data, "logistic", options, 0.1).estimator.class_sizes_))
    assert len(sizes) > 1
