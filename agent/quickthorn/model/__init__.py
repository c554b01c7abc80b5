"""Bundles of compiled models: their manifest, and loading them to score rows."""

from quickthorn.model.loader import Model, load_model, load_models
from quickthorn.model.manifest import BENIGN, ModelSpec

__all__ = ["BENIGN", "Model", "ModelSpec", "load_model", "load_models"]
