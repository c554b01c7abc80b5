import json

import pytest

from quickthorn.features import FEATURES
from quickthorn.model.library import host_target
from tests.support.models import altered, host_bundle, small_tree

KNOWN = list(FEATURES["host"])[:5]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """With a library that could not load, and a name that would clear the screen."""
    folder = tmp_path_factory.mktemp("info")
    built = host_bundle(small_tree()[0], folder / "a.qtm", name="cam\x1b[2J", features=[*KNOWN, "shoe_size"])
    return altered(built, folder / "b.qtm", lambda _, files: files.update({f"models/0/{host_target()}.so": b""}))


def test_info_names_what_the_agent_cannot_compute_and_loads_nothing(cli, bundle):
    shown = cli("info", bundle).stdout
    assert "cannot compute 1 of its 6 features from host rows: shoe_size" in shown
    assert "\x1b" not in shown


def test_info_as_json(cli, bundle):
    (model,) = json.loads(cli("info", bundle, "--json").stdout)["models"]
    assert (model["backend"], model["missing_features"]) == ("vector", ["shoe_size"])


def test_info_refuses_what_is_no_bundle(cli):
    assert cli("info", __file__, status=2).stderr.count("\n") == 1


def test_the_shipped_bundle_uses_the_vector_back_end_on_every_cpu(cli):
    for model in json.loads(cli("info", "default", "--json").stdout)["models"]:
        assert (model["backend"], model["missing_features"]) == ("vector", [])
        assert set(model["libraries"]) == {"x86_64", "aarch64", "armv7"}
