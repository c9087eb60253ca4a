"""The back end interface: all that a model knows of the hardware.

A back end compiles a graph into files at conversion, and workers load those as a `Program`. Each
row is a `Stream`, which is fed its frames whole or in pieces. A row's outputs depend only on its
own inputs and on where they were cut: never on the batch, the threads or the clock.

An autoregressive model is compiled as a `Stepper` instead, which `stepper.py` describes.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from msgspec import Struct

from mynah_cluster.catalog import ModelCard, Precision
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import (
    Attention,
    BidirectionalAttention,
    CrossAttention,
    Graph,
    Tensor,
)

if TYPE_CHECKING:
    from mynah_cluster.runtime.depth import DepthLoop, DepthModel, DepthTables
    from mynah_cluster.runtime.stepper import Stepper

Result = TypeVar("Result")
Sliced = Generator[None, None, Result]  # work that yields after each slice of bounded time
Arrays = Mapping[str, Floats]

_PACKAGES = {"f32": "onnx", "mixed": "kernels", "int8": "kernels", "f16": "cuda"}


@dataclass(eq=False)
class Stream:
    """One row's position in a program, and the state kept from its earlier frames."""

    frames: int = 0
    takes_more: bool = True  # False during a run, after an abandoned one, and after the last feed
    state: Any = field(default=None, repr=False)  # the back end's own


@dataclass(frozen=True)
class Feed:
    """The next frames of a stream. Vector inputs must be repeated in every feed."""

    inputs: Arrays
    stream: Stream = field(default_factory=Stream)
    is_last: bool = True

    def complete(self) -> None:
        """Record that the run has brought the stream's state up to this feed's end."""
        self.stream.takes_more = not self.is_last


class Program(Protocol):
    """A compiled graph."""

    lag: int  # how many frames the outputs trail the inputs

    def run(self, feeds: Sequence[Feed]) -> Sliced[list[Arrays]]:
        """Return each feed's next output positions, yielding between slices of the work.

        Runs of different streams may be interleaved. Abandoning a run ends its streams.
        """

    def peak_bytes(self, frames: int) -> int:
        """Estimate the memory that a run needs for a whole feed of this length."""


class Compiler(Protocol):
    """The interface of a back end's `compiler` module. Workers never import it."""

    def identity(self) -> str:
        """Return a cache key for what the compiled files depend on, besides the graph and code."""

    def bytes_per_weight(self) -> int:
        """Return the size of a compiled weight, unless its layer has `int8`."""

    def compile_graph(self, graph: Graph, stem: Path) -> None:
        """Compile a graph to files whose names begin with `stem`."""

    def compile_stepper(self, graph: Graph, stem: Path, frames: int = 1) -> None:
        """Compile a causal graph. If it has a convolution, each run must be of `frames` frames."""

    def compile_fused_depth(self, model: "DepthModel", stem: Path) -> None:
        """Compile what runs a whole depth loop in one launch."""


class Shape(Struct, frozen=True):
    """The size of an input or an output, as in `Tensor`."""

    channels: int
    rate: int
    extra: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Shape":
        return cls(tensor.channels, tensor.rate, tensor.extra)


class Signature(Struct, frozen=True):
    """A program's input shapes, and whether it can be fed in pieces."""

    inputs: dict[str, Shape]
    can_stream: bool
    most_frames: int | None = None  # that its attention has room for

    @classmethod
    def of(cls, graph: Graph) -> "Signature":
        if any(isinstance(x.op, Attention | CrossAttention) for x in graph.tensors):
            raise ValueError("a graph with causal attention must be compiled as a stepper")
        ops = (x.op for x in graph.tensors)
        limits = [op.heads.positions for op in ops if isinstance(op, BidirectionalAttention)]
        inputs = {name: Shape.of(x) for name, x in graph.inputs.items()}
        return cls(inputs, graph.can_stream, min(limits, default=None))

    def advance(self, feed: Feed) -> tuple[int, int]:
        """Validate a feed and advance its stream. Return the frame count before and after."""
        stream = feed.stream
        if not (stream.takes_more and (feed.is_last or self.can_stream)):
            raise ValueError("this stream cannot take a further piece")
        name, shape = next((name, each) for name, each in self.inputs.items() if each.rate)
        frames = (len(feed.inputs[name]) - shape.extra * feed.is_last) // shape.rate
        for name, shape in self.inputs.items():
            positions = shape.rate * frames + shape.extra * (feed.is_last or not shape.rate)
            if frames < 0 or feed.inputs[name].shape != (positions, shape.channels):
                wanted, given = (positions, shape.channels), feed.inputs[name].shape
                raise ValueError(f"{name} must have the shape {wanted}, not {given}")
        if not stream.frames + frames:
            raise ValueError("a stream's first feed needs a frame")
        if frames > (self.most_frames or frames):
            raise ValueError(f"a feed has room for {self.most_frames} frames, not {frames}")
        before, stream.takes_more = stream.frames, False
        stream.frames += frames
        return before, stream.frames


def compiler(precision: Precision) -> Compiler:
    return cast(Compiler, _module(precision, "compiler"))


def loading(card: ModelCard, slots: int) -> AbstractContextManager[object]:
    """Return the context in which to load a model's graphs, which gives them their device."""
    if card.precision != "f16":
        return nullcontext()
    return cast(AbstractContextManager[object], _module("f16", "device").loading(card, slots))


def load(precision: Precision, stem: Path, threads: int) -> Program:
    return cast(Program, _module(precision, "program").load(stem, threads))


def load_stepper(precision: Precision, stem: Path, slots: int, threads: int) -> "Stepper":
    return cast("Stepper", _module(precision, "stepper").load(stem, slots, threads))


def load_fused_depth(
    precision: Precision, stem: Path, stepwise: Path, tables: "DepthTables", rows: int, threads: int
) -> "DepthLoop":
    """Load a fused depth loop. It may use the stepwise loop's files, which are at `stepwise`."""
    loop = _module(precision, "depth").load(stem, stepwise, tables, rows, threads)
    return cast("DepthLoop", loop)


def _module(precision: Precision, name: str) -> ModuleType:
    return import_module(f"{__package__}.{_PACKAGES[precision]}.{name}")


def finished(work: Sliced[Result]) -> Result:
    """Run sliced work to its end, and return its result."""
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return cast(Result, stop.value)


def coarser(work: Sliced[Result], slices: int) -> Sliced[Result]:
    """Do sliced work in longer slices, each of which is this many of its own."""
    try:
        while True:
            for _ in range(slices):
                next(work)
            yield
    except StopIteration as stop:
        return cast(Result, stop.value)
