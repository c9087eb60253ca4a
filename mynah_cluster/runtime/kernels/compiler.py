"""Compile a graph to its machine code, its packed weights, and the layout that joins them."""

import hashlib
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import llvmlite
import msgspec

from mynah_cluster.runtime.backend import Shape, Signature
from mynah_cluster.runtime.depth import DepthModel
from mynah_cluster.runtime.graph import Constant, Conv, Graph, Tensor
from mynah_cluster.runtime.kernels import driver, native, sampler, tiles
from mynah_cluster.runtime.kernels.code import Code, Module, Pointer, Value
from mynah_cluster.runtime.kernels.context import (
    Context,
    External,
    Kernel,
    OfRow,
    Partials,
    Reference,
    Table,
)
from mynah_cluster.runtime.kernels.fusion import fuse
from mynah_cluster.runtime.kernels.layout import Buffer, Call, Extent, Layout, Operand, aligned
from mynah_cluster.runtime.kernels.selection import Usage, select
from mynah_cluster.runtime.stepper import StepSignature
from mynah_cluster.runtime.windows import Window, steps_behind

# The frames of a feed for which the forms of convolution are chosen.
_USUAL_PIECE, _USUAL_WHOLE = 48, 100


def identity() -> str:
    return f"{tiles.chosen()} {llvmlite.__version__}"


def bytes_per_weight() -> int:
    return 2 if tiles.chosen().is_integer else 4


def compile_graph(graph: Graph, stem: Path) -> None:
    usage = Usage(_USUAL_PIECE if graph.can_stream else _USUAL_WHOLE)
    _compile(graph, stem, Signature.of(graph), usage)


def compile_stepper(graph: Graph, stem: Path, frames: int = 1) -> None:
    signature = StepSignature.of(graph, frames)
    _compile(graph, stem, signature, Usage(frames, signature))


def compile_fused_depth(model: DepthModel, stem: Path) -> None:
    """Compile the kernels between the graphs, which are all that the stepwise loop's code lacks."""
    module = Module()
    sampler.define(module, model)
    stem.with_suffix(".o").write_bytes(native.object_code(str(module.ir), tiles.chosen()))


def _compile(graph: Graph, stem: Path, signature: Signature | StepSignature, usage: Usage) -> None:
    tile, steps, module = tiles.chosen(), fuse(graph), Module()
    stored = {step.result for step in steps}
    driver.define(module)
    measuring: dict[Tensor, Kernel] = {}  # the others are dropped, and their weights with them
    scratch = 0
    with stem.with_suffix(".weights").open("wb") as weights:
        weights.write(bytes(aligned(1)))  # an empty file cannot be mapped
        linker = _Linker(list(graph.inputs), weights)
        for step in steps:
            kernel = select(step, tile, stored, measuring, usage)
            linker.add(kernel, _define(module, kernel))
            scratch = max(scratch, kernel.scratch_bytes)
            if step.is_measured:
                measuring[step.result] = kernel
    outputs = {name: (linker.numbers[x], Shape.of(x)) for name, x in graph.outputs.items()}
    layout = Layout(tile.name, linker.buffers, linker.calls, outputs, scratch)
    stem.with_suffix(".signature").write_bytes(msgspec.json.encode(signature))
    stem.with_suffix(".layout").write_bytes(msgspec.json.encode(layout))
    stem.with_suffix(".o").write_bytes(native.object_code(str(module.ir), tile))


def _define(module: Module, kernel: Kernel) -> str:
    def write(code: Code, task: Pointer, scratch: Pointer, share: Value, shares: Value) -> None:
        kernel.write(Context(kernel, code, task), scratch, share, shares)

    return module.define(type(kernel).__name__, write, *driver.KERNEL_PARAMETERS)


@dataclass
class _Linker:
    """Assigns a location to each kernel operand, and a lag and history to each stored tensor."""

    inputs: list[str]
    weights: BinaryIO
    numbers: dict[Reference, int] = field(default_factory=dict)
    buffers: list[Buffer] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    offsets: dict[bytes, int] = field(default_factory=dict)

    def add(self, kernel: Kernel, function: str) -> None:
        anchor, result, window = kernel.step.anchor, kernel.step.result, kernel.window
        windowed = {each for source in anchor.sources for each in _loaded(source, kernel.stored)}
        reads = [(each, window) for each in windowed]
        if result is not anchor:
            reads += [(each, Window()) for each in _loaded(result, kernel.stored - {result})]
        buffers = [
            (self.buffers[self.numbers[x]], read_window)
            for x, read_window in reads
            if not x.is_vector
        ]
        rate, extra = result.rate // window.spread, result.extra // window.spread
        lag = steps_behind(
            extra, ((read_window, buffer.extent.lag) for buffer, read_window in buffers)
        )
        steps = Extent(rate, extra, lag)
        for buffer, read_window in buffers:
            buffer.history = max(buffer.history, read_window.history(lag, buffer.extent.lag))

        row_bytes = 4 * result.channels
        extent = Extent(result.rate, result.extra, lag * window.spread)
        writes = [self._new(result, Buffer(extent, row_bytes))]
        if kernel.step.is_measured:
            partials = Buffer(steps, 2 * row_bytes * window.spread, positions_a_row=kernel.block)
            writes.append(self._new(Partials(result), partials))
        source = anchor.sources[0] if anchor.sources else anchor
        operands = list(map(self._operand, kernel.operands))
        kernel.operands.clear()  # the packed weights are in the file now
        limit = Extent(source.rate, source.extra)
        traits = kernel.block, kernel.cost, kernel.is_positionwise
        self.calls.append(Call(function, operands, writes, steps, limit, *traits))

    def _new(self, reference: Reference, buffer: Buffer) -> int:
        self.numbers[reference] = len(self.buffers)
        self.buffers.append(buffer)
        return self.numbers[reference]

    def _operand(self, reference: Reference) -> Operand:
        match reference:
            case External(name):
                return Operand("input", self.inputs.index(name))
            case Table(values) | Tensor(op=Constant(values)):
                return Operand("weights", self._store(values.tobytes()))
            case OfRow(row_field, offset):
                return Operand(row_field, offset)
        return Operand("buffer", self.numbers[reference])

    def _store(self, data: bytes) -> int:
        """Return the offset of these bytes in the weights file, where equal tables are one."""
        if (digest := hashlib.sha256(data).digest()) not in self.offsets:
            self.offsets[digest] = self.weights.tell()
            self.weights.write(data.ljust(aligned(len(data)), b"\0"))
        return self.offsets[digest]


def _loaded(tensor: Tensor, stored: Set[Tensor]) -> Iterator[Tensor]:
    """Yield the stored tensors that computing this one loads, stopping at a fused convolution."""
    if tensor in stored:
        yield tensor
    elif not isinstance(tensor.op, Conv):
        for source in tensor.sources:
            yield from _loaded(source, stored)
