"""Reads a fitted model, as an object or a file. Only the model's own library is imported, and no pickle is loaded."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import treelite

from quickthorn.errors import InputError
from quickthorn_compile.codegen.checkpoint import from_checkpoint, from_treelite
from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.importers.fitted import Fitted
from quickthorn_compile.codegen.importers.trial import try_reading
from quickthorn_compile.codegen.quiet import silenced

LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")
"""The boosters come first, since their wrappers are scikit-learn estimators too."""

SIGNATURES = {
    "pickle": rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]",  # The second is how joblib compresses one.
    "treelite": rb"[\x03\x04]\0\0\0",
    "lightgbm": rb"tree\r?\n",
    "catboost": rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias)"',
    "dump": rb'\s*\{\s*"name": *"tree"|\s*\[\s*\{\s*"nodeid"|booster\[0\]',
    "xgboost": rb"\s*\{",
}


def import_model(model: Any) -> Fitted:
    if isinstance(model, str | os.PathLike):
        return _import_file(Path(model))
    if isinstance(model, DenseModel):
        return Fitted("dense", model, reference="source model")
    if isinstance(model, treelite.Model):
        forest = from_treelite(model)
        return Fitted("trees", forest, lambda rows: _treelite_scores(model, rows), reference="source model")
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    library = next((name for name in LIBRARIES if name in homes), None)
    if library is None:
        raise InputError(
            f"a {type(model).__name__} cannot be compiled: give an XGBoost, LightGBM, CatBoost, "
            "scikit-learn or Treelite model, or the path of one"
        )
    importer = import_module(f"{__name__}.{library}")
    with _refusing(f"this {type(model).__name__} cannot be compiled"):
        fitted: Fitted = importer.convert(model)
    return fitted


def _treelite_scores(model: treelite.Model, rows: Any) -> Any:
    return treelite.gtil.predict(model, rows.astype(model.input_type), nthread=1)[:, 0]


def _import_file(path: Path) -> Fitted:
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None
    kind = next((kind for kind, signature in SIGNATURES.items() if re.match(signature, start)), None)
    if kind == "pickle" or (kind is None and path.suffix in (".pkl", ".pickle", ".joblib")):
        raise InputError(
            f"{path} is a pickle, which could run any code and is never loaded: save the model with its library's "
            "save_model, or pass the fitted object to quickthorn_compile.compile_model"
        )
    if kind is None:
        raise InputError(
            f"{path} is not a model file: give XGBoost JSON or UBJSON, LightGBM text, CatBoost .cbm or JSON, "
            "a Treelite checkpoint or a bundle"
        )
    if kind == "treelite":
        checkpoint = path.read_bytes()
        from_checkpoint(checkpoint)  # Treelite would crash on a damaged one.
        with _refusing(f"{path} is not a checkpoint that Treelite can read"):
            return import_model(treelite.Model.deserialize_bytes(checkpoint))
    if kind == "dump":
        raise InputError(f"{path} is a dump of trees, which its library cannot read back: write it with save_model")
    try_reading(kind, path)
    return read_file(kind, path)


def read_file(kind: str, path: Path) -> Fitted:
    """With the library's own reader, which a damaged file can crash or hang."""
    importer = import_module(f"{__name__}.{kind}")
    with _refusing(f"{path} is not a model that {kind} can read"):
        fitted: Fitted = importer.convert(importer.load(path))
        if fitted.score:  # Some damage shows only in scoring.
            fitted.score(np.zeros((1, fitted.model.columns), np.float32))
    return fitted


@contextmanager
def _refusing(problem: str) -> Iterator[None]:
    """Each library has errors of its own, often with a time, a source line and a stack trace around the cause."""
    try:
        with silenced():
            yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        cause = re.sub(r"^.*?\.(cc|cpp|h):\d+: *", "", str(error).strip().partition("\n")[0])
        raise InputError(f"{problem}: {cause[:200]}") from error
