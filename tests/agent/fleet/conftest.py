from types import SimpleNamespace

import pytest

from quickthorn.fleet.key_files import create_key
from quickthorn.fleet.rollout import read_bundle
from tests.support.fleet import for_another_cpu, with_native_code
from tests.support.rule_model import build_rule_bundle


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    first, second = (build_rule_bundle(folder / f"{name}.qtm", name=name) for name in ("first", "second"))
    return SimpleNamespace(
        first=first,
        second=second,
        label=lambda path: read_bundle(str(path))[1][0],
        other_cpu=for_another_cpu(first, folder / "other-cpu.qtm"),
        crashing=with_native_code(first, folder / "crashing.qtm", "__builtin_trap();"),
        hanging=with_native_code(first, folder / "hanging.qtm", 'for (;;) __asm__ volatile("");'),
        wrong=with_native_code(first, folder / "wrong.qtm", "while (count--) scores[count] = 0.5f;"),
    )


@pytest.fixture
def key_path(tmp_path):
    return tmp_path / "fleet.key"


@pytest.fixture
def key(key_path):
    return create_key(key_path)
