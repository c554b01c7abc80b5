"""The ways in which a client can misbehave, and a model that fires when one of them passes its limit."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.model import BENIGN
from quickthorn.model.preprocessing import Lookup, Numeric, Preprocessing
from quickthorn.weblog.columns import Columns, digest_word
from quickthorn_compile.codegen import DenseModel, Layer, ModelSource


class Sign(NamedTuple):
    """A count that is too high while a share is high too. Many requests alone are a gallery or a crawler."""

    kind: str
    feature: str
    floor: float
    """The lowest limit, which holds at a site whose clients never do this."""
    share: tuple[str, float] | None = None
    off_the_map: bool = False
    """Whether it counts only on a route that the site's normal log does not have."""

    def counts(self, columns: Columns) -> NDArray[np.float32]:
        """The count, or 0 in the rows where the share is too low for it to matter."""
        counts = columns.numbers(self.feature)
        return counts * (columns.numbers(self.share[0]) >= self.share[1]) if self.share else counts


SIGNS = (
    Sign("scan", "probes_10s", 7, ("probe_share_10s", 0.25), off_the_map=True),
    Sign("scan", "probes_60s", 16, ("probe_share_60s", 0.4), off_the_map=True),
    Sign("scan", "probes_600s", 30, ("probe_share_600s", 0.6), off_the_map=True),
    Sign("scan", "injections_60s", 8, ("injection_share_60s", 0.05)),
    Sign("scan", "rejected_posts_10s", 12, off_the_map=True),
    Sign("scan", "rejected_posts_60s", 70),
    Sign("brute_force", "logins_10s", 15),
    Sign("brute_force", "logins_60s", 30),
    Sign("flood", "repeats_10s", 500),
    Sign("flood", "requests_10s", 3000),
)
CLASSES = (BENIGN, *dict.fromkeys(sign.kind for sign in SIGNS))
_STEEPNESS = 50
"""A sign starts to show at 1/50 short of its limits."""
_LOG_ODDS = 5


def site_model(limits: Sequence[float], routes: Collection[float], training: Mapping[str, object]) -> ModelSource:
    """Three layers: by how much each condition falls short, which signs have none that does, and their kinds."""
    conditions = [_conditions(sign, limit) for sign, limit in zip(SIGNS, limits, strict=True)]
    features = list(dict.fromkeys(name for each in conditions for name in each))
    flat = [(sign, name, least) for sign, each in enumerate(conditions) for name, least in each.items()]
    shortfalls, signs = np.zeros((len(flat), len(features))), np.zeros((len(SIGNS), len(flat)))
    for unit, (sign, name, least) in enumerate(flat):
        shortfalls[unit, features.index(name)] = -1 / least
        signs[sign, unit] = -_STEEPNESS
    kinds = [[2 * _LOG_ODDS * (sign.kind == kind) for sign in SIGNS] for kind in CLASSES]
    bias = [0 if kind == BENIGN else -_LOG_ODDS for kind in CLASSES]
    model = DenseModel((Layer(shortfalls, 1, "relu"), Layer(signs, 1, "relu"), Layer(kinds, bias, "softmax")))
    is_new = Lookup(tuple(map(digest_word, sorted(routes))), (0.0,) * len(routes), unseen=1.0)
    return ModelSource(
        model,
        name="site-requests",
        input="request",
        features=features,
        classes=CLASSES,
        threshold=0.9,
        preprocessing=Preprocessing(tuple(is_new if name == "route" else Numeric(fill=0.0) for name in features)),
        training=training,
    )


def _conditions(sign: Sign, limit: float) -> dict[str, float]:
    """Each feature, and the least that it must be."""
    return {sign.feature: limit} | dict([sign.share] if sign.share else []) | ({"route": 1} if sign.off_the_map else {})
