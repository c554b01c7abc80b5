"""Everything that a user may choose about training, under the names that options and study files share."""

import ast
from typing import Annotated, Literal

from msgspec import Meta

from quickthorn.errors import InputError
from quickthorn_compile.data.reading import Reading
from quickthorn_compile.learners.catalogue import find_learner

Selection = Literal["correlation", "splits", "permutation"]


class Settings(Reading, frozen=True, kw_only=True):
    task: Literal["binary", "multiclass", "per-attack"] = "binary"
    scale: Literal["min-max", "log"] | None = None
    """`log` takes the logarithm before min-max. None leaves it to the learner, and trees need neither."""
    undersample: bool = False
    select: Selection | None = None
    top: Annotated[int, Meta(ge=1)] | None = None
    threshold: Annotated[float, Meta(gt=0, lt=1)] | None = None
    threshold_at_share: bool = False
    """Anomaly detectors flag as large a share of the training rows as are attacks."""
    params: tuple[str, ...] = ()
    """For the estimators: `name=value` for all of them, or `learner.name=value` for one."""
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    bounds: tuple[str, ...] = ()
    """For private training: `name=low:high`, or `name=a|b|c` for text. The name may have wildcards."""
    unit: Literal["row", "device"] = "row"
    """What epsilon protects."""
    device_rows: Annotated[int, Meta(ge=1, le=10**6)] | None = None

    def refuse_privacy_options(self) -> None:
        """For a run with no epsilon, whose user must not think it private."""
        if self.bounds or self.unit != "row" or self.device_rows:
            raise InputError("--bounds, --unit and --device-rows apply only to private training: add --epsilon")

    @property
    def selection(self) -> Selection | None:
        return self.select or ("permutation" if self.top else None)

    def params_of(self, learner: str) -> dict[str, object]:
        params = {}
        for param in self.params:
            target, equals, value = param.partition("=")
            if not equals:
                raise InputError(f"write a parameter as name=value, not {param!r}")
            owner, _, name = target.strip().rpartition(".")
            if not owner or find_learner(owner).name == learner:
                params[name] = _python_value(value.strip())
        return params


def _python_value(text: str) -> object:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text
