"""From raw feature values to what a model was fitted on. Trainers call this code too, so the two cannot drift."""

import math
import zlib
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Rows = NDArray[np.float32]
FLOAT32_MAX = float(np.finfo(np.float32).max)


def category_code(value: object) -> float:
    """The float32 that stands for a category in a row, the same for every model.

    A number, or text that spells one, stands for itself, and None or blank text for a missing value. Other text is
    hashed to one of 2**29 numbers below -2**32, where no real category lies.
    """
    text = "" if value is None else str(value).strip()
    try:
        return float(text or "nan")
    except ValueError:
        digest = zlib.crc32(text.encode(errors="backslashreplace"))
        return -math.ldexp(1 << 23 | digest & 0x7FFFFF, 9 + (digest >> 23 & 63))


class Numeric(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="numeric"):
    """In order: clip to `low` and `high`, fill what is not finite, take the signed log, then `x * scale + offset`."""

    low: float | None = None
    high: float | None = None
    fill: float | None = None
    """With None, NaN stays NaN and infinity becomes NaN."""
    log: bool = False
    """sign(x) * log(1 + |x|)"""
    scale: float = 1.0
    offset: float = 0.0


class OneHot(Struct, frozen=True, tag="one_hot"):
    """One column for each category. An unseen value sets none of them."""

    categories: tuple[str, ...]
    fill: str | None = None
    """The category that a missing value counts as."""


class Lookup(Struct, frozen=True, tag="lookup"):
    """One column with a number for each category, as in target or ordinal encoding."""

    categories: tuple[str, ...]
    values: tuple[float, ...]
    unseen: float | None
    """With None, an unseen value becomes NaN."""
    fill: str | None = None
    """The category that a missing value counts as."""

    def __post_init__(self) -> None:
        if len(self.categories) != len(self.values):
            raise ValueError("a lookup needs one value for each category")


Step = Numeric | OneHot | Lookup


class Preprocessing(Struct, frozen=True, dict=True):
    """One step for each feature. The columns come out in the order of the steps."""

    steps: tuple[Step, ...]

    @property
    def columns(self) -> int:
        return sum(map(_width, self.steps))

    @property
    def passes_missing(self) -> bool:
        """Whether NaN can reach the model. Infinity never does."""
        return any(
            (isinstance(step, Numeric) and step.fill is None) or (isinstance(step, Lookup) and step.unseen is None)
            for step in self.steps
        )

    def apply(self, rows: Rows) -> Rows:
        """Turn float32 (n, features) into float32 (n, columns), which may be the same array if nothing changes."""
        numbers, encoders = self._plan
        if not encoders:
            return numbers.apply(rows)
        prepared = np.empty((len(rows), self.columns), np.float32)
        prepared[:, numbers.columns] = numbers.apply(rows[:, numbers.features])
        for encoder in encoders:
            prepared[:, encoder.columns] = encoder.apply(rows[:, encoder.feature])
        return prepared

    @cached_property
    def _plan(self) -> tuple["_Numbers", list["_Encoder"]]:
        starts = np.cumsum([0, *map(_width, self.steps)])
        numeric = {feature: step for feature, step in enumerate(self.steps) if isinstance(step, Numeric)}
        encoders = [
            _Encoder(step, feature, slice(starts[feature], starts[feature + 1]))
            for feature, step in enumerate(self.steps)
            if not isinstance(step, Numeric)
        ]
        return _Numbers(numeric, starts), encoders


def _width(step: Step) -> int:
    return len(step.categories) if isinstance(step, OneHot) else 1


class _Numbers:
    """All the numeric steps at once, so that the cost in Python does not grow with the number of features."""

    def __init__(self, steps: dict[int, Numeric], starts: NDArray[np.int64]) -> None:
        self.features = np.array(list(steps), np.intp)
        self.columns = starts[self.features]
        self._low = np.array([-np.inf if step.low is None else step.low for step in steps.values()])
        self._high = np.array([np.inf if step.high is None else step.high for step in steps.values()])
        self._fill = np.array([np.nan if step.fill is None else step.fill for step in steps.values()])
        self._logged = np.array([step.log for step in steps.values()], np.bool_)
        self._scale = np.array([step.scale for step in steps.values()])
        self._offset = np.array([step.offset for step in steps.values()])
        self._clips = any(step.low is not None or step.high is not None for step in steps.values())
        self._logs = any(step.log for step in steps.values())
        self._only_logs = all(step.log for step in steps.values())
        self._only_fills = all(step == Numeric(fill=step.fill) for step in steps.values())
        self._fill32 = self._fill.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)

    def apply(self, rows: Rows) -> Rows:
        if self._only_fills and rows.dtype == np.float32:
            finite = np.isfinite(rows)
            return rows if finite.all() else np.where(finite, rows, self._fill32)
        prepared = np.empty(rows.shape, np.float32)
        chunk = 1 + 8192 // max(rows.shape[1], 1)  # The float64 values in between then stay in the CPU's cache.
        with np.errstate(over="ignore"):
            for start in range(0, len(rows), chunk):
                prepared[start : start + chunk] = self._transform(rows[start : start + chunk].astype(np.float64))
        return prepared.clip(-FLOAT32_MAX, FLOAT32_MAX, out=prepared)

    def _transform(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._clips:
            np.minimum(np.maximum(values, self._low, out=values), self._high, out=values)
        if not (finite := np.isfinite(values)).all():
            values = np.where(finite, values, self._fill)
        if self._logs:
            logs = np.log1p(values) if values.min() >= 0 else np.copysign(np.log1p(np.abs(values)), values)
            values = logs if self._only_logs else np.where(self._logged, logs, values)
        values *= self._scale
        values += self._offset
        return values


class _Encoder:
    def __init__(self, step: OneHot | Lookup, feature: int, columns: slice) -> None:
        self.feature, self.columns = feature, columns
        self._fill = np.float32(category_code(step.fill))
        self._codes = np.array([category_code(category) for category in step.categories], np.float32)
        self._values = None
        if isinstance(step, Lookup):
            # A last NaN takes every search that runs off the end, and equals nothing.
            order = np.argsort(self._codes, kind="stable")
            self._codes = np.append(self._codes[order], np.float32("nan"))
            self._values = np.append(np.array(step.values)[order], np.nan if step.unseen is None else step.unseen)

    def apply(self, codes: Rows) -> NDArray[np.generic]:
        codes = np.where(np.isnan(codes), self._fill, codes)[:, None]
        if self._values is None:
            return np.asarray(codes == self._codes)
        places = np.searchsorted(self._codes, codes)
        return self._values[np.where(self._codes[places] == codes, places, -1)]
