"""The memory and the launches of one model on its device.

Loading a model only reserves memory. The total is then checked against the GPU's, and all of it is
allocated by running every shape of every graph, so that none is allocated while serving.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np
from onnx.external_data_helper import ExternalDataInfo
from onnx.helper import tensor_dtype_to_np_dtype

from mynah_cluster.catalog import Device, ModelCard
from mynah_cluster.runtime.arrays import lazy_zeros
from mynah_cluster.runtime.cuda import memory
from mynah_cluster.runtime.cuda.graphs import GraphSpec
from mynah_cluster.runtime.cuda.tensors import Allocator, Array, Reservation, Tensor

_loading: ContextVar["DeviceContext"] = ContextVar("loading")


class Warmable(Protocol):
    """What allocates memory in its first runs."""

    def workspace_bytes(self) -> int: ...
    def warm_up(self) -> None: ...


class DeviceContext:
    """What a model with this many slots has reserved on a device."""

    def __init__(self, device: Device = "cpu", slots: int = 1, replays: bool = False) -> None:
        self.device, self.slots, self.replays = device, slots, replays
        self.allocator = Allocator(device)
        self.launches: list[Warmable] = []
        self._weights: dict[str | None, Reservation] = {}
        self._fixed_bytes = self.state_bytes = 0

    def state(self, shape: Sequence[int], dtype: np.dtype[Any], fixed: float = 0) -> Tensor:
        """Reserve zeros. Their size grows with the slots, but for the share that is `fixed`."""
        reserved = Reservation(lambda: lazy_zeros(shape, dtype), self.allocator)
        tensor = Tensor(reserved, tuple(shape), dtype)
        self._fixed_bytes += round(fixed * tensor.nbytes)
        self.state_bytes += round((1 - fixed) * tensor.nbytes)
        return tensor

    def table(self, values: Array) -> Tensor:
        return Tensor(self._fixed(lambda: values, values.nbytes), values.shape, values.dtype)

    def weights_of(self, spec: GraphSpec) -> dict[str, Tensor]:
        """Reserve a graph's weights. Those that an earlier graph has too are held once."""
        found = {}
        for weight in spec.weights:
            place = ExternalDataInfo(weight)
            if place.checksum not in self._weights:
                read = functools.partial(spec.read, weight)
                self._weights[place.checksum] = self._fixed(read, place.length or 0)
            dtype = tensor_dtype_to_np_dtype(weight.data_type)
            found[weight.name] = Tensor(self._weights[place.checksum], tuple(weight.dims), dtype)
        return found

    def allow(self, size: int, warmable: Warmable) -> None:
        """Reserve a fixed size for what allocates its own memory."""
        self._fixed_bytes += size
        self.launches.append(warmable)

    def skip(self, *launches: Warmable) -> None:
        """Allocate nothing for these, as they will not run."""
        self.launches = [each for each in self.launches if each not in launches]

    def estimate(self) -> memory.MemoryEstimate:
        growing = self.state_bytes + sum(each.workspace_bytes() for each in self.launches)
        return memory.MemoryEstimate(self._fixed_bytes, a_slot=-(-growing // self.slots))

    def warm_up(self) -> None:
        """Allocate all that is reserved. The CPU provider is left to do so as it goes."""
        while self.launches:
            launch = self.launches.pop()
            if self.device == "cuda":
                launch.warm_up()

    def _fixed(self, contents: Callable[[], Array], size: int) -> Reservation:
        self._fixed_bytes += size
        return Reservation(contents, self.allocator)


def current() -> DeviceContext:
    """Return the context of the model that is loading. Outside of that, the device is the CPU."""
    return _loading.get(None) or DeviceContext()


@contextmanager
def loading(card: ModelCard, slots: int) -> Iterator[DeviceContext]:
    """Collect what the block reserves. Then check that it fits, and allocate it.

    Inside another such block, it leaves that to the outer one.
    """
    if outer := _loading.get(None):
        yield outer
        return
    context = DeviceContext(card.device, slots, replays="cuda_graphs" in card.perf_options)
    token = _loading.set(context)
    try:
        yield context
    finally:
        _loading.reset(token)
    with memory.for_slots(slots, context.estimate(), card.device):
        context.warm_up()
