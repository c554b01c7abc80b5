"""Holds the import directions of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

AGENT = Path(__file__).parent.parent / "agent" / "quickthorn"
CORE = ("meter", "incidents", "engine.py")
WORKSTATION = {
    "quickthorn_compile", "catboost", "dask", "joblib", "lightgbm", "matplotlib", "opendp", "pandas", "pyarrow",
    "pyod", "scipy", "sklearn", "tl2cgen", "treelite", "xgboost", "ziglang",
}  # fmt: skip
AROUND_THE_CORE = {
    f"quickthorn.{name}"
    for name in ("bench", "cli", "config", "fleet", "ipfix", "outputs", "response", "sdn", "service", "sources")
}
INPUT_AND_OUTPUT = {"logging", "paho", "pathlib", "psutil", "socket", "sqlite3", "subprocess", "threading"}


def imports(*places):
    """(file, module) for every import statement, wherever in the file it stands."""
    files = [file for place in places for file in ([place] if place.is_file() else place.rglob("*.py"))]
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield file.name, node.module.removeprefix("cython.cimports.")


@pytest.mark.parametrize(
    ("places", "forbidden"),
    [
        pytest.param([""], WORKSTATION, id="the agent needs no workstation library"),
        pytest.param(CORE, AROUND_THE_CORE | INPUT_AND_OUTPUT, id="the core does no input or output"),
        pytest.param(["meter"], {"quickthorn.incidents", "quickthorn.engine"}, id="the meter comes before incidents"),
        pytest.param(
            ["model", "sources"], AROUND_THE_CORE - {"quickthorn.sources"}, id="models and sources stand alone"
        ),
    ],
)
def test_import_directions(places, forbidden):
    found = imports(*(AGENT / place for place in places))
    assert [(file, module) for file, module in found if any(f"{module}.".startswith(f"{f}.") for f in forbidden)] == []
