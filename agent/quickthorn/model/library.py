"""Loads a model's shared library from memory. Every back end has this interface:

uint32_t quickthorn_columns(void);
uint32_t quickthorn_outputs(void);
const char *quickthorn_kernel(void);
void quickthorn_predict(const float *rows, size_t count, float *scores);
"""

import ctypes
import fcntl
import os
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from quickthorn.errors import InputError, QuickthornError
from quickthorn.model.call import Call
from quickthorn.model.preprocessing import Rows

# Pythons that are built for old systems, as conda's and uv's are, lack os.memfd_create and these constants.
_LIBC = ctypes.CDLL(None, use_errno=True)
MFD_CLOEXEC, MFD_ALLOW_SEALING = 1, 2
F_ADD_SEALS, F_SEAL_SHRINK, F_SEAL_GROW, F_SEAL_WRITE = 1033, 2, 4, 8


def host_target() -> str:
    """The CPU of this process, which on a Pi is often 32-bit under a 64-bit kernel."""
    machine = os.uname().machine
    if sys.maxsize > 1 << 32:
        return machine
    return {"aarch64": "armv7", "armv8l": "armv7", "armv7l": "armv7", "x86_64": "i686"}.get(machine, machine)


def sealed_file(chunks: Iterable[bytes]) -> int:
    """The descriptor of a memory file that holds these bytes, and that nothing can change."""
    descriptor: int = _LIBC.memfd_create(b"quickthorn-model", MFD_CLOEXEC | MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise QuickthornError(f"cannot hold a model in memory: memfd_create: {os.strerror(ctypes.get_errno())}")
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.writelines(chunks)
        fcntl.fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


class _Lease:
    """Keeps a library loaded. ctypes' own objects are in cycles, and would do so until the next garbage collection."""


class Library:
    """One loaded library. It is unloaded when the last reference to it goes.

    A sealed memory file holds it, so what runs is what was checked, whatever happens on disk or is mounted noexec.
    dlopen knows a library by its path, so the descriptor in that path stays taken until the library is unloaded.
    """

    def __init__(self, chunks: Iterable[bytes]) -> None:
        descriptor = sealed_file(chunks)
        try:
            library = _open(descriptor)
        except BaseException:
            os.close(descriptor)
            raise
        self._lease = _Lease()
        weakref.finalize(self._lease, _unload, library._handle, descriptor).atexit = False
        self._library = library
        self.columns: int = self._function("quickthorn_columns")()
        self.outputs: int = self._function("quickthorn_outputs")()
        address = ctypes.cast(self._function("quickthorn_predict"), ctypes.c_void_p).value or 0
        self.scores = Call(address, self.columns, self.outputs, self._lease).scores

    @property
    def kernel(self) -> str:
        """The code that this CPU runs, such as "vector/avx2"."""
        name = self._function("quickthorn_kernel")
        name.restype = ctypes.c_char_p
        return str(name().decode())

    def step_down(self) -> bool:
        """Go over to the kernel of the next simpler CPU, to test or time it. False if there is none."""
        return self.kernel.startswith("vector/") and bool(self._function("quickthorn_step_down")())

    def predict(self, rows: Rows) -> Rows:
        scores: Rows | None = self.scores(np.require(rows, np.float32, ["C", "A", "E"]))
        if scores is None:
            raise ValueError(f"the library takes rows of shape (n, {self.columns}), not {rows.shape}")
        return scores

    def _function(self, name: str) -> Any:
        try:
            return self._library[name]
        except AttributeError:
            raise InputError("the library is not a Quickthorn model: rebuild it with `quickthorn compile`") from None


def _open(descriptor: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(f"/proc/self/fd/{descriptor}")
    except OSError as error:
        raise InputError(f"the library does not load here ({error}): rebuild it with `quickthorn compile`") from None


def _unload(handle: int, descriptor: int) -> None:
    _LIBC.dlclose(ctypes.c_void_p(handle))
    os.close(descriptor)
