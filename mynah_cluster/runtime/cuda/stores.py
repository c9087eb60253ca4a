"""State on the device that the host fills by index: an attention cache's pages, and memories."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.cuda.device import DeviceContext
from mynah_cluster.runtime.cuda.graphs import Assembly, RowSpec
from mynah_cluster.runtime.cuda.launch import Launch, powers_of_two, width_for
from mynah_cluster.runtime.cuda.pages import PAGE, PageTable, pages_for
from mynah_cluster.runtime.cuda.tensors import Array
from mynah_cluster.runtime.onnx.builder import Value
from mynah_cluster.runtime.onnx.slots import KINDS
from mynah_cluster.runtime.stepper import CacheShape

_PAGES_A_LAUNCH = 4
_COPIES_A_LAUNCH = 32


def names_of(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}{kind}.{layer}" for layer in range(layers) for kind in KINDS]


def scatter_places(index: Value, shape: Sequence[int]) -> Value:
    """Give each element of some rows its row's index, for ScatterElements.

    CUDA's ScatterND would give a whole row to one thread.
    """
    return index.reshape(-1, *[1] * len(shape)).op("Expand", np.array([1, *shape]))


class Store:
    """Several tensors of one shape, whose entries are written, read or copied in all at once."""

    def __init__(
        self, context: DeviceContext, names: Sequence[str], entry: RowSpec, own: int, more: int
    ) -> None:
        """Reserve the slots' `own` entries, and a fixed number `more`."""
        self._context, self._entry = context, entry
        shape, fixed = (own + more, *entry.shape), more / (own + more)
        self.tensors = {name: context.state(shape, entry.dtype, fixed) for name in names}

    def writer(self, most: int) -> Launch:
        """Build the launch that puts `values`, as [tensors, rows, ...], at the entries `to`."""
        graph, entry = Assembly("write"), self._entry
        values = graph.input("values", [len(self.tensors), "rows", *entry.shape], entry.dtype)
        return self._scatter(graph, lambda number, _: values.take(np.array(number)), most)

    def copier(self, most: int) -> Launch:
        """Build the launch that copies the entries `from` to the entries `to`."""
        graph = Assembly("copy")
        sources = graph.input("from", ["rows"], np.int32)
        return self._scatter(graph, lambda _, tensor: tensor.take(sources), most)

    def reader(self, most: int) -> Launch:
        """Build the launch that returns each tensor's entries `from`, under its name."""
        graph = Assembly("read")
        sources = graph.input("from", ["rows"], np.int32)
        for name, tensor in self.tensors.items():
            found = graph.resident(name, tensor).take(sources)
            graph.output(f"{name}.result", found, ["rows", *self._entry.shape])
        return self._launch(graph, most)

    def _scatter(self, graph: Assembly, values: Callable[[int, Value], Value], most: int) -> Launch:
        places = scatter_places(graph.input("to", ["rows"], np.int32), self._entry.shape)
        for number, (name, tensor) in enumerate(self.tensors.items()):
            state = graph.resident(name, tensor)
            graph.carry(state, state.op("ScatterElements", places, values(number, state), axis=0))
        return self._launch(graph, most)

    def _launch(self, graph: Assembly, most: int) -> Launch:
        sizes = [{"rows": width} for width in powers_of_two(most)]
        return Launch(self._context, "cache", graph.part(), sizes)


class PagedCache:
    """An attention cache in pages, with the table that says whose they are."""

    def __init__(
        self, context: DeviceContext, shape: CacheShape, slots: int, pages: int, more: int = 0
    ) -> None:
        """Reserve `pages` for the slots, and a fixed number `more`. Any row may use any."""
        self.table = PageTable(slots, shape.positions, pages + more)
        self._shape, self._scales = shape, shape.scale_array()
        self._dtype = np.dtype(np.float16 if self._scales is None else np.int8)
        page = RowSpec((PAGE, shape.heads, shape.size), self._dtype)
        store = Store(context, names_of("", shape.layers), page, pages, more + 1)
        self.tensors = store.tensors
        self._write, self._read = store.writer(_PAGES_A_LAUNCH), store.reader(_PAGES_A_LAUNCH)
        self._copy = store.copier(_COPIES_A_LAUNCH)
        self._copies: dict[int, tuple[int, int]] = {}  # by slot, until the next `flush`

    def packed(self, cache: Floats) -> Array:
        """Convert keys and values to [tensors, pages, positions, heads, head size]."""
        if self._scales is not None:
            cache = np.rint(cache / self._scales).clip(-127, 127)
        *_, heads, positions, size = cache.shape
        pages = np.zeros((len(self.tensors), pages_for(positions) * PAGE, heads, size), self._dtype)
        with np.errstate(over="ignore"):  # the row that reads it fails, with that reason
            pages[:, :positions] = cache.reshape(-1, heads, positions, size).swapaxes(1, 2)
        return pages.reshape(len(pages), -1, PAGE, heads, size)

    def start(
        self,
        slot: int,
        positions: int,
        key: Hashable = None,
        length: int = 0,
        packed: Callable[[], Array] | None = None,
        ring: int | None = None,
    ) -> bool:
        """Begin a row as `PageTable.place` does. `packed` gives its prefix, if that is needed."""
        self.release(slot)
        if (placement := self.table.place(slot, positions, key, length, ring)) is None:
            return False
        if packed and placement.fill:
            values = packed()
            for first in range(0, len(placement.fill), _PAGES_A_LAUNCH):
                some = slice(first, first + _PAGES_A_LAUNCH)
                _run(self._write, to=np.array(placement.fill[some]), values=values[:, some])
        if placement.copy:
            self._copies[slot] = placement.copy
        return True

    def release(self, slot: int) -> None:
        self._copies.pop(slot, None)
        self.table.release(slot)

    def flush(self) -> None:
        """Finish starting the new rows, all together. Call it before they run."""
        copies, self._copies = np.array(list(self._copies.values())), {}
        for first in range(0, len(copies), _COPIES_A_LAUNCH):
            sources, targets = copies[first : first + _COPIES_A_LAUNCH].T
            _run(self._copy, **{"from": sources, "to": targets})

    def read(self, slot: int, length: int) -> Floats:
        """Return a row's first `length` keys and values, in the shape of `CacheShape.of_length`."""
        self.flush()
        pages, parts = self.table.rows[slot, : pages_for(length)], []
        for first in range(0, len(pages), _PAGES_A_LAUNCH):
            found = _run(self._read, **{"from": pages[first : first + _PAGES_A_LAUNCH]})
            parts.append(np.stack([found[name] for name in self.tensors]))
        layers, _, heads, _, size = self._shape.of_length(length)
        stored = np.concatenate(parts, axis=1).reshape(layers, 2, -1, heads, size)[:, :, :length]
        cache: Floats = stored.swapaxes(2, 3).astype(np.float32)
        return cache if self._scales is None else cache * self._scales


def _run(launch: Launch, **feed: Array) -> Mapping[str, Array]:
    return launch.run({"rows": width_for(len(next(iter(feed.values()))))}, feed)
