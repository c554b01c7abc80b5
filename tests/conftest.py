import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of published captures and tables, which is not part of the project."""
    if not os.environ.get("QUICKTHORN_DATA"):
        pytest.skip("set QUICKTHORN_DATA to run the real-data tests")
    return Path(os.environ["QUICKTHORN_DATA"]).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run the command as a user does, and check its exit status."""

    def run(*arguments, status=0, timeout=300, **options):
        command = [sys.executable, "-m", "quickthorn", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("QUICKTHORN_FORBID_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
