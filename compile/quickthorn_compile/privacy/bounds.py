"""From the features' names and the user's `--bounds` to preprocessing. No value of any row is looked at."""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from quickthorn.errors import InputError
from quickthorn.meter.cic_names import cic_name
from quickthorn.model.preprocessing import FLOAT32_MAX, Numeric, OneHot
from quickthorn.model.rows import column_key
from quickthorn_compile.data.names import listed
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.privacy.ranges import PUBLIC_RANGES, Range

LOG_FROM = 1000
"""A range from zero or so up to this or more is taken in logarithms, since most of its values will be small."""
HOW = "NAME=LOW:HIGH, or NAME=A|B|C for text"


class Bound(NamedTuple):
    pattern: str
    values: Range | OneHot

    def covers(self, feature: str) -> bool:
        pattern, key = column_key(self.pattern), column_key(feature)
        return key in (pattern, cic_name(self.pattern)) or fnmatchcase(key, pattern)


def parse_bound(text: str) -> Bound:
    pattern, _, values = map(str.strip, text.partition("="))
    if pattern and "|" in values:
        categories = tuple(dict.fromkeys(filter(None, map(str.strip, values.split("|")))))
        if categories:
            return Bound(pattern, OneHot(categories))
    try:
        low, high = map(float, values.split(":"))
    except ValueError:
        raise InputError(f"write bounds as {HOW}, not {text!r}") from None
    if not (pattern and -FLOAT32_MAX <= low < high <= FLOAT32_MAX and high - low > 1e-30):
        raise InputError(f"the bounds {text!r} need a name and two finite numbers, the lower one first")
    return Bound(pattern, Range(low, high))


def public_steps(features: Iterable[str], settings: Settings) -> dict[str, Numeric | OneHot]:
    """For each feature that has bounds, the step that takes it to 0..1. Of the user's bounds, the last counts."""
    features = list(features)
    bounds = list(map(parse_bound, settings.bounds))
    if stray := [bound.pattern for bound in bounds if not any(map(bound.covers, features))]:
        raise InputError(f"--bounds names {stray[0]!r}, which is none of the features: they are {listed(features)}")
    given = {name: bound.values for bound in bounds for name in features if bound.covers(name)}
    ranges = given | _known([name for name in features if name not in given])
    steps = {name: _step(ranges[name], settings.scale) for name in features if name in ranges}
    lacking = [name for name in features if name not in steps]
    if lacking and (settings.features or not steps):
        raise InputError(
            f"private training may not take ranges from the rows, and knows none for {listed(lacking, 5)}: "
            f"give them with --bounds {HOW}; '*=0:1e6' covers all"
        )
    return steps


def _known(features: list[str]) -> dict[str, Range | OneHot]:
    """A few familiar names among strange ones are another meter's, whose units may differ."""
    known = {name: PUBLIC_RANGES[key] for name in features if (key := column_key(name)) in PUBLIC_RANGES}
    return known if 2 * len(known) >= len(features) else {}


def _step(bounds: Range | OneHot, scale: str | None) -> Numeric | OneHot:
    if isinstance(bounds, OneHot):
        return bounds
    log = scale == "log" if scale else bounds.high >= LOG_FROM * max(bounds.low, 1)
    low, high = (math.copysign(math.log1p(abs(end)), end) if log else end for end in bounds)
    span = high - low or 1.0
    fill = min(max(0.0, bounds.low), bounds.high)
    return Numeric(low=bounds.low, high=bounds.high, fill=fill, log=log, scale=1 / span, offset=-low / span)
