"""Run graphs whose batch is the first N slots, so that a step gathers no state."""

import functools
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx.helper import make_tensor_value_info, np_dtype_to_tensor_dtype

from mynah_cluster.catalog import Device
from mynah_cluster.runtime.cuda.device import DeviceContext
from mynah_cluster.runtime.cuda.graphs import GraphSpec, Part, RowSpec
from mynah_cluster.runtime.cuda.launch import Launch, as_device_error, open_on
from mynah_cluster.runtime.cuda.tensors import Array, Tensor
from mynah_cluster.runtime.onnx.builder import HALF, Graph
from mynah_cluster.runtime.onnx.sessions import Session


def widths_up_to(most: int) -> list[int]:
    """Return the batch sizes that rows are padded to. They are few, so all can be warmed up."""
    ladder = [1, 2, 4, 8, 16, 32, 48, 64, 96, *range(128, 1024, 64)]
    while ladder[-1] < most:  # eight to each doubling, so padding stays under an eighth
        ladder.append(ladder[-1] + (1 << ladder[-1].bit_length() - 4))
    return [*(width for width in ladder if width < most), most]


def _context(device: Device | DeviceContext, slots: int) -> DeviceContext:
    return device if isinstance(device, DeviceContext) else DeviceContext(device, slots)


class DeviceState:
    """A model's weights and per-slot state in device memory."""

    def __init__(
        self, device: Device | DeviceContext, states: Mapping[str, RowSpec], slots: int
    ) -> None:
        self.context = _context(device, slots)
        self.device = self.context.device
        self.states = {
            name: self.context.state((slots, *row.shape), row.dtype) for name, row in states.items()
        }

    def weights_of(self, spec: GraphSpec) -> dict[str, Tensor]:
        return self.context.weights_of(spec)


class Program:
    """A `Launch` of a graph that has the input `upload`, and may have the output `download`."""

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
        self.widths, self._axis = widths, "slots" if download else "rows"
        for declared in spec.model.graph.output:
            if download and declared.name == "download":
                shape: list[int | str] = ["slots", *download.shape]
                kind = np_dtype_to_tensor_dtype(download.dtype)
                declared.CopyFrom(make_tensor_value_info("download", kind, shape))
        states = {name: device_state.states[name] for name in spec.states}
        part = Part(spec.model, device_state.weights_of(spec) | states | dict(tables))
        sizes = [{self._axis: width} for width in widths]
        self.launch = Launch(device_state.context, spec.path.stem, part, sizes)
        self.launch.replays = replays

    def width_for(self, rows: int) -> int:
        return self.widths[bisect_left(self.widths, rows)]

    def run(
        self, upload: Array, waiting: AbstractContextManager[object] | None = None, **more: Array
    ) -> Array:
        """Run the graph on `upload`. Return the download, which is empty if it has none."""
        results = self.launch.run({self._axis: len(upload)}, {"upload": upload, **more}, waiting)
        return results.get("download", upload[:0])


class PrefixBank:
    """An LRU cache, on the device, of the KV prefixes that rows copy, such as voices."""

    def __init__(
        self, device: Device | DeviceContext, entries: int, caches: int, spec: RowSpec
    ) -> None:
        context = _context(device, entries)
        self.tensor = context.state((entries * caches, *spec.shape), spec.dtype, fixed=1)
        self._device, self._caches, self._positions = context.device, caches, spec.shape[1]
        self._free = list(range(entries))
        self._entries: dict[object, int] = {}  # the last used comes last
        context.launches.append(self)

    def entry(self, key: object, prefix: NDArray[np.float32]) -> int:
        """Return a prefix's index, uploading it if it is absent.

        `prefix` is [layers, keys and values, heads, positions, head size].
        """
        if (entry := self._entries.pop(key, None)) is None:
            if not self._free:
                self._free.append(self._entries.pop(next(iter(self._entries))))
            with as_device_error():
                self._write(self._free[-1], prefix)
            entry = self._free.pop()  # after a failed write it stays free
        self._entries[key] = entry
        return entry

    def workspace_bytes(self) -> int:
        return 3 * self.tensor.rows(0, self._caches).nbytes

    def warm_up(self) -> None:
        self._write(0, np.zeros((1, self._caches, *self.tensor.shape[1:]), np.float32))

    @functools.cached_property
    def _writer(self) -> Session:
        return open_on(self._device, padding_graph().serialize(), replays=False)

    def _write(self, entry: int, prefix: NDArray[np.float32]) -> None:
        binding, pads = self._writer.io_binding(), np.zeros(8, np.int64)
        pads[-2] = self._positions - prefix.shape[3]
        binding.bind_cpu_input("prefix", prefix.reshape(-1, *prefix.shape[2:]))
        binding.bind_cpu_input("pads", pads)
        place = self.tensor.rows(entry * self._caches, (entry + 1) * self._caches)
        place.bind(binding, "padded", as_output=True)
        self._writer.run_with_iobinding(binding)


def padding_graph() -> Graph:
    graph = Graph(Path("pad"))
    prefix = graph.input("prefix", ["caches", "heads", "positions", "size"])
    graph.output("padded", prefix.to(HALF).op("Pad", graph.input("pads", [8], np.int64)))
    return graph
