"""Storage for the meter's tables."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def zeroed(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array that takes up memory only as it is used. NumPy's own asks for huge pages, and so takes it all."""
    pages = mmap.mmap(-1, max(count, 1) * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype, count)
