"""Views of device memory. The device is a GPU, or else the CPU, which runs the same code."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import IOBinding, OrtValue

from mynah_cluster.catalog import Device
from mynah_cluster.runtime.arrays import lazy_zeros
from mynah_cluster.runtime.cuda import provider
from mynah_cluster.runtime.onnx.sessions import Session

Array = NDArray[Any]


class Allocator:
    """Puts arrays on a device."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def put(self, array: Array) -> OrtValue:
        if self.device == "cpu":
            return OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array))
        memory = self._session.create_ortvalue_from_shape_and_type(array.shape, array.dtype, "cuda")
        memory.update_inplace(array)
        return memory

    @functools.cached_property
    def _session(self) -> Session:
        """A session's arena grows by what is asked of it. The default one doubles."""
        return provider.start()


class Reservation:
    """Device memory that is allocated and filled when it is first bound to a graph."""

    def __init__(self, contents: Callable[[], Array], allocator: Allocator) -> None:
        self._contents, self._allocator = contents, allocator

    @functools.cached_property
    def allocated(self) -> OrtValue:
        return self._allocator.put(self._contents())

    def data_ptr(self) -> int:
        return int(self.allocated.data_ptr())

    def device_name(self) -> str:
        return self._allocator.device


@dataclass(frozen=True)
class Tensor:
    """A view of device memory."""

    memory: OrtValue | Reservation
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0  # in bytes

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def rows(self, start: int, stop: int) -> "Tensor":
        row = self.dtype.itemsize * math.prod(self.shape[1:])
        shape = (stop - start, *self.shape[1:])
        return Tensor(self.memory, shape, self.dtype, self.offset + start * row)

    def bind(self, binding: IOBinding, name: str, *, as_output: bool = False) -> None:
        bind = binding.bind_output if as_output else binding.bind_input
        where = self.memory.device_name(), 0
        bind(name, *where, self.dtype.type, self.shape, self.memory.data_ptr() + self.offset)


def put(array: Array, device: Device) -> Tensor:
    return Tensor(Allocator(device).put(array), array.shape, array.dtype)


def zeros(shape: Sequence[int], dtype: np.dtype[Any], device: Device) -> Tensor:
    return put(lazy_zeros(shape, dtype), device)
