"""Every kind of convolution, restated as the one kind that the kernels run."""

from dataclasses import dataclass

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import Conv, ConvTranspose, Tensor
from mynah_cluster.runtime.windows import Window, window_of

_WIDEST_VECTOR = 16


@dataclass(frozen=True, eq=False)
class Convolution:
    """A convolution in which each step computes one matrix row: `window.spread` positions."""

    weight: Floats  # [columns, taps, channels]
    bias: Floats
    window: Window
    dilation: int
    precise: bool
    int8: bool = False


def spread_of(tensor: Tensor) -> int:
    """Return how many positions one step computes."""
    match op := tensor.op:
        case ConvTranspose():
            return op.stride
        case Conv(stride=1, dilation=1) if tensor.channels == 1 and tensor.extra == 0:
            # One output would use one lane of a vector, so neighbouring positions fill the others.
            return _WIDEST_VECTOR if tensor.rate % _WIDEST_VECTOR == 0 else 1
    return 1


def restated(tensor: Tensor) -> Convolution:
    op, window, spread = tensor.op, window_of(tensor.op), spread_of(tensor)
    assert isinstance(op, Conv | ConvTranspose)
    if isinstance(op, ConvTranspose):
        weight = op.weight.transpose(1, 2, 0)
        taps = op.padding[0] + (window.before - np.arange(window.span)) * spread
        chosen = taps + np.arange(spread)[:, None]
    elif spread > 1:
        weight = op.weight.transpose(0, 2, 1)
        window = Window(window.before, window.span + spread - 1, spread, spread)
        chosen = np.arange(window.span) - np.arange(spread)[:, None]
    else:
        weight = op.weight.transpose(0, 2, 1)
        return Convolution(weight, op.bias, window, op.dilation, op.precise, op.int8)
    # `chosen` is the tap by which each position of the window reaches each position of the step.
    exists = (chosen >= 0) & (chosen < weight.shape[1])
    spread_out = (weight[:, chosen * exists] * exists[..., None]).swapaxes(0, 1)
    columns = spread_out.reshape(-1, window.span, weight.shape[2])
    return Convolution(columns, np.tile(op.bias, spread), window, 1, op.precise)
