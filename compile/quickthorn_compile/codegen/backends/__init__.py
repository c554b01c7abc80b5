"""Each back end turns a model into a Program for the toolchain."""

from quickthorn.errors import InputError
from quickthorn_compile.codegen.backends import dense, tl2cgen, vector
from quickthorn_compile.codegen.dense import DenseModel
from quickthorn_compile.codegen.forest import Forest
from quickthorn_compile.codegen.toolchain import Program

BACKENDS = ("auto", "tl2cgen", "vector")


def generate(model: Forest | DenseModel, backend: str) -> tuple[str, str, Program]:
    """The back end that was taken, the reason for it, and its program."""
    if backend not in BACKENDS:
        raise InputError(f"there is no back end {backend!r}: choose from {', '.join(BACKENDS)}")
    if isinstance(model, DenseModel):
        return "dense", "the model has no trees", dense.generate(model)
    if backend == "tl2cgen":
        return "tl2cgen", "it was asked for", tl2cgen.generate(model)
    try:
        program = vector.generate(model)
    except vector.DoesNotFit as reason:
        if backend == "vector":
            raise InputError(f"the vector back end cannot take this model, since {reason}: use auto") from None
        return "tl2cgen", f"the vector back end cannot take the model, since {reason}", tl2cgen.generate(model)
    return (
        "vector",
        "it was asked for" if backend == "vector" else "it is the faster one, and the model fits",
        program,
    )
