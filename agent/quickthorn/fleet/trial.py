"""Runs a bundle in a process of its own first, where a crash or a hang does no harm."""

import signal
import subprocess
import sys

import numpy as np

from quickthorn.errors import InputError, QuickthornError
from quickthorn.model import load_models

TIMEOUT_S = 30
PASSED = "passed"
BATCH_SIZES = (1, 7, 64, 1000)
EXTREMES = (0, 1, -1, 3e38, -3e38, np.inf, -np.inf, np.nan)


def try_out(path: str, descriptor: int) -> None:
    """Raises unless the bundle that `path` names through `descriptor` loads, passes its self-test and scores."""
    # Without -P, Python would look for modules in the working folder first.
    command = [sys.executable, "-P", "-m", __name__, path]
    try:
        done = subprocess.run(
            command,
            pass_fds=[descriptor],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise QuickthornError(f"the bundle did not finish its trial in {TIMEOUT_S} s") from None
    if done.returncode < 0:
        raise InputError(f"the bundle crashed in its trial ({signal.strsignal(-done.returncode)})")
    verdict = done.stdout.decode(errors="replace").strip()
    if verdict != PASSED:
        raise InputError(verdict or "the bundle ended its trial early")


def _score_odd_rows(path: str) -> None:
    for model in load_models(path):
        for size in BATCH_SIZES:
            # Scattered over nine orders of magnitude. NumPy's random module would be slower to import than all this.
            rows = 10 ** (3 + 4.5 * np.sin(np.arange(size * len(model.features), dtype=np.float32) ** 1.5))
            rows[::5] = np.resize(EXTREMES, len(rows[::5]))
            model.attack_scores(rows.reshape(size, -1))


def _main(path: str) -> None:
    try:
        _score_odd_rows(path)
    except Exception as error:
        print(str(error).replace(path, "the bundle"))
    else:
        print(PASSED)


if __name__ == "__main__":
    _main(sys.argv[1])
