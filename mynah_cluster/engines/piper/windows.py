"""Plan the windows or pieces in which a segment is decoded. They depend on its length alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mynah_cluster.engines.piper.settings import Stage

_FIRST_FRAMES = 16  # the first window is short, for first audio; later ones double
_USUAL_FRAMES = 40
_DEVICE_FRAMES = 384  # on a GPU most sentences are one piece, which needs no context repeated
_MAX_MACS = 2_500_000_000  # a window blocks its worker, so this keeps one well under 200 ms


@dataclass(frozen=True)
class Window:
    """Frames [start, end) of a stage's output, computed from [left, right) of its input."""

    stage: int
    left: int
    start: int
    end: int
    right: int


def plan(stages: Sequence[Stage], frames: int) -> Iterator[Window]:
    """Yield windows in the order that gives audio soonest: each when the next stage needs it."""
    contexts = [frames if stage.context is None else stage.context for stage in stages]
    done = [0] * len(stages)
    sizes = [_FIRST_FRAMES] * len(stages)

    def advance(number: int, needed: int) -> Iterator[Window]:
        context = contexts[number]
        while (start := done[number]) < needed:
            # A first window reaches just far enough to feed the first windows after it.
            size = sizes[number] + (sum(contexts[number + 1 :]) if start == 0 else 0)
            end = frames if stages[number].context is None else min(frames, start + size)
            right = min(frames, end + context)
            if number:
                yield from advance(number - 1, right)
            yield Window(number, max(0, start - context), start, end, right)
            done[number] = end
            sizes[number] = min(max(2 * sizes[number], 6 * context), _longest(stages[number]))

    return advance(len(stages) - 1, frames)


def _longest(stage: Stage) -> int:
    context = stage.context or 0
    affordable = _MAX_MACS // max(1, stage.macs) - 2 * context
    # A stage with a wide context gets wide windows, so that less of its work is repeated.
    return max(_FIRST_FRAMES, min(affordable, max(_USUAL_FRAMES, 12 * context)))


def piece_ends(stages: Sequence[Stage], frames: int, lag: int) -> Iterator[int]:
    """Yield the end frame of each piece, for a stateful decoder whose audio lags `lag` frames."""
    affordable = _MAX_MACS // max(1, sum(stage.macs for stage in stages))
    size, end = _FIRST_FRAMES, lag
    while (end := end + size) < frames:
        yield end
        size = min(size * 3 // 2, max(_USUAL_FRAMES, affordable))
    yield frames


def device_piece_ends(frames: int) -> list[int]:
    return [*range(_DEVICE_FRAMES, frames, _DEVICE_FRAMES), frames]
