"""Run graphs whose weights and state stay on a device between steps.

The device is a GPU, or else the CPU, which runs the same code for tests.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.external_data_helper import ExternalDataInfo
from onnx.helper import make_tensor_value_info, tensor_dtype_to_np_dtype
from onnxruntime import IOBinding, OrtValue, RunOptions

from mynah_cluster.catalog import Device
from mynah_cluster.errors import DeviceError, first_line
from mynah_cluster.runtime import usage
from mynah_cluster.runtime.onnx import cuda, sessions
from mynah_cluster.runtime.onnx.builder import HALF, Graph

Array = NDArray[Any]


def widths_up_to(most: int) -> list[int]:
    """Return the batch sizes that rows are padded to. They are few, so all can be warmed up."""
    ladder = [1, 2, 4, 8, 16, 32, 48, 64, 96, *range(128, most, 64)]
    return [*(width for width in ladder if width < most), most]


@dataclass(frozen=True)
class Tensor:
    """A view of device memory."""

    memory: OrtValue
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    offset: int = 0  # in bytes

    def rows(self, start: int, stop: int) -> "Tensor":
        row = self.dtype.itemsize * math.prod(self.shape[1:])
        shape = (stop - start, *self.shape[1:])
        return Tensor(self.memory, shape, self.dtype, self.offset + start * row)

    def bind(self, binding: IOBinding, name: str, *, as_output: bool = False) -> None:
        bind = binding.bind_output if as_output else binding.bind_input
        where = self.memory.device_name(), 0
        bind(name, *where, self.dtype.type, self.shape, self.memory.data_ptr() + self.offset)


def put(array: Array, device: Device) -> Tensor:
    return Tensor(OrtValue.ortvalue_from_numpy(array, device), array.shape, array.dtype)


def zeros(shape: Sequence[int], dtype: np.dtype[np.generic], device: Device) -> Tensor:
    return put(np.zeros(shape, dtype), device)


@dataclass(frozen=True)
class RowSpec:
    """The shape and type of one row of a graph's input or output."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @property
    def size(self) -> int:
        """The row's size in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


class GraphSpec:
    """A parsed ONNX file, with its weights turned into inputs so that graphs can share them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = onnx.load(path, load_external_data=False)
        graph = self.model.graph
        self.inputs = {each.name: _row_spec(each) for each in graph.input}
        carried = {each.name.removesuffix(".next") for each in graph.output}
        self.states = {name: row for name, row in self.inputs.items() if name in carried}
        self.weights = [each for each in graph.initializer if each.external_data]
        inline = [each for each in graph.initializer if not each.external_data]
        graph.input.extend(
            make_tensor_value_info(w.name, w.data_type, w.dims) for w in self.weights
        )
        graph.ClearField("initializer")
        graph.initializer.extend(inline)

    def stored_weights(self) -> Iterator[tuple[str, int, Array]]:
        """Yield each weight's name, its offset in the weights file, and its values."""
        for weight in self.weights:
            place, dtype = ExternalDataInfo(weight), tensor_dtype_to_np_dtype(weight.data_type)
            path, offset = self.path.with_name(place.location), place.offset or 0
            values = np.fromfile(path, dtype, math.prod(weight.dims), offset=offset)
            yield weight.name, offset, values.reshape(weight.dims)


class DeviceState:
    """A model's weights and per-slot state in device memory."""

    def __init__(self, device: Device, states: Mapping[str, RowSpec], slots: int) -> None:
        self.device = device
        self.states = {
            name: zeros((slots, *row.shape), row.dtype, device) for name, row in states.items()
        }
        self._weights: dict[int, OrtValue] = {}

    def weights_of(self, spec: GraphSpec) -> dict[str, Tensor]:
        """Return a graph's weights, uploading those that are not on the device yet."""
        found = {}
        for name, offset, values in spec.stored_weights():
            if offset not in self._weights:
                self._weights[offset] = put(values, self.device).memory
            found[name] = Tensor(self._weights[offset], values.shape, values.dtype)
        return found


@dataclass(frozen=True)
class _Bindings:
    """The bound buffers and run options for one batch width."""

    binding: IOBinding
    options: RunOptions
    upload: OrtValue
    download: OrtValue | None


class Program:
    """A graph with buffers bound for each batch width. A run does one copy in and one copy out."""

    def __init__(
        self,
        spec: GraphSpec,
        device_state: DeviceState,
        widths: Sequence[int],
        *,
        replays: bool,
        download: RowSpec | None = None,
        tables: Mapping[str, Tensor] = {},
    ) -> None:
        """Bind the graph. With a `download` it sees the first `width` slots, and otherwise all."""
        self.widths = widths
        self._name, self._device = spec.path.stem, device_state.device
        self._session = open_on(self._device, spec.model.SerializeToString(), replays)
        self._fixed = {**device_state.weights_of(spec), **tables}
        self._states = {name: device_state.states[name] for name in spec.states}
        self._upload, self._download = spec.inputs["upload"], download
        self._bound = {width: self._bind(width) for width in widths}

    def width_for(self, rows: int) -> int:
        return self.widths[bisect_left(self.widths, rows)]

    def run(self, upload: Array) -> Array:
        """Run the graph on `upload`. Return the download, which is empty if it has none."""
        bound = self._bound[len(upload)]
        with usage.timed(self._name), _as_device_error():
            bound.upload.update_inplace(upload)
            self._session.run_with_iobinding(bound.binding, bound.options)
            download: Array = bound.download.numpy() if bound.download else upload[:0]
        return download if self._device == "cuda" else download.copy()  # on a CPU it is a view

    def _bind(self, width: int) -> _Bindings:
        binding, options = self._session.io_binding(), RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(width))
        for name, tensor in self._fixed.items():
            tensor.bind(binding, name)
        for name, state in self._states.items():
            seen = state.rows(0, width) if self._download else state
            seen.bind(binding, name)
            seen.bind(binding, f"{name}.next", as_output=True)
        upload = zeros((width, *self._upload.shape), self._upload.dtype, self._device)
        upload.bind(binding, "upload")
        if self._download is None:
            return _Bindings(binding, options, upload.memory, None)
        download = zeros((width, *self._download.shape), self._download.dtype, self._device)
        download.bind(binding, "download", as_output=True)
        return _Bindings(binding, options, upload.memory, download.memory)


class PrefixBank:
    """An LRU cache, on the device, of the KV prefixes that rows start from, such as voices."""

    def __init__(self, device: Device, entries: int, caches: int, spec: RowSpec) -> None:
        self.tensor = zeros((entries * caches, *spec.shape), spec.dtype, device)
        self._caches, self._positions = caches, spec.shape[1]
        self._free = list(range(entries))
        self._entries: dict[object, int] = {}  # the last used comes last
        self._writer = open_on(device, padding_graph().serialize(), replays=False)

    def entry(self, key: object, prefix: NDArray[np.float32]) -> int:
        """Return a prefix's index, uploading it if it is absent.

        `prefix` is [layers, keys and values, heads, positions, head size].
        """
        if (entry := self._entries.pop(key, None)) is None:
            if not self._free:
                self._free.append(self._entries.pop(next(iter(self._entries))))
            with _as_device_error():
                self._write(self._free[-1], prefix)
            entry = self._free.pop()  # after a failed write it stays free
        self._entries[key] = entry
        return entry

    def _write(self, entry: int, prefix: NDArray[np.float32]) -> None:
        binding, pads = self._writer.io_binding(), np.zeros(8, np.int64)
        pads[-2] = self._positions - prefix.shape[3]
        binding.bind_cpu_input("prefix", prefix.reshape(-1, *prefix.shape[2:]))
        binding.bind_cpu_input("pads", pads)
        place = self.tensor.rows(entry * self._caches, (entry + 1) * self._caches)
        place.bind(binding, "padded", as_output=True)
        self._writer.run_with_iobinding(binding)


@contextmanager
def _as_device_error() -> Iterator[None]:
    """Treat any failure as the device's: shapes and memory are fixed, so no request causes one."""
    try:
        yield
    except Exception as error:
        raise DeviceError(f"the device failed: {first_line(error)}") from error


def padding_graph() -> Graph:
    graph = Graph(Path("pad"))
    prefix = graph.input("prefix", ["caches", "heads", "positions", "size"])
    graph.output("padded", prefix.to(HALF).op("Pad", graph.input("pads", [8], np.int64)))
    return graph


def open_on(device: Device, graph: bytes, replays: bool) -> sessions.Session:
    return (
        cuda.open_session(graph, replays) if device == "cuda" else sessions.open_session(graph, 1)
    )


def _row_spec(declared: onnx.ValueInfoProto) -> RowSpec:
    tensor = declared.type.tensor_type
    shape = tuple(dimension.dim_value for dimension in tensor.shape.dim[1:])
    return RowSpec(shape, tensor_dtype_to_np_dtype(tensor.elem_type))
