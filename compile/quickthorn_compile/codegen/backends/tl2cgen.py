"""The back end that takes every shape of tree: tl2cgen's nested branches."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from quickthorn_compile.codegen.backends.shape import forest_tables
from quickthorn_compile.codegen.checkpoint import to_treelite
from quickthorn_compile.codegen.forest import Forest
from quickthorn_compile.codegen.quiet import silenced
from quickthorn_compile.codegen.toolchain import Program

LEAVES_PER_FILE = 4000
"""Compile time grows faster than the size of a function, and files compile in parallel."""
FREESTANDING = "#include <stddef.h>\n#include <stdint.h>\n#include <float.h>\n#define fabs __builtin_fabs\n"


def generate(forest: Forest) -> Program:
    """tl2cgen sees a model rebuilt from checked numbers, and only sums its leaves: the rest would need libm."""
    import tl2cgen

    sums = replace(forest, base=np.zeros(forest.outputs), postprocessor="identity", averaged=False)
    files = min(len(forest.trees), 1 + sum(tree.leaves for tree in forest.trees) // LEAVES_PER_FILE)
    with tempfile.TemporaryDirectory(prefix="quickthorn-") as folder, silenced():
        # `quantize` stays off: it gives wrong scores next to a threshold.
        tl2cgen.generate_c_code(to_treelite(sums), folder, params={"parallel_comp": files})
        generated = {path.name: path.read_text() for path in Path(folder).glob("*.[ch]")}
    generated["header.h"] = FREESTANDING + re.sub(r"#include <.*>", "", generated["header.h"])
    return Program(("model.c", "tl2cgen.c"), forest_tables(forest), generated)
