"""Decode the encoder's outputs to audio, with a decoder in layers or with the published one."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.piper import windows
from mynah_cluster.engines.piper.settings import DECODER, PRIOR_NOISE, Layout
from mynah_cluster.engines.seam import Floats, Output
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Arrays, Feed, Stream
from mynah_cluster.runtime.onnx.sessions import open_session

_NO_AUDIO = Output(np.zeros(0, np.float32))


class Decoder(Protocol):
    """The flow and the vocoder."""

    def steps(self, encoded: Arrays) -> Iterator[Output]:
        """Yield the output of each bounded step. `encoded` includes the prior's noise."""


class StreamingDecoder:
    """A decoder written in layers, which takes a segment in pieces."""

    def __init__(
        self, folder: Path, layout: Layout, threads: int, precision: Precision = "mixed"
    ) -> None:
        self._program = backend.load(precision, folder / DECODER, threads)
        self._stages, self._is_on_device = layout.stages, precision == "f16"

    def feeds(self, encoded: Arrays) -> Iterator[Feed]:
        frames, stream = encoded[PRIOR_NOISE].shape[-1], Stream()
        inputs = {name: channels_last(value, frames) for name, value in encoded.items()}
        ends = windows.piece_ends(self._stages, frames, self._program.lag)
        for end in windows.device_piece_ends(frames) if self._is_on_device else ends:
            piece = {
                k: x[stream.frames : end] if len(x) == frames else x for k, x in inputs.items()
            }
            yield Feed(piece, stream, is_last=end == frames)

    def decode_together(self, feeds: Sequence[Feed]) -> list[Output]:
        results = zip(feeds, backend.finished(self._program.run(feeds)), strict=True)
        return [Output(outputs["audio"].ravel(), feed.is_last) for feed, outputs in results]

    def steps(self, encoded: Arrays) -> Iterator[Output]:
        for feed in self.feeds(encoded):
            work = self._program.run([feed])
            try:
                while True:
                    next(work)
                    yield _NO_AUDIO
            except StopIteration as stop:
                yield Output(stop.value[0]["audio"].ravel(), finished=feed.is_last)


class WindowedDecoder:
    """A decoder on ONNX Runtime, which runs each stage of the graph on overlapping windows."""

    def __init__(self, folder: Path, layout: Layout) -> None:
        self._stages = layout.stages
        self._sessions = [open_session(folder / stage.file, 1) for stage in layout.stages]

    def steps(self, encoded: Arrays) -> Iterator[Output]:
        frames = encoded[PRIOR_NOISE].shape[-1]
        # Each stage's input, from the first position that a window still needs, and that position.
        signals = {0: (encoded[PRIOR_NOISE], 0)}
        for window in windows.plan(self._stages, frames):
            stage, width = self._stages[window.stage], window.right - window.left
            signal, first = signals[window.stage]
            signal = signal[..., window.left * stage.rate - first :]
            signals[window.stage] = signal, window.left * stage.rate
            feed = {
                name: value[..., window.left : window.right]
                if is_per_frame(value, frames)
                else value
                for name, value in encoded.items()
            }
            feed[stage.signal] = signal[..., : width * stage.rate]
            (result,) = self._sessions[window.stage].compute(feed).values()
            rate = result.shape[-1] // width
            start, end = (rate * (edge - window.left) for edge in (window.start, window.end))
            kept = result[..., start:end]

            if window.stage == len(self._stages) - 1:
                yield Output(kept.ravel(), finished=window.end == frames)
            else:
                held, first = signals.get(window.stage + 1, (kept[..., :0], 0))
                signals[window.stage + 1] = np.concatenate([held, kept], axis=-1), first
                yield _NO_AUDIO


def is_per_frame(value: Floats, frames: int) -> bool:
    """Return whether a value has a column per frame, like the prior but not an embedding."""
    return value.ndim == 3 and value.shape[-1] == frames


def channels_last(value: Floats, frames: int) -> Floats:
    return value[0].T if is_per_frame(value, frames) else value.reshape(1, -1)
