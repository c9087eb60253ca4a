"""Piper behind the seam: the encoder is the prefill, and each step computes one window."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.engines.piper import windows
from mynah_cluster.engines.piper.phonemes import Phonemizer
from mynah_cluster.engines.piper.settings import DURATION_NOISE, ENCODER, Settings
from mynah_cluster.engines.seam import Floats, Output, PreparedModel, Segment
from mynah_cluster.runtime.onnx.sessions import Session, open_session
from mynah_cluster.text.segments import Segmenter

MAX_PHONEMES = 250  # the encoder cannot be sliced, and its cost grows faster than the text
_NO_AUDIO = np.zeros(0, np.float32)


@dataclass(eq=False)
class PiperRow:
    segment: Segment
    frames: int = 0
    durations: Floats | None = None  # of each phoneme id, in frames
    encoded: dict[str, Floats] = field(default_factory=dict)
    # Each stage's input, from the first position that a window still needs, and that position.
    signals: dict[int, tuple[Floats, int]] = field(default_factory=dict)
    pending: deque[windows.Window] = field(default_factory=deque)


class PiperEngine:
    def __init__(self, model: PreparedModel, slots: int, threads: int) -> None:
        settings = msgspec.convert(model.settings, Settings)
        graphs = Path(settings.graphs)
        self.card = model.card
        self._scales, self._layout = settings.scales, settings.layout
        self._phonemizer = Phonemizer(settings.config)
        self._segmenter = Segmenter(lambda text: len(self._phonemizer.phonemes(text)), MAX_PHONEMES)
        # A convolution's rounding depends on how many threads share it, so each thread takes a
        # row of its own. A wider batch would only add delay: one window already fills the matmuls.
        self.widest_batch = threads
        self._map = ThreadPoolExecutor(threads).map if threads > 1 else map
        self._encoder = open_session(graphs / ENCODER, threads=1)
        self._stages = [open_session(graphs / stage.file, 1) for stage in self._layout.stages]

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._segmenter.split(text)

    def open(self, segment: Segment) -> PiperRow:
        return PiperRow(segment)

    def prefill(self, row: PiperRow) -> bool:
        segment, scales, rng = row.segment, self._scales, row.segment.rng()
        ids = self._phonemizer.ids(segment.text)
        heat = 1.0 if segment.temperature is None else segment.temperature
        feed: dict[str, np.ndarray] = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(
                [scales.noise_scale * heat, scales.length_scale, scales.noise_w * heat], np.float32
            ),
            "sid": np.array([segment.voice], np.int64),
            DURATION_NOISE: rng.standard_normal((1, 2, len(ids)), np.float32),
        }
        names = [output.name for output in self._encoder.get_outputs()]
        row.encoded = dict(zip(names, _run(self._encoder, feed), strict=True))
        row.durations = row.encoded.pop(self._layout.durations or "", None)
        shape = row.encoded[self._layout.prior].shape
        row.frames = shape[-1]
        row.signals[0] = rng.standard_normal(shape, np.float32), 0
        row.pending.extend(windows.plan(self._layout.stages, row.frames))
        return True

    def word_times(self, row: PiperRow) -> list[tuple[float, float]] | None:
        if row.durations is None or not (words := self._phonemizer.word_ids(row.segment.text)):
            return None
        frame_seconds = self._layout.frame_samples / self.card.sample_rate
        times = [0.0, *(np.cumsum(row.durations, dtype=float) * frame_seconds).tolist()]
        return [(times[word.start], times[word.stop]) for word in words]

    def step(self, rows: Sequence[PiperRow]) -> list[Output]:
        audio = list(self._map(self._next_window, rows))
        return [Output(each, not row.pending) for row, each in zip(rows, audio, strict=True)]

    def close(self, row: PiperRow) -> None:
        """A row holds its own state, so there is no slot to free."""

    def _next_window(self, row: PiperRow) -> Floats:
        window = row.pending.popleft()
        stage = self._layout.stages[window.stage]
        signal, first = row.signals[window.stage]
        signal = signal[..., window.left * stage.rate - first :]
        row.signals[window.stage] = signal, window.left * stage.rate

        width = window.right - window.left
        feed = {
            name: value[..., window.left : window.right] if _is_in_time(value, row) else value
            for name, value in row.encoded.items()
        }
        feed[stage.signal] = signal[..., : width * stage.rate]
        (result,) = _run(self._stages[window.stage], feed)
        rate = result.shape[-1] // width
        kept = result[..., (window.start - window.left) * rate : (window.end - window.left) * rate]

        if window.stage == len(self._stages) - 1:
            return kept.ravel()
        held, first = row.signals.get(window.stage + 1, (kept[..., :0], 0))
        row.signals[window.stage + 1] = np.concatenate([held, kept], axis=-1), first
        return _NO_AUDIO


def _is_in_time(value: Floats, row: PiperRow) -> bool:
    """The prior and the mask have a column per frame. A speaker's embedding has one in all."""
    return value.ndim == 3 and value.shape[-1] == row.frames


def _run(session: Session, offered: dict[str, np.ndarray]) -> list[Floats]:
    feed = {each.name: offered[each.name] for each in session.get_inputs()}
    return list(session.run(None, feed))


load = PiperEngine
