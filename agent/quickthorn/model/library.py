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

import numpy as np

from quickthorn.errors import InputError
from quickthorn.model.preprocessing import Rows


def host_target() -> str:
    """The CPU of this process, which on a Pi is often 32-bit under a 64-bit kernel."""
    machine = os.uname().machine
    if sys.maxsize > 1 << 32:
        return machine
    return {"aarch64": "armv7", "armv8l": "armv7", "armv7l": "armv7", "x86_64": "i686"}.get(machine, machine)


class Library:
    """One loaded library. It is unloaded when the last reference to it goes.

    A sealed memory file holds it, so what runs is what was checked, whatever happens on disk or is mounted noexec.
    dlopen knows a library by its path, so the descriptor in that path stays taken until the library is unloaded.
    """

    def __init__(self, chunks: Iterable[bytes]) -> None:
        descriptor = os.memfd_create("quickthorn-model", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            with open(descriptor, "wb", closefd=False) as file:
                file.writelines(chunks)
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            library = _open(descriptor)
        except BaseException:
            os.close(descriptor)
            raise
        weakref.finalize(self, _unload, library._handle, descriptor).atexit = False
        try:
            self.columns: int = library.quickthorn_columns()
            self.outputs: int = library.quickthorn_outputs()
            library.quickthorn_kernel.restype = ctypes.c_char_p
            self.kernel: str = library.quickthorn_kernel().decode()
            self._predict = library.quickthorn_predict
            self._predict.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
        except AttributeError:
            raise InputError("the library is not a Quickthorn model: rebuild it with `quickthorn compile`") from None

    def predict(self, rows: Rows) -> Rows:
        scores = np.empty(len(rows) if self.outputs == 1 else (len(rows), self.outputs), np.float32)
        self._predict(rows.ctypes.data, len(rows), scores.ctypes.data)
        return scores


def _open(descriptor: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(f"/proc/self/fd/{descriptor}")
    except OSError as error:
        raise InputError(f"the library does not load here ({error}): rebuild it with `quickthorn compile`") from None


def _unload(handle: int, descriptor: int) -> None:
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(handle))
    os.close(descriptor)
