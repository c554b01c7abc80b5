"""Checks an update in a process of its own.

A crash or a hang does no harm there, and the 8 MB that cryptography takes are given back.
"""

import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet.keys import PublicKey, verify
from quickthorn.fleet.protocol import PURPOSE

CPU_LIMIT_S = 30.0
"""A hang is told by CPU time, since a gateway that is busy with a flood is slow by the clock."""
TIMEOUT_S = 600
PASSED = "passed"
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGTRAP, signal.SIGSYS)
BATCH_SIZES = (1, 7, 64, 1000)
EXTREMES = (0, 1, -1, 3e38, -3e38, float("inf"), float("-inf"), float("nan"))


def descriptor_path(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def try_out(signed_offer: bytes, key: PublicKey, bundle_descriptor: int | None = None) -> None:
    """Check the signature, and only then that the bundle loads, passes its self-test and scores odd rows.

    An InputError is the update's fault. After any other error it may pass another time.
    """
    descriptors = [] if bundle_descriptor is None else [bundle_descriptor]
    # Without -P, Python would look for modules in the working folder first.
    command = [sys.executable, "-P", "-m", __name__, str(CPU_LIMIT_S), key, *map(descriptor_path, descriptors)]
    try:
        done = subprocess.run(
            command, input=signed_offer, pass_fds=descriptors, capture_output=True, timeout=TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise QuickthornError(f"its trial did not finish in {TIMEOUT_S} s") from None
    verdict = done.stdout.decode(errors="replace").strip()
    if -done.returncode == signal.SIGPROF:
        raise InputError(f"the bundle did not finish its trial in {CPU_LIMIT_S:.0f} s of CPU time")
    if -done.returncode in FAULTS:
        raise InputError(f"the bundle crashed in its trial ({signal.strsignal(-done.returncode)})")
    if done.returncode or not verdict:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise QuickthornError(f"its trial ended early ({last_words or f'status {done.returncode}'})")
    if verdict != PASSED:
        raise InputError(verdict)


def _score_odd_rows(path: str) -> None:
    import numpy as np

    from quickthorn.model import load_models

    for model in load_models(path):
        for size in BATCH_SIZES:
            # Scattered over nine orders of magnitude. NumPy's random module would be slower to import than all this.
            rows = 10 ** (3 + 4.5 * np.sin(np.arange(size * len(model.features), dtype=np.float32) ** 1.5))
            rows[::5] = np.resize(EXTREMES, len(rows[::5]))
            model.attack_scores(rows.reshape(size, -1))


def _main(cpu_limit_s: str, key: str, path: str = "") -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # short of memory, the kernel should end this process and not the agent
        Path("/proc/self/oom_score_adj").write_text("1000")
    signal.setitimer(signal.ITIMER_PROF, float(cpu_limit_s))
    try:
        verify(PURPOSE, sys.stdin.buffer.read(), [PublicKey(key)])
        if path:
            _score_odd_rows(path)
    except InputError as error:
        print(str(error).replace(path, "the bundle") if path else error)
    else:
        print(PASSED)


if __name__ == "__main__":
    _main(*sys.argv[1:])
