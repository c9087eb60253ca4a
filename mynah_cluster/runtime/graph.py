"""A model as a graph of a few operators. `layers` builds one, and a back end compiles it.

A tensor is one row's float32 values, as [positions, channels]. A graph is given some number of
frames, and each tensor has `rate * frames + extra` positions. A tensor of rate 0 is a vector: its
one position is broadcast to all. A tensor of one channel is likewise broadcast to every channel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

import numpy as np

from mynah_cluster.runtime.arrays import Floats

Unary = Literal[
    "elu", "exact_gelu", "exp", "gelu", "sigmoid", "silu", "sin", "sin_squared", "sqrt", "tanh"
]
Binary = Literal["add", "sub", "mul", "div", "leaky_relu", "max", "min"]


@dataclass(frozen=True, eq=False)
class Deferred:
    """Weights that are read only as their layer is compiled, so that a large graph holds none."""

    shape: tuple[int, ...]
    read: Callable[[], Floats]


@dataclass(frozen=True)
class Input:
    """An input of the graph."""

    name: str


@dataclass(frozen=True, eq=False)
class Constant:
    """A vector that is known at conversion."""

    values: Floats


@dataclass(frozen=True)
class Elementwise:
    """An elementwise function of the sources. For "leaky_relu" the second is the slope."""

    function: Unary | Binary


@dataclass(frozen=True)
class Slice:
    """Consecutive channels of the source."""

    start: int


@dataclass(frozen=True)
class Flip:
    """The source's channels in reverse order."""


@dataclass(frozen=True)
class Concat:
    """The concatenation of the sources' channels."""


@dataclass(frozen=True)
class Reflect:
    """The source with a copy of its second position put before its first."""


@dataclass(frozen=True, eq=False)
class Conv:
    """A convolution over positions, with zeros beyond both ends."""

    stored: Floats | Deferred  # [outputs, inputs, taps]
    bias: Floats
    stride: int
    dilation: int
    padding: tuple[int, int]
    precise: bool  # whether the products must be in float32
    int8: bool = False  # whether the weights of a linear layer may be rounded to 8 bits

    @property
    def taps(self) -> int:
        return int(self.stored.shape[2])

    @property
    def weight(self) -> Floats:
        """The weights. Deferred ones are read again each time."""
        if isinstance(self.stored, Deferred):
            return np.asarray(self.stored.read(), np.float32).reshape(self.stored.shape)
        return self.stored


@dataclass(frozen=True, eq=False)
class DepthwiseConv:
    """A causal convolution of each channel by itself."""

    weight: Floats  # [channels, 1, taps]
    bias: Floats


@dataclass(frozen=True, eq=False)
class ConvTranspose:
    """A transposed convolution, with `padding` positions cut from the two ends of its result."""

    weight: Floats  # [inputs, outputs, taps]
    bias: Floats
    stride: int
    padding: tuple[int, int]
    precise: bool


@dataclass(frozen=True, eq=False)
class GroupedUpsample:
    """A causal transposed convolution in which each output reads its own group of channels."""

    weight: Floats  # [inputs, 1, taps], with two taps for each of the stride's positions
    bias: Floats

    @property
    def stride(self) -> int:
        return int(self.weight.shape[2]) // 2


@dataclass(frozen=True)
class Moments:
    """A vector of each channel's mean over all positions, followed by each one's variance."""


@dataclass(frozen=True, eq=False)
class LayerNorm:
    """Each position's channels, normalised and then scaled and shifted."""

    scale: Floats
    shift: Floats
    epsilon: float


@dataclass(frozen=True, eq=False)
class RmsNorm:
    """Each run of `size` channels of a position, divided by its root mean square and scaled."""

    scale: Floats  # of every channel
    size: int
    epsilon: float


@dataclass(frozen=True)
class Heads:
    """The shape and options of a transformer's self-attention."""

    count: int
    size: int
    positions: int  # the maximum sequence length
    max_period: float | None = None  # the base of the rotary position embedding, if there is one
    window: int | None = None
    # The scales of an int8 cache, as [layers, keys and values, heads, 1, head size].
    scales: Floats | None = field(default=None, repr=False)
    group: int = 1  # the query heads that share each head of keys and values
    # Of each pair of channels, in radians a position. They take the place of `max_period`.
    frequencies: tuple[float, ...] = field(default=(), repr=False)

    @property
    def is_rotary(self) -> bool:
        return bool(self.max_period or self.frequencies)

    @property
    def kv_count(self) -> int:
        return self.count // self.group

    @property
    def packed_channels(self) -> int:
        """The width of a position's queries, keys and values, side by side."""
        return (self.count + 2 * self.kv_count) * self.size

    def angles(self) -> Floats:
        """Compute rotary angles in float32, as in training: their rounding matters when late."""
        frequencies = np.array(self.frequencies, np.float32)
        if self.max_period:
            pairs = np.arange(self.size // 2, dtype=np.float32)
            frequencies = np.exp(pairs * np.float32(-2 * np.log(self.max_period) / self.size))
        return np.arange(self.positions, dtype=np.float32)[:, None] * frequencies


@dataclass(frozen=True, eq=False)
class Attention:
    """Causal self-attention of packed queries, keys and values, with layer `layer` of a cache."""

    heads: Heads
    layer: int


@dataclass(frozen=True, eq=False)
class BidirectionalAttention:
    """Self-attention of packed queries, keys and values, which also sees later positions."""

    heads: Heads
    reach: tuple[int, int]  # how many positions before its own, and after it, a query sees


@dataclass(frozen=True, eq=False)
class CrossAttention:
    """One head's attention to layer `layer` of a row's memory, followed by its probabilities.

    The sources are the queries and, optionally, a bias of the scores.
    """

    heads: Heads
    layer: int


Operator = (
    (Input | Constant | Elementwise | Slice | Flip | Concat | Reflect)
    | (Conv | ConvTranspose | DepthwiseConv | GroupedUpsample)
    | (Moments | LayerNorm | RmsNorm | Attention | BidirectionalAttention | CrossAttention)
)


@dataclass(frozen=True, eq=False)
class Tensor:
    """The result of an operator. Arithmetic on it makes further tensors."""

    op: Operator
    sources: tuple[Tensor, ...] = field(repr=False)
    channels: int
    rate: int = 0
    extra: int = 1
    number: int = field(default_factory=count().__next__)  # tensors are computed in this order

    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to us

    @property
    def is_vector(self) -> bool:
        return self.rate == 0

    def __add__(self, other: Operand) -> Tensor:
        return elementwise("add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return elementwise("sub", self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return elementwise("mul", self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return elementwise("div", self, other)

    def __getitem__(self, channels: slice) -> Tensor:
        start, stop, step = channels.indices(self.channels)
        if step != 1 or start >= stop:
            raise ValueError(f"{channels} is not a run of {self.channels} channels")
        if stop - start == self.channels:
            return self
        return Tensor(Slice(start), (self,), stop - start, self.rate, self.extra)


Operand = Tensor | Floats | float


def elementwise(function: Unary | Binary, *operands: Operand) -> Tensor:
    sources = tuple(each if isinstance(each, Tensor) else constant(each) for each in operands)
    channels = max(source.channels for source in sources)
    if any(source.channels not in (1, channels) for source in sources):
        raise ValueError(f"{function} of {[source.channels for source in sources]} channels")
    sequences = [source for source in sources if not source.is_vector]
    return Tensor(Elementwise(function), sources, channels, *common_length(sequences or sources))


def constant(values: Floats | float) -> Tensor:
    vector = np.asarray(values, np.float32).ravel()
    return Tensor(Constant(vector), (), len(vector))


def common_length(tensors: Iterable[Tensor]) -> tuple[int, int]:
    """Return the rate and the extra positions that these tensors share, or raise ValueError."""
    lengths = {(tensor.rate, tensor.extra) for tensor in tensors}
    if len(lengths) != 1:
        raise ValueError(f"tensors of different lengths meet: {sorted(lengths)}")
    return lengths.pop()


class Graph:
    """The tensors that some outputs depend on, in the order in which they were made."""

    def __init__(self, **outputs: Tensor) -> None:
        found, pending = set(outputs.values()), list(outputs.values())
        while pending:
            unseen = set(pending.pop().sources) - found
            found |= unseen
            pending += unseen
        self.outputs = outputs
        self.tensors = sorted(found, key=lambda tensor: tensor.number)
        self.inputs: dict[str, Tensor] = {}
        for x in self.tensors:
            if isinstance(x.op, Input) and self.inputs.setdefault(x.op.name, x) is not x:
                raise ValueError(f"two inputs are named {x.op.name}")

    @property
    def can_stream(self) -> bool:
        """Whether its frames may come in pieces."""
        needs_all = Moments | Reflect | BidirectionalAttention
        return not any(isinstance(tensor.op, needs_all) for tensor in self.tensors)
