"""Run a program of layers on ONNX Runtime, in float32. This is the reference for our kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.runtime.backend import Arrays, Feed, Sliced
from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.runtime.onnx.stages import Stages
from mynah_cluster.runtime.windows import frames_behind


class RecomputingProgram(ABC):
    """A `Program` whose streams keep their last inputs, and recompute that context in each run."""

    def __init__(self, stem: Path) -> None:
        self._program = msgspec.json.decode(stem.with_suffix(".stages").read_bytes(), type=Stages)
        outputs = self._program.outputs.values()
        self.lag = max(frames_behind(each.lag, each.shape.rate) for each in outputs)

    def peak_bytes(self, frames: int) -> int:
        return frames * self._program.bytes_a_frame

    def run(self, feeds: Sequence[Feed]) -> Sliced[list[Arrays]]:
        spans = [(feed, *self._program.signature.advance(feed)) for feed in feeds]
        computed = yield from self._compute([self._with_context(*span) for span in spans])
        for feed in feeds:
            feed.complete()
        return [self._new(outputs, *span) for outputs, span in zip(computed, spans, strict=True)]

    @abstractmethod
    def _compute(self, rows: Sequence[Arrays]) -> Sliced[list[Arrays]]:
        """Return the outputs for each row's inputs, taken as a whole sequence."""

    def _first_frame(self, frames: int) -> int:
        """Return the start of the context of a feed that follows this many frames."""
        return max(0, frames - self._program.context - 1)

    def _with_context(self, feed: Feed, before: int, after: int) -> Arrays:
        earlier, inputs, feed.stream.state = feed.stream.state or {}, {}, {}
        dropped = self._first_frame(after) - self._first_frame(before)
        for name, shape in self._program.signature.inputs.items():
            given = np.asarray(feed.inputs[name], np.float32)
            if shape.rate:
                given = np.concatenate([earlier.get(name, given[:0]), given])
                feed.stream.state[name] = given[dropped * shape.rate :]
                if not feed.is_last:
                    # Pad with zeros for the frames to come, so that no tensor is too short.
                    given = np.pad(given, [(0, self.lag * shape.rate + shape.extra), (0, 0)])
            inputs[name] = given
        return inputs

    def _new(self, outputs: Arrays, feed: Feed, before: int, after: int) -> Arrays:
        """Keep the positions that this feed has determined."""
        first, results = self._first_frame(before), {}
        for name, output in self._program.outputs.items():
            rate = output.shape.rate
            start, stop = (max(0, rate * n - output.lag) - rate * first for n in (before, after))
            results[name] = outputs[name][start : None if feed.is_last or not rate else stop].copy()
        return results


class OnnxProgram(RecomputingProgram):
    """A `Program` that runs each row through a chain of graphs."""

    def __init__(self, stem: Path, threads: int) -> None:
        # `threads` is ignored, since the rounding of ONNX Runtime's Conv depends on their number.
        super().__init__(stem)
        files = (stem.with_name(stage.file) for stage in self._program.stages)
        self._sessions = [sessions.open_stage(file, stem.name) for file in files]

    def _compute(self, rows: Sequence[Arrays]) -> Sliced[list[Arrays]]:
        program, results = self._program, list[Arrays]()
        for row in rows:
            values = {name: np.ascontiguousarray(given.T[None]) for name, given in row.items()}
            for number, stage in enumerate(program.stages):
                if number:
                    yield
                values |= self._sessions[number].compute(values)
                values = {name: values[name] for name in stage.keeps}
            results.append({name: values[x.tensor][0].T for name, x in program.outputs.items()})
        return results


load = OnnxProgram
