"""Run a graph with one upload and one download, at any of a few sizes that are fixed beforehand."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnxruntime import IOBinding, OrtValue, RunOptions

from mynah_cluster.catalog import Device
from mynah_cluster.errors import ConfigError, DeviceError, first_line
from mynah_cluster.runtime import usage
from mynah_cluster.runtime.cuda import emulation, provider
from mynah_cluster.runtime.cuda.device import DeviceContext
from mynah_cluster.runtime.cuda.graphs import (
    Part,
    Sizes,
    dtype_of,
    evaluated,
    is_counting,
    shape_of,
)
from mynah_cluster.runtime.cuda.tensors import Allocator, Array, Tensor
from mynah_cluster.runtime.onnx import sessions

_ALIGNMENT = 256
_WARM_UP_ROUNDS = 3  # ONNX Runtime's memory arena takes a few rounds to settle


def powers_of_two(most: int) -> list[int]:
    """Return the widths that a batch of up to `most` is padded to."""
    return [1 << n for n in range((most - 1).bit_length() + 1)]


def width_for(rows: int) -> int:
    return powers_of_two(rows)[-1]


class _Buffer:
    """Several of a graph's inputs or outputs, side by side so that one copy moves them all."""

    def __init__(self, declared: Sequence[onnx.ValueInfoProto], sizes: Sizes) -> None:
        self._places, self.nbytes = dict[str, Tensor](), 0
        for each in declared:
            shape = shape_of(each, sizes)
            assert shape, f"{each.name} has no shape for {sizes}"
            place = self._places[each.name] = Tensor(None, shape, dtype_of(each), self.nbytes)
            self.nbytes += -(-place.nbytes // _ALIGNMENT) * _ALIGNMENT

    def bind(self, binding: IOBinding, allocator: Allocator, as_output: bool) -> OrtValue | None:
        """Allocate it on the device."""
        if not self.nbytes:
            return None
        memory = allocator.put(np.zeros(self.nbytes, np.uint8))
        for name, place in self._places.items():
            replace(place, memory=memory).bind(binding, name, as_output=as_output)
        return memory

    def views(self, data: Array) -> dict[str, Array]:
        return {
            name: np.ndarray(place.shape, place.dtype, data, place.offset)
            for name, place in self._places.items()
        }


@dataclass(frozen=True)
class _Bound:
    """A graph's buffers and run options for one set of sizes."""

    binding: IOBinding
    options: RunOptions
    inputs: _Buffer
    outputs: _Buffer
    upload: OrtValue
    download: OrtValue | None


class Launch:
    """A graph on a device. Each set of sizes has its own buffers, and its own CUDA graph."""

    def __init__(
        self, context: DeviceContext, name: str, part: Part, sizes: Sequence[Sizes]
    ) -> None:
        """List `sizes` from the smallest to the largest."""
        self.part, self.sizes, self._allocator = part, sizes, context.allocator
        self._name, self._device, self.replays = name, context.device, context.replays
        self._resident, graph = dict(part.resident), part.model.graph
        if counts := [each for each in graph.input if is_counting(each.name)]:
            longest = max(max(shape_of(each, own) or ()) for each in counts for own in sizes)
            numbers = context.table(np.arange(longest, dtype=np.int32))
            self._resident |= {each.name: numbers for each in counts}
        self._inputs = [each for each in graph.input if each.name not in self._resident]
        self._outputs = [each for each in graph.output if not each.name.endswith(".next")]
        self._bound: dict[int, _Bound] = {}
        context.launches.append(self)

    def run(
        self,
        sizes: Sizes,
        feed: Mapping[str, Array],
        waiting: AbstractContextManager[object] | None = None,
    ) -> dict[str, Array]:
        """Pad each input with zeros, and return the padded results. An absent input is zeros.

        `waiting` is entered for just the run, which releases the GIL.
        """
        with usage.timed(self._name), as_device_error():
            bound = self._bind(self.sizes.index(sizes))
            upload = np.zeros(bound.inputs.nbytes, np.uint8)
            for name, view in bound.inputs.views(upload).items():
                if (given := feed.get(name)) is not None:
                    view[tuple(map(slice, given.shape))] = given
            bound.upload.update_inplace(upload)
            with waiting or nullcontext():
                self._session.run_with_iobinding(bound.binding, bound.options)
            if bound.download is None:
                return {}
            download: Array = bound.download.numpy()
        # On a CPU it is a view, which the next run would overwrite.
        results = bound.outputs.views(download if self._device == "cuda" else download.copy())
        return {name.removesuffix(".result"): values for name, values in results.items()}

    def workspace_bytes(self) -> int:
        buffers = (_Buffer([*self._inputs, *self._outputs], each) for each in self.sizes)
        workspace = max(evaluated(self.part.model.graph.doc_string, each) for each in self.sizes)
        return workspace + sum(each.nbytes for each in buffers)

    def warm_up(self) -> None:
        for _ in range(_WARM_UP_ROUNDS):
            for sizes in reversed(self.sizes):
                self.run(sizes, {})

    @functools.cached_property
    def _session(self) -> sessions.Session:
        return open_on(self._device, self.part.model.SerializeToString(), self.replays)

    def _bind(self, number: int) -> _Bound:
        if number in self._bound:
            return self._bound[number]
        binding, options, sizes = self._session.io_binding(), RunOptions(), self.sizes[number]
        options.add_run_config_entry("gpu_graph_id", str(number))
        updated = {each.name for each in self._session.get_outputs()}
        for declared in self.part.model.graph.input:
            if tensor := self._resident.get(name := declared.name):
                seen = replace(tensor, shape=shape_of(declared, sizes) or tensor.shape)
                seen.bind(binding, name)
                if f"{name}.next" in updated:
                    seen.bind(binding, f"{name}.next", as_output=True)
        inputs, outputs = _Buffer(self._inputs, sizes), _Buffer(self._outputs, sizes)
        upload = inputs.bind(binding, self._allocator, as_output=False)
        download = outputs.bind(binding, self._allocator, as_output=True)
        self._bound[number] = _Bound(binding, options, inputs, outputs, upload, download)
        return self._bound[number]


def open_on(device: Device, graph: bytes, replays: bool) -> sessions.Session:
    if device == "cuda":
        return provider.open_session(graph, replays)
    return sessions.open_session(emulation.for_the_cpu(graph), threads=1)


@contextmanager
def as_device_error() -> Iterator[None]:
    """Treat any failure as the device's: shapes and memory are fixed, so no request causes one."""
    try:
        yield
    except (ConfigError, DeviceError):
        raise
    except Exception as error:
        raise DeviceError(f"the device failed: {first_line(error)}") from error
