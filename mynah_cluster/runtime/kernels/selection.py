"""Choose each step's kernel, and for a convolution its form and its block size.

The choice rests on shapes alone. Costs are in multiply-adds of a large matrix product, and were
fitted to the times of Kokoro's and Piper's layers.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from mynah_cluster.runtime import graph
from mynah_cluster.runtime.graph import Tensor
from mynah_cluster.runtime.kernels import hartley
from mynah_cluster.runtime.kernels.attention import CrossAttentionKernel, SelfAttentionKernel
from mynah_cluster.runtime.kernels.bidirectional import BidirectionalKernel
from mynah_cluster.runtime.kernels.cache import CacheFormat
from mynah_cluster.runtime.kernels.context import Kernel
from mynah_cluster.runtime.kernels.convolution import Convolution, restated
from mynah_cluster.runtime.kernels.depthwise import DepthwiseKernel
from mynah_cluster.runtime.kernels.direct import DirectKernel
from mynah_cluster.runtime.kernels.fourier import FourierKernel
from mynah_cluster.runtime.kernels.fusion import Step
from mynah_cluster.runtime.kernels.linear import LinearKernel
from mynah_cluster.runtime.kernels.moments import MomentsKernel
from mynah_cluster.runtime.kernels.pointwise import MapKernel, NormKernel
from mynah_cluster.runtime.kernels.tiles import Tile
from mynah_cluster.runtime.kernels.upsample import GroupedUpsampleKernel
from mynah_cluster.runtime.stepper import StepSignature
from mynah_cluster.runtime.windows import Window, window_of

# A layer with fewer multiply-adds a frame would gain no time from integers, only lose precision.
LEAST_INTEGER_MACS = 65_000
_PASS = 45  # reading or writing a value, with the arithmetic that is fused there
_TRANSFORM = 22  # one value of a tile, either way
_FETCH = 25  # a weight, from memory
_MAX_REUSES = 120  # of a weight, before it has left the cache
_FOURIER_SIZES = (8, 12, 16, 24, 32)
_TILES_PER_BLOCK = 30
_STEPS_PER_BLOCK = 96
_POSITIONS_PER_LINEAR_BLOCK = 64
_LARGE_MATRIX = 128  # on each side. For a smaller one, the terms of Winograd's form cost too much


@dataclass(frozen=True)
class Usage:
    """How a graph will be run."""

    frames: int  # in a typical run
    stepper: StepSignature | None = None


def select(
    step: Step, tile: Tile, stored: Set[Tensor], earlier: Mapping[Tensor, Kernel], usage: Usage
) -> Kernel:
    anchor, stepper = step.anchor, usage.stepper
    cost = _PASS * (anchor.channels + sum(source.channels for source in anchor.sources))
    match op := anchor.op:
        case graph.Conv() | graph.ConvTranspose():
            return _convolution(step, tile, stored, usage)
        case graph.DepthwiseConv():
            return DepthwiseKernel(step, tile, stored, window_of(op), cost=cost)
        case graph.GroupedUpsample():
            return GroupedUpsampleKernel(step, tile, stored, window_of(op), cost=cost * op.stride)
        case graph.Attention() if stepper and stepper.cache:
            # One block, since a position reads the keys that those before it have just stored.
            cache, block = CacheFormat.of(stepper.cache, tile), op.heads.positions
            return SelfAttentionKernel(step, tile, stored, block=block, op=op, cache=cache)
        case graph.CrossAttention() if stepper and stepper.memory:
            cache = CacheFormat.of(stepper.memory, tile)
            return CrossAttentionKernel(step, tile, stored, block=8, op=op, cache=cache)
        case graph.BidirectionalAttention():
            cost += 2 * anchor.channels * op.heads.positions
            return BidirectionalKernel(step, tile, stored, block=8, cost=cost, op=op)
        case graph.LayerNorm() | graph.RmsNorm():
            return NormKernel(step, tile, stored, cost=cost)
        case graph.Moments():
            measured_by = earlier[anchor.sources[0]]
            return MomentsKernel(step, tile, stored, cost=cost, measured_by=measured_by)
    return MapKernel(step, tile, stored, cost=cost)


def _convolution(step: Step, tile: Tile, stored: Set[Tensor], usage: Usage) -> Kernel:
    conv = restated(step.anchor)
    (columns, taps, channels), window = conv.weight.shape, conv.window
    is_cheap = conv.weight.size * max(1, step.anchor.rate) < LEAST_INTEGER_MACS * window.spread
    fitted = tile.fitted(columns, conv.precise or is_cheap)
    steps = max(1, usage.frames * step.anchor.rate // window.spread)
    direct = fitted.for_large_matrix() if min(columns, channels) >= _LARGE_MATRIX else fitted
    is_few = usage.stepper and window == Window() and steps <= _POSITIONS_PER_LINEAR_BLOCK
    if (is_few or conv.int8) and not step.is_measured:  # only this kernel reads 8-bit weights
        direct = replace(direct, rows=min(direct.rows, tile.rows))
        block = _POSITIONS_PER_LINEAR_BLOCK
        return LinearKernel(step, direct, stored, window, block, conv.weight.size, conv=conv)

    is_exact = bool(usage.stepper and usage.stepper.frames)
    passes = _PASS * (channels * window.stride + columns)
    cost = conv.weight.size * _with_fetching(steps)
    sizes = [size for size in _FOURIER_SIZES if size > taps > 1 == window.stride == window.spread]
    costs = {size: _fourier_cost(conv, size, steps, is_exact) for size in sizes}
    size = min(sizes, key=costs.__getitem__, default=0)
    if not size or costs[size] >= cost:
        shape, last_rows = (window, _STEPS_PER_BLOCK, round(cost + passes)), steps * is_exact
        last_rows %= _STEPS_PER_BLOCK
        return DirectKernel(step, direct, stored, *shape, conv=conv, last_rows=last_rows)
    length, tiles = size - taps + 1, -(-_TILES_PER_BLOCK // conv.dilation) * conv.dilation
    shape = window, tiles * length, round(costs[size] + passes)
    last_rows = _tile_count(conv, length, steps) % tiles * is_exact
    return FourierKernel(step, fitted, stored, *shape, conv=conv, size=size, last_rows=last_rows)


def _fourier_cost(conv: Convolution, size: int, steps: int, is_exact: bool) -> float:
    """Return the cost of a step. If `steps` is exact, the unused ends of the last tiles count."""
    columns, taps, channels = conv.weight.shape
    length = size - taps + 1
    tiles = _tile_count(conv, length, steps) if is_exact else steps / length
    products = hartley.product_count(size) * channels * columns * _with_fetching(tiles)
    return float((products + _TRANSFORM * size * (channels + columns)) * tiles / steps)


def _tile_count(conv: Convolution, length: int, steps: int) -> int:
    return -(-steps // (length * conv.dilation)) * conv.dilation


def _with_fetching(rows: float) -> float:
    """Return the cost of a multiply-add whose weight is reused for this many rows."""
    return 1 + _FETCH / min(rows, _MAX_REUSES)
