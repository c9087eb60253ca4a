"""Which positions of its sources an operator reads, and so how far it lags in a stream."""

from collections.abc import Iterable
from dataclasses import dataclass

from mynah_cluster.runtime.graph import Attention, Conv, ConvTranspose, Operator


@dataclass(frozen=True)
class Window:
    """Step t reads `span` positions from `t * stride - before`, and writes `spread` positions."""

    before: int = 0
    span: int = 1
    stride: int = 1
    spread: int = 1

    def lag(self, source_lag: int) -> int:
        """The steps that must wait, when the source's last `source_lag` positions are missing."""
        return -((self.before - self.span - source_lag) // self.stride) - 1

    def history(self, lag: int, source_lag: int) -> int:
        """The positions that a source must keep, to be read by an operator `lag` steps behind."""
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
            return Window(op.padding[0], (op.weight.shape[2] - 1) * op.dilation + 1, op.stride)
        case ConvTranspose():
            before = (op.weight.shape[2] - 1 - op.padding[0]) // op.stride
            after = (op.stride - 1 + op.padding[0]) // op.stride
            return Window(before, before + after + 1, spread=op.stride)
        case Attention():
            return Window(op.window - 1, op.window)
    return Window()
