"""Maps the folders to packages and compiles the per-packet modules into an abi3 wheel."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

COMPILED_MARK = "# cython:"
RUNTIME = "quickthorn._cython_runtime"  # Cython's memoryview code, once and not in every module
DATA_FOLDERS = {"quickthorn.firmware_models": "firmware_models", "quickthorn.configs": "configs"}


def extension(name: str, sources: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math"],
        py_limited_api=True,
    )


extensions = [
    extension(".".join(source.relative_to("agent").with_suffix("").parts), [str(source)])
    for source in sorted(Path("agent").rglob("*.py"))
    if source.read_text(encoding="utf-8").startswith(COMPILED_MARK)
]

setup(
    packages=[*find_packages("agent"), *find_packages("compile"), *DATA_FOLDERS],
    package_dir={"quickthorn": "agent/quickthorn", "quickthorn_compile": "compile/quickthorn_compile", **DATA_FOLDERS},
    package_data={"": ["*.c", "*.h", "*.html", "*.css", "*.qtm", "*.md", "*.yaml", "*.service", "py.typed"]},
    ext_modules=cythonize(
        [*extensions, extension(RUNTIME, [])],
        build_dir="build/cython",
        include_path=["agent"],
        shared_utility_qualified_name=RUNTIME,
        compiler_directives={"language_level": 3, "wraparound": False, "cdivision": True, "auto_pickle": False},
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": 2}},
)
