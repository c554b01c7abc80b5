"""Builds one shared library for one CPU with Zig's C compiler. No C library is linked, so any can load it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import ziglang
from numpy.typing import NDArray

from quickthorn.errors import QuickthornError

KERNELS = Path(__file__).with_name("kernels")
ZIG = Path(ziglang.__file__).with_name("zig")
SECTION_ALIGNMENT = 64

TARGET_FLAGS = {
    "x86_64": ("-target", "x86_64-linux-gnu", "-mcpu=x86_64"),
    "aarch64": ("-target", "aarch64-linux-gnu", "-mcpu=generic"),
    "armv7": ("-target", "arm-linux-gnueabihf", "-mcpu=generic+v7a+vfp3d16-neon-d32"),
}
FLAGS = (
    "-std=gnu23",
    "-O2",
    "-ffp-contract=off",  # A fused multiply-add would round differently from one CPU to the next.
    "-fno-math-errno",
    "-ffreestanding",
    "-fomit-frame-pointer",
    "-fno-stack-protector",
    "-fno-unwind-tables",
    "-fno-asynchronous-unwind-tables",
    "-fbracket-depth=4096",
    "-fvisibility=hidden",
    "-fPIC",
    "-nostdlib",
    "-g0",
)
LINK_FLAGS = ("-shared", "-s")
PAGE_FLAGS = dict.fromkeys(("aarch64", "armv7"), ("-Wl,-z,max-page-size=65536",))
"""Segments of 64 KiB load on a kernel with any page size. A Pi 5 has 16 KiB pages."""


@dataclass(frozen=True)
class Program:
    """What a back end makes of a model."""

    kernels: tuple[str, ...]
    """Fixed C files of the kernels folder."""
    tables: Sequence[NDArray[Any]]
    """Little-endian arrays, which the kernels find by their place in this list."""
    generated: dict[str, str] = field(default_factory=dict)
    """C files by name."""


def pack_tables(tables: Sequence[NDArray[Any]]) -> bytes:
    """The offset of each table, then the tables, each aligned for vector loads."""
    sections = [_padded(table.tobytes()) for table in tables]
    offsets = np.cumsum([len(_padded(bytes(4 * len(tables)))), *map(len, sections[:-1])])
    return _padded(offsets.astype("<u4").tobytes()) + b"".join(sections)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % SECTION_ALIGNMENT)


def build_library(program: Program, target: str) -> bytes:
    """The same program gives the same bytes. Zig's cache keeps the fixed kernels, and nothing of the model."""
    with tempfile.TemporaryDirectory(prefix="quickthorn-") as name:
        folder = Path(name)
        (folder / "tables.bin").write_bytes(pack_tables(program.tables))
        shutil.copy(KERNELS / "tables.c", folder)
        for file, text in program.generated.items():
            (folder / file).write_text(text)
        own = sorted(path.name for path in folder.glob("*.c"))
        _run_compiler(target, ["-c", "-o", "model.o", *own], folder, ZIG_LOCAL_CACHE_DIR=str(folder / "cache"))
        kernels = [str(KERNELS / kernel) for kernel in program.kernels]
        _run_compiler(target, [*LINK_FLAGS, *PAGE_FLAGS.get(target, ()), "-o", "model.so", *kernels, "model.o"], folder)
        return (folder / "model.so").read_bytes()


def _run_compiler(target: str, arguments: list[str], folder: Path, **environment: str) -> None:
    command = [str(ZIG), "cc", *TARGET_FLAGS[target], *FLAGS, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        cause = next((line for line in done.stderr.splitlines() if "error" in line), f"status {done.returncode}")
        raise QuickthornError(f"the C compiler failed for {target}: {cause}")
