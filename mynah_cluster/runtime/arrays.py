"""Array types, and memory for arrays that are mostly unused."""

import math
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float32]


def lazy_zeros(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate zeros that use no RAM until written. NumPy's use huge pages, which fill early."""
    if not (size := np.dtype(dtype).itemsize * math.prod(shape)):
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), dtype).reshape(shape)
