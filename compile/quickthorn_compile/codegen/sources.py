"""A model as it goes into a bundle: the fitted thing itself, and how the agent is to run it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import msgspec
import numpy as np
from msgspec.structs import asdict

from quickthorn.batch import Input
from quickthorn.errors import InputError
from quickthorn.features import FEATURES
from quickthorn.meter.cic_names import cic_name
from quickthorn.model.bundle import Bundle, BundleLocation
from quickthorn.model.manifest import BENIGN, ModelSpec
from quickthorn.model.preprocessing import FLOAT32_MAX, Lookup, Numeric, Preprocessing, category_code
from quickthorn.model.rows import unnamed_features
from quickthorn_compile.codegen.checkpoint import from_checkpoint, to_checkpoint, to_treelite
from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.forest import Forest
from quickthorn_compile.codegen.importers.fitted import Fitted, Scorer

BENIGN_SPELLINGS = (BENIGN, "normal")


@dataclass(frozen=True)
class ModelSource:
    """What is left as None is taken from the model, where it knows."""

    model: Any
    """A fitted tree model or the path of one, a Treelite model, or a DenseModel."""
    _: KW_ONLY
    name: str | None = None
    input: Input | None = None
    features: Sequence[str] | None = None
    revisions: Mapping[str, int] | None = None
    """By name. A feature that is not listed gets this release's."""
    classes: Sequence[str] | None = None
    threshold: float | None = None
    preprocessing: Preprocessing | None = None
    training: Mapping[str, Any] | None = None
    explains: str | None = None
    score: Scorer | None = None
    """The trainer's own scoring, to check a Treelite or dense model against. It gets rows after preprocessing."""
    check: str | os.PathLike[str] | None = None
    """A table on whose rows to compare the library with the trainer too. None of them enters the bundle."""


def read_sources(bundle: BundleLocation) -> list[ModelSource]:
    """The models of a bundle, ready to be built again. None of the bundle's code is run, or even unpacked."""
    with Bundle(bundle) as opened:
        return [
            ModelSource(_decode(entry.source_format, opened.read(entry.source)), **asdict(entry.spec))
            for entry in opened.manifest.models
        ]


def _decode(source_format: str, data: bytes) -> Any:
    """Only our own parsers see the stored bytes."""
    return DenseModel.decode(data) if source_format == "dense" else to_treelite(from_checkpoint(data))


def encode_source(model: Forest | DenseModel) -> tuple[Literal["treelite", "dense"], bytes]:
    if isinstance(model, DenseModel):
        return "dense", model.encode()
    return "treelite", to_checkpoint(model)


def make_spec(source: ModelSource, fitted: Fitted) -> ModelSpec:
    """Fill in what the source leaves open, and refuse what does not fit the model."""
    columns = fitted.model.columns
    features = _features(source, fitted)
    input_ = source.input or max(FEATURES, key=lambda name: _rank(name, features))
    if input_ not in get_args(Input):
        raise InputError(f"there is no input {input_!r}: choose from {', '.join(get_args(Input))}")
    known = FEATURES[input_]
    revisions = {name: known[name] for name in features if name in known}
    given = {name: revision for name, revision in (source.revisions or {}).items() if name in features}
    fields = {
        "name": source.name or fitted.family,
        "input": input_,
        "features": features,
        "revisions": revisions | given,
        "classes": _classes(source, fitted),
        "threshold": _threshold(source, fitted),
        "preprocessing": source.preprocessing or _category_lookups(fitted),
        "training": dict(source.training or {}),
        "explains": source.explains,
    }
    try:  # By way of JSON, so that what is built is what a gateway will read.
        spec = msgspec.json.decode(msgspec.json.encode(fields, enc_hook=_plain), type=ModelSpec)
    except msgspec.ValidationError as error:
        raise InputError(f"the model cannot be described: {error}") from None
    if spec.columns != columns:
        raise InputError(f"the model takes {columns} columns, but its preprocessing gives {spec.columns}")
    if BENIGN not in spec.classes and not spec.explains and len(revisions) == len(features):
        raise InputError(
            f"the agent cannot tell which of {', '.join(spec.classes)} is harmless: "
            f"give the classes in that order, with that one named {BENIGN}"
        )
    return spec


def _features(source: ModelSource, fitted: Fitted) -> tuple[str, ...]:
    """A model that was fitted on CICFlowMeter's columns takes the agent's names for them, if it is to run on flows."""
    columns = fitted.model.columns
    if source.features is not None:
        if not source.preprocessing and len(source.features) != columns:
            raise InputError(f"the model takes {columns} features, but {len(source.features)} are named")
        if twice := [name for name, count in Counter(source.features).items() if count > 1]:
            raise InputError(f"the feature {twice[0]} is named more than once")
        return tuple(source.features)
    own = fitted.features or unnamed_features(columns)
    names = tuple(cic_name(name) or name for name in own)
    for_flows = source.input == "flow" and 2 * sum(map(bool, map(cic_name, own))) > len(own)
    return names if for_flows or (not source.input and set(names) <= set(FEATURES["flow"])) else own


def _category_lookups(fitted: Fitted) -> Preprocessing | None:
    """A row holds port 443, where the trees of a model that was fitted on a data frame expect category number 2."""
    if not fitted.categories:
        return None
    unchanged = Numeric(low=-FLOAT32_MAX, high=FLOAT32_MAX)  # Without the bounds, infinity would count as missing.
    lookups = {column: _lookup(column, values) for column, values in fitted.categories.items()}
    return Preprocessing(tuple(lookups.get(column, unchanged) for column in range(fitted.model.columns)))


def _lookup(column: int, categories: Sequence[object]) -> Lookup:
    names, places = tuple(map(str, categories)), tuple(map(float, range(len(categories))))
    codes = np.array([category_code(name) for name in names], np.float32)
    if len(np.unique(codes)) < len(codes) or np.isnan(codes).any():
        raise InputError(
            f"column {column} has a blank category, or two that are one value as a float32: fit on their codes"
        )
    if (codes <= -(2**32)).all():  # All text, so an array may hold their places, as it does for the trainer.
        return Lookup((*names, *map(str, range(len(names)))), places * 2, unseen=None)
    return Lookup(names, places, unseen=None)


def _threshold(source: ModelSource, fitted: Fitted) -> float:
    if source.threshold is None:
        return fitted.threshold
    if isinstance(fitted.model, Forest) and fitted.model.gives_probabilities and not 0 <= source.threshold <= 1:
        raise InputError(f"the threshold must be from 0 to 1, as the model's scores are, not {source.threshold}")
    return source.threshold


def _rank(input_: Input, features: Sequence[str]) -> tuple[int, bool]:
    """The input that has most of the features is the model's. Failing that, it is flows, as in most tables."""
    return sum(name in FEATURES[input_] for name in features), input_ == "flow"


def _classes(source: ModelSource, fitted: Fitted) -> list[str]:
    count = max(fitted.model.outputs, 2)
    second = "anomaly" if fitted.model.scores_oddity else "attack"
    unnamed = [BENIGN, second] if count == 2 else [BENIGN, *(f"class_{index}" for index in range(1, count))]
    own = None if all(map(str.isdigit, fitted.classes or ())) else fitted.classes
    classes = list(source.classes if source.classes is not None else own or unnamed)
    if len(classes) != count:
        raise InputError(f"the model has {count} classes, but {len(classes)} are named")
    harmless = [index for index, name in enumerate(classes) if str(name).casefold() in BENIGN_SPELLINGS]
    if len(harmless) == 1:
        classes[harmless[0]] = BENIGN
    return classes


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise InputError(f"a {type(value).__name__} cannot go into a bundle's manifest")
