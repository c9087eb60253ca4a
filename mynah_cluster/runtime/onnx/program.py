"""Run a program of layers on ONNX Runtime, in float32. This is the reference for our kernels."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.runtime.backend import Arrays, Feed, Sliced
from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.runtime.onnx.stages import Stages
from mynah_cluster.runtime.windows import frames_behind


class OnnxProgram:
    """A `Program` whose streams keep their last inputs, and recompute that context in each run."""

    def __init__(self, stem: Path, threads: int) -> None:
        # `threads` is ignored, since the rounding of ONNX Runtime's Conv depends on their number.
        self._program = msgspec.json.decode(stem.with_suffix(".stages").read_bytes(), type=Stages)
        files = (stem.with_name(stage.file) for stage in self._program.stages)
        self._sessions = [sessions.open_stage(file, stem.name) for file in files]
        outputs = self._program.outputs.values()
        self.lag = max(frames_behind(each.lag, each.shape.rate) for each in outputs)

    def peak_bytes(self, frames: int) -> int:
        return frames * self._program.bytes_a_frame

    def run(self, feeds: Sequence[Feed]) -> Sliced[list[Arrays]]:
        spans = [self._program.signature.advance(feed) for feed in feeds]
        results = []
        for feed, (before, after) in zip(feeds, spans, strict=True):
            results.append((yield from self._run(feed, before, after)))
        for feed in feeds:
            feed.complete()
        return results

    def _run(self, feed: Feed, before: int, after: int) -> Sliced[Arrays]:
        program, earlier = self._program, feed.stream.state or {}
        first, next_first = (max(0, frames - program.context - 1) for frames in (before, after))
        values, feed.stream.state = {}, {}
        for name, shape in program.signature.inputs.items():
            given = np.asarray(feed.inputs[name], np.float32)
            if shape.rate:
                given = np.concatenate([earlier.get(name, given[:0]), given])
                feed.stream.state[name] = given[(next_first - first) * shape.rate :]
                if not feed.is_last:
                    # Pad with zeros for the frames to come, so that no tensor is too short.
                    given = np.pad(given, [(0, self.lag * shape.rate + shape.extra), (0, 0)])
            values[name] = np.ascontiguousarray(given.T[None])
        for number, (stage, session) in enumerate(zip(program.stages, self._sessions, strict=True)):
            if number:
                yield
            values |= session.compute(values)
            values = {name: values[name] for name in stage.keeps}

        results = {}
        for name, output in program.outputs.items():
            rate = output.shape.rate
            start, stop = (max(0, rate * n - output.lag) - rate * first for n in (before, after))
            known = slice(start, None if feed.is_last or not rate else stop)
            results[name] = values[output.tensor][0].T[known].copy()
        return results


load = OnnxProgram
