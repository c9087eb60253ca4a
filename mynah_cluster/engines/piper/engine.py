"""The Piper engine: the encoder is the prefill, and each step decodes one piece."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.engines.piper.decoders import Decoder, StreamingDecoder, WindowedDecoder
from mynah_cluster.engines.piper.encoder import Encoder
from mynah_cluster.engines.piper.phonemes import Phonemizer
from mynah_cluster.engines.piper.settings import Settings
from mynah_cluster.engines.seam import Floats, Output, PreparedModel, Segment
from mynah_cluster.runtime.backend import Feed
from mynah_cluster.text.segments import Segmenter

MAX_PHONEMES = 250  # the encoder cannot be sliced, and its cost grows faster than the text
_DEVICE_BATCH = 32


@dataclass(eq=False)
class PiperRow:
    """A segment, and the iterator over its remaining decoding steps."""

    segment: Segment
    durations: Floats | None = None  # of each phoneme id, in frames
    steps: Iterator[Output] = field(default_factory=lambda: iter(()))
    feeds: Iterator[Feed] = field(default_factory=lambda: iter(()))  # in their place, on a GPU


class PiperEngine:
    """One replica of a voice."""

    def __init__(self, model: PreparedModel, slots: int, threads: int) -> None:
        settings = msgspec.convert(model.settings, Settings)
        graphs = Path(settings.graphs)
        self.card, self._layout = model.card, settings.layout
        self._phonemizer = Phonemizer(settings.config)
        self._segmenter = Segmenter(lambda text: len(self._phonemizer.phonemes(text)), MAX_PHONEMES)
        self._encoder = Encoder(graphs, self._layout, settings.scales)
        self._decoder: Decoder
        self._batched: StreamingDecoder | None = None
        # On a CPU one piece fills the matrix products, so a wider batch would only add delay. But
        # ONNX Runtime's rounding depends on how many threads share a convolution, so there each
        # thread takes a row of its own.
        if settings.kernels:
            precision = self.card.precision
            decoder = StreamingDecoder(Path(settings.kernels), self._layout, threads, precision)
            self._decoder, self.widest_batch = decoder, 1
            if precision == "f16":
                self._batched, self.widest_batch = decoder, min(slots, _DEVICE_BATCH)
        else:
            self._decoder, self.widest_batch = WindowedDecoder(graphs, self._layout), threads
        self._map: Callable[..., Iterator[Output]] = (
            ThreadPoolExecutor(threads).map if self.widest_batch > 1 else map
        )

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._segmenter.split(text)

    def open(self, segment: Segment) -> PiperRow:
        return PiperRow(segment)

    def prefill(self, row: PiperRow) -> bool:
        ids = self._phonemizer.ids(row.segment.text)
        encoded, row.durations = self._encoder.encode(ids, row.segment)
        if self._batched:
            row.feeds = self._batched.feeds(encoded)
        else:
            row.steps = self._decoder.steps(encoded)
        return True

    def word_times(self, row: PiperRow) -> list[tuple[float, float]] | None:
        if row.durations is None or not (words := self._phonemizer.word_ids(row.segment.text)):
            return None
        frame_seconds = self._layout.frame_samples / self.card.sample_rate
        times = [0.0, *(np.cumsum(row.durations, dtype=float) * frame_seconds).tolist()]
        return [(times[word.start], times[word.stop]) for word in words]

    def step(self, rows: Sequence[PiperRow]) -> list[Output]:
        if self._batched:
            return self._batched.decode_together([next(row.feeds) for row in rows])
        return list(self._map(next, [row.steps for row in rows]))

    def close(self, row: PiperRow) -> None:
        """Do nothing: a row holds its own state, so there is no slot to free."""


load = PiperEngine
