"""Reads a model file in a process of its own first.

The trainers' readers trust the indexes in a file, so a damaged one can crash them or send them round a loop for ever.
"""

import math
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from quickthorn.errors import InputError, QuickthornError

CPU_S, CPU_S_PER_MB = 8, 20
MEMORY_BYTES, MEMORY_PER_FILE_BYTE = 2 << 30, 200
"""What reading may take: a base, and more for a larger file."""
POLL_S = 0.1


def try_reading(kind: str, path: Path) -> None:
    """Raise InputError unless the library `kind` reads the file unharmed."""
    size_bytes = path.stat().st_size
    cpu_s = CPU_S + CPU_S_PER_MB * size_bytes / 1e6
    program = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as t; t._main({kind!r}, sys.argv[1], {cpu_s})"
    with subprocess.Popen(
        [sys.executable, "-c", program, path, *sys.path],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as trial:
        try:
            import_module(kind)  # Meanwhile. If it is not installed, this says so.
            last_line = _output(trial, MEMORY_BYTES + MEMORY_PER_FILE_BYTE * size_bytes).strip().rpartition("\n")[2]
        finally:
            trial.kill()
    if trial.returncode < 0:
        raise InputError(f"{path} is damaged: {kind} crashes or hangs on it, so copy or save it again")
    if trial.returncode == InputError.exit_status:
        raise InputError(last_line)
    if trial.returncode:
        raise QuickthornError(f"the process that reads {path} failed: {last_line}")


def _output(trial: "subprocess.Popen[str]", most_bytes: int) -> str:
    """Watches resident memory: a resource limit would count the gigabytes that allocators reserve and never use."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return trial.communicate(timeout=POLL_S)[0]
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(trial.pid).memory_info().rss > most_bytes:
                trial.kill()


def _main(kind: str, name: str, cpu_s: float) -> None:
    from quickthorn_compile.codegen.importers import read_file

    import_module(f"{__package__}.{kind}")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    limit_s = math.ceil(time.process_time() + cpu_s)
    with suppress(ValueError):  # The process has a lower limit already.
        resource.setrlimit(resource.RLIMIT_CPU, (limit_s, limit_s))
    try:
        read_file(kind, Path(name))
    except InputError as error:
        print(error)
        sys.exit(error.exit_status)
