"""Choose each step's kernel, and for a convolution its form and its block size.

The choice rests on shapes alone. Costs are in multiply-adds of a large matrix product, and were
fitted to the times of Kokoro's and Piper's layers.
"""

from collections.abc import Mapping, Set

from mynah_cluster.runtime.graph import Attention, ChannelMean, Conv, ConvTranspose, Moments, Tensor
from mynah_cluster.runtime.kernels import hartley
from mynah_cluster.runtime.kernels.attention import AttentionKernel
from mynah_cluster.runtime.kernels.context import Kernel
from mynah_cluster.runtime.kernels.convolution import Convolution, restated
from mynah_cluster.runtime.kernels.direct import DirectKernel
from mynah_cluster.runtime.kernels.fourier import FourierKernel
from mynah_cluster.runtime.kernels.fusion import Step
from mynah_cluster.runtime.kernels.moments import MomentsKernel
from mynah_cluster.runtime.kernels.pointwise import ChannelMeanKernel, MapKernel
from mynah_cluster.runtime.kernels.tiles import Tile
from mynah_cluster.runtime.windows import window_of

# A layer with fewer multiply-adds a frame would gain no time from integers, only lose precision.
LEAST_INTEGER_MACS = 65_000
_PASS = 45  # reading or writing a value, with the arithmetic that is fused there
_TRANSFORM = 22  # one value of a tile, either way
_FETCH = 25  # a weight, from memory
_MAX_REUSES = 120  # of a weight, before it has left the cache
_FOURIER_SIZES = (8, 12, 16, 24, 32)
_TILES_PER_BLOCK = 30
_STEPS_PER_BLOCK = 96


def select(
    step: Step, tile: Tile, stored: Set[Tensor], earlier: Mapping[Tensor, Kernel], frames: int
) -> Kernel:
    """Return the kernel for a step, tuned for a typical feed of `frames` frames."""
    anchor = step.anchor
    cost = _PASS * (anchor.channels + sum(source.channels for source in anchor.sources))
    match anchor.op:
        case Conv() | ConvTranspose():
            return _convolution(step, tile, stored, frames)
        case Attention(window=window):
            cost += anchor.channels * window * _PASS // 4
            return AttentionKernel(step, tile, stored, window_of(anchor.op), cost=cost)
        case ChannelMean():
            return ChannelMeanKernel(step, tile, stored, cost=cost)
        case Moments():
            measured_by = earlier[anchor.sources[0]]
            return MomentsKernel(step, tile, stored, cost=cost, measured_by=measured_by)
    return MapKernel(step, tile, stored, cost=cost)


def _convolution(step: Step, tile: Tile, stored: Set[Tensor], frames: int) -> Kernel:
    conv = restated(step.anchor)
    (columns, taps, channels), window = conv.weight.shape, conv.window
    is_cheap = conv.weight.size * max(1, step.anchor.rate) < LEAST_INTEGER_MACS * window.spread
    tile = tile.fitted(columns, conv.precise or is_cheap)
    steps = max(1, frames * step.anchor.rate // window.spread)
    passes = _PASS * (channels * window.stride + columns)

    cost = conv.weight.size * _with_fetching(steps)
    sizes = [size for size in _FOURIER_SIZES if size > taps > 1 == window.stride == window.spread]
    size = min(sizes, key=lambda size: _fourier_cost(conv, size, steps), default=0)
    if not size or _fourier_cost(conv, size, steps) >= cost:
        cost = round(cost + passes)
        return DirectKernel(step, tile, stored, window, _STEPS_PER_BLOCK, cost, conv=conv)
    block = -(-_TILES_PER_BLOCK // conv.dilation) * conv.dilation * (size - taps + 1)
    cost = round(_fourier_cost(conv, size, steps) + passes)
    return FourierKernel(step, tile, stored, window, block, cost, conv=conv, size=size)


def _fourier_cost(conv: Convolution, size: int, steps: int) -> float:
    columns, taps, channels = conv.weight.shape
    length = size - taps + 1
    products = hartley.product_count(size) * channels * columns * _with_fetching(steps / length)
    return float(products + _TRANSFORM * size * (channels + columns)) / int(length)


def _with_fetching(rows: float) -> float:
    """Return the cost of a multiply-add whose weight is reused for this many rows."""
    return 1 + _FETCH / min(rows, _MAX_REUSES)
