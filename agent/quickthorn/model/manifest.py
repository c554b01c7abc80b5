"""What a bundle says about its models. Reading it runs none of the bundle's code."""

import math
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from quickthorn.batch import Input
from quickthorn.digest import sha256
from quickthorn.model.preprocessing import Preprocessing

FORMAT_VERSION = 1
MAX_MODELS = 64
MAX_FEATURES = 16_384
MAX_CLASSES = 1024
MAX_TRAINING_NESTING = 32
BENIGN = "benign"

Target = Literal["x86_64", "aarch64", "armv7"]
TARGETS: tuple[Target, ...] = ("x86_64", "aarch64", "armv7")

Name = Annotated[str, Meta(min_length=1, max_length=200)]


class ModelSpec(Struct, frozen=True, kw_only=True):
    """How the agent is to run one model."""

    name: Name
    input: Input
    features: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_FEATURES)]
    revisions: dict[str, int] = {}
    """The revision of each feature that the agent defined when the model was built."""
    classes: Annotated[tuple[Name, ...], Meta(min_length=2, max_length=MAX_CLASSES)]
    """In the order of the scores. A model with one score has two classes, and scores the second."""
    threshold: float
    preprocessing: Preprocessing | None = None
    training: dict[str, Any] = {}
    explains: str | None = None
    """Set on a model that only names the kind of the rows that the model of this name flags."""

    def __post_init__(self) -> None:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("each class needs a name of its own")
        if not math.isfinite(self.threshold):
            raise ValueError("the threshold must be a finite number")
        if _nesting(self.training) > MAX_TRAINING_NESTING:
            raise ValueError(f"the training summary is nested more than {MAX_TRAINING_NESTING} deep")
        if self.preprocessing and len(self.preprocessing.steps) != len(self.features):
            raise ValueError("preprocessing needs one step for each feature")

    @property
    def columns(self) -> int:
        """How many values of a row reach the library, after preprocessing."""
        return self.preprocessing.columns if self.preprocessing else len(self.features)


def _nesting(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]
    return depth


class Member(Struct, frozen=True):
    """One file of the zip."""

    path: str
    size_bytes: Annotated[int, Meta(ge=0)]
    sha256: str


class SelfTest(Struct, frozen=True):
    """Synthetic rows as the library takes them, and their scores, both as little-endian float32."""

    rows: bytes
    scores: bytes


class Entry(Struct, frozen=True, kw_only=True):
    """One model and what was built from it."""

    spec: ModelSpec
    outputs: int
    backend: str
    description: str
    source_format: Literal["treelite", "dense"]
    source: Member
    libraries: dict[str, Member]
    self_test: SelfTest

    def __post_init__(self) -> None:
        classes = len(self.spec.classes)
        if self.outputs != (1 if classes == 2 else classes):
            raise ValueError(f"{classes} classes do not fit {self.outputs} scores a row")
        rows = len(self.self_test.scores) // (4 * self.outputs)
        sizes = (len(self.self_test.rows), len(self.self_test.scores))
        if not rows or sizes != (4 * rows * self.spec.columns, 4 * rows * self.outputs):
            raise ValueError("the self-test does not fit the model")

    @property
    def label(self) -> str:
        """Names the model and its version. It is the same whichever CPUs and back end it was built for."""
        identity = msgspec.json.encode((self.spec, self.source.sha256), order="deterministic")
        return f"{self.spec.name}@{sha256(identity).hexdigest()[:6]}"


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int
    models: Annotated[tuple[Entry, ...], Meta(min_length=1, max_length=MAX_MODELS)]

    def __post_init__(self) -> None:
        check_names([entry.spec for entry in self.models])


def check_names(specs: list[ModelSpec]) -> None:
    """Raise ValueError unless the models of one bundle can be told apart."""
    if len({spec.name for spec in specs}) < len(specs):
        raise ValueError("each model of a bundle needs a name of its own")
