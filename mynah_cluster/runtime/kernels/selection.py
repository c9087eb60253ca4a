"""Choose each step's kernel, and for a convolution its form and its block size."""

import math
import os
from collections.abc import Mapping, Set

from mynah_cluster.runtime.graph import Attention, ChannelMean, Conv, ConvTranspose, Moments, Tensor
from mynah_cluster.runtime.kernels.attention import AttentionKernel
from mynah_cluster.runtime.kernels.context import Kernel
from mynah_cluster.runtime.kernels.convolution import restated
from mynah_cluster.runtime.kernels.direct import DirectKernel
from mynah_cluster.runtime.kernels.fourier import FourierKernel
from mynah_cluster.runtime.kernels.fusion import Step
from mynah_cluster.runtime.kernels.moments import MomentsKernel
from mynah_cluster.runtime.kernels.pointwise import ChannelMeanKernel, MapKernel
from mynah_cluster.runtime.kernels.tiles import Tile
from mynah_cluster.runtime.windows import window_of

_PASS = 64


def select(step: Step, tile: Tile, stored: Set[Tensor], earlier: Mapping[Tensor, Kernel]) -> Kernel:
    anchor = step.anchor
    cost = _PASS * anchor.channels
    match anchor.op:
        case Conv() | ConvTranspose():
            return _convolution(step, tile, stored)
        case Attention(window=window):
            return AttentionKernel(
                step, tile, stored, window_of(anchor.op), cost=cost * window // 4
            )
        case ChannelMean():
            return ChannelMeanKernel(step, tile, stored, cost=_PASS * anchor.sources[0].channels)
        case Moments():
            kernel = MomentsKernel(step, tile, stored, cost=cost)
            kernel.measured_by = earlier[anchor.sources[0]]
            return kernel
    return MapKernel(step, tile, stored, cost=cost)


def _convolution(step: Step, tile: Tile, stored: Set[Tensor]) -> Kernel:
    conv = restated(step.anchor)
    columns, taps, channels = conv.weight.shape
    tile = tile.fitted(columns, conv.precise)
    size = int(
        os.environ.get("SIZE", {3: 12, 5: 16, 7: 24, 11: 32}.get(taps, 0) * (step.anchor.rate >= 8))
    )
    kernel: DirectKernel | FourierKernel
    if size > taps > 1 and conv.window.stride == conv.window.spread == 1:
        tiles = int(os.environ.get("TILES", 30))
        unit = math.lcm(conv.dilation, tile.rows)
        tiles = max(1, round(tiles / unit)) * unit
        kernel = FourierKernel(
            step, tile, stored, conv.window, tiles * (size - taps + 1), 3 * columns * channels
        )
        kernel.size = size
    else:
        kernel = DirectKernel(
            step, tile, stored, conv.window, int(os.environ.get("BLOCK", 96)), conv.weight.size
        )
    kernel.conv = conv
    return kernel
