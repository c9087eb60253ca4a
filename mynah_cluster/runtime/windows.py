"""The receptive field of each operator, and the lag that it causes in a stream."""

from collections.abc import Iterable
from dataclasses import dataclass

from mynah_cluster.runtime.graph import (
    Conv,
    ConvTranspose,
    DepthwiseConv,
    GroupedUpsample,
    Operator,
)


@dataclass(frozen=True)
class Window:
    """The positions that an operator reads and writes.

    Step t reads `span` positions from `t * stride - before`, and writes `spread` positions.
    """

    before: int = 0
    span: int = 1
    stride: int = 1
    spread: int = 1

    def lag(self, source_lag: int) -> int:
        """Return how many steps must wait while the source lags by `source_lag` positions."""
        return -((self.before - self.span - source_lag) // self.stride) - 1

    def history(self, lag: int, source_lag: int) -> int:
        """Return how many positions a source must keep for a reader that lags by `lag` steps."""
        return lag * self.stride + self.before - source_lag


def steps_behind(extra_steps: int, reads: Iterable[tuple[Window, int]]) -> int:
    """Return an operator's lag in steps, given the window and the lag of each of its sources."""
    # A step must also wait while the stream's end could still cut it off.
    return max([0, -extra_steps, *(window.lag(source_lag) for window, source_lag in reads)])


def frames_behind(lag: int, rate: int) -> int:
    """Convert a tensor's lag from positions to whole frames. A vector has none."""
    return -(-lag // rate) if rate else 0


def window_of(op: Operator) -> Window:
    match op:
        case Conv():
            return Window(op.padding[0], (op.taps - 1) * op.dilation + 1, op.stride)
        case DepthwiseConv():
            return Window(op.weight.shape[2] - 1, op.weight.shape[2])
        case ConvTranspose():
            before = (op.weight.shape[2] - 1 - op.padding[0]) // op.stride
            after = (op.stride - 1 + op.padding[0]) // op.stride
            return Window(before, before + after + 1, spread=op.stride)
        case GroupedUpsample():
            return Window(1, 2, spread=op.stride)
    return Window()
