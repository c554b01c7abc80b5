"""The compiler: a fitted model, to C, to one checked library for each CPU, to a bundle."""

from quickthorn.model.manifest import TARGETS as ALL
from quickthorn_compile.codegen.build import Built, build_bundle, compile_model
from quickthorn_compile.codegen.dense import DenseModel, Layer
from quickthorn_compile.codegen.sources import ModelSource, read_sources

__all__ = ["ALL", "Built", "DenseModel", "Layer", "ModelSource", "build_bundle", "compile_model", "read_sources"]
