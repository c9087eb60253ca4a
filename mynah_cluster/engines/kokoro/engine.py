"""The Kokoro engine: the encoder is the prefill, and each step is a slice of the decoder.

The decoder normalises over a whole segment, so a row gives no audio until it has all of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.engines.kokoro import segments, timing
from mynah_cluster.engines.kokoro.encoder import Encoder
from mynah_cluster.engines.kokoro.phonemes import Phonemizer
from mynah_cluster.engines.kokoro.settings import DECODER, FRAME_SAMPLES, STYLES, Settings
from mynah_cluster.engines.seam import Floats, Output, PreparedModel, Segment
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.errors import first_line
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Arrays, Feed, Sliced

# The memory limit for all unfinished decodes together. A single decode may exceed it.
DECODING_BYTES = 512 << 20
_DEVICE_BATCH = 32  # rows in a step on a GPU, whose new segments are decoded together
_CHUNK_SAMPLES = 20 * FRAME_SAMPLES
_NO_AUDIO = np.zeros(0, np.float32)
# For text with no phonemes, since an empty reply would look like a failure.
_SHORT_SILENCE = np.zeros(8 * FRAME_SAMPLES, np.float32)


@dataclass(eq=False)
class KokoroRow:
    """A segment, and how far its synthesis has got."""

    work: Iterator[None] = field(default_factory=lambda: iter(()))
    words: list[tuple[float, float]] | None = None  # once it is encoded
    decoding_bytes: int = 0
    inputs: Sliced[Arrays] = field(init=False)  # the decoder's, once it is encoded
    kept: slice = field(init=False)  # of the decoder's samples
    audio: Floats | None = None  # the audio not yet returned, once it is decoded
    failure: str | None = None


class KokoroEngine:
    """One replica of the model."""

    # On a CPU one segment fills the matrix products, so a wider batch would only add delay.
    widest_batch = 1

    def __init__(self, model: PreparedModel, slots: int, threads: int) -> None:
        settings = msgspec.convert(model.settings, Settings)
        self.card = model.card
        self._encode = lru_cache(16)(
            Phonemizer(settings.vocabulary, Path(settings.phonemes)).encode
        )
        self._styles = mapped(Path(settings.voices, STYLES))
        self._is_on_device = self.card.precision == "f16"
        if self._is_on_device:
            # Imported lazily, so that a CPU worker does not load the GPU's libraries.
            from mynah_cluster.engines.kokoro.device_encoder import DeviceEncoder

            self._encoder: Encoder = DeviceEncoder(Path(settings.encoder))
            self.widest_batch = min(slots, _DEVICE_BATCH)
        else:
            self._encoder = Encoder(Path(settings.encoder), threads)
        self._decoder = backend.load(self.card.precision, Path(settings.decoder, DECODER), threads)
        self._decoding: list[KokoroRow] = []

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self.split_ramped(text, language, earlier=0)

    def split_ramped(self, text: str, language: str | None, earlier: int) -> Iterator[str]:
        tag = self._language(language, self.card.default_voice)
        return segments.split(text, lambda part: len(self._encode(part, tag).ids), tag, earlier)

    def open(self, segment: Segment) -> KokoroRow:
        row = KokoroRow()
        row.work = self._synthesise(segment, row)
        return row

    def prefill(self, row: KokoroRow) -> bool:
        if row.words is None:
            next(row.work, None)
        return row.words is not None

    def word_times(self, row: KokoroRow) -> list[tuple[float, float]] | None:
        return row.words

    def step(self, rows: Sequence[KokoroRow]) -> list[Output]:
        if self._is_on_device:
            self._decode_together([row for row in rows if row.audio is None])
        return [self._step(row) for row in rows]

    def close(self, row: KokoroRow) -> None:
        row.work = iter(())
        if row in self._decoding:
            self._decoding.remove(row)

    def _step(self, row: KokoroRow) -> Output:
        if row.audio is None:
            self._decode_a_slice(self._admitted(row))
        if row.audio is None:
            return Output(_NO_AUDIO)
        chunk, row.audio = row.audio[:_CHUNK_SAMPLES], row.audio[_CHUNK_SAMPLES:]
        return Output(chunk, finished=not len(row.audio), failure=row.failure)

    def _decode_together(self, rows: Sequence[KokoroRow]) -> None:
        feeds = [Feed(backend.finished(row.inputs)) for row in rows]
        for row, outputs in zip(rows, backend.finished(self._decoder.run(feeds)), strict=True):
            row.audio = outputs["audio"][row.kept, 0]

    def _admitted(self, row: KokoroRow) -> KokoroRow:
        """Return the row to work on: this one or, if it does not fit in memory, the oldest."""
        if row not in self._decoding:
            held = sum(each.decoding_bytes for each in self._decoding)
            if held and held + row.decoding_bytes > DECODING_BYTES:
                return self._decoding[0]
            self._decoding.append(row)
        return row

    def _decode_a_slice(self, row: KokoroRow) -> None:
        try:
            next(row.work, None)
        except Exception as error:  # recorded on this row, since it may be run in another's step
            row.audio, row.failure = _NO_AUDIO, first_line(error)
        if row.audio is not None:
            self._decoding.remove(row)

    def _synthesise(self, segment: Segment, row: KokoroRow) -> Sliced[None]:
        mix = segment.mix or ((segment.voice, 1.0),)
        encoded = self._encode(segment.text, self._language(segment.language, mix[0][0]))
        if not encoded.ids:
            row.words, row.audio = [(0.0, 0.0)] * len(encoded.words), _SHORT_SILENCE
            return
        # A voice has a style for each length of text.
        styles = (self._styles[voice, len(encoded.ids) - 1] * weight for voice, weight in mix)
        style = np.sum(list(styles), axis=0)
        prosody = yield from self._encoder.prosody([0, *encoded.ids, 0], style, segment.speed)

        ends_at_a_mark = (
            encoded.words[-1].stop < len(encoded.ids) and not segment.text[-1].isalnum()
        )
        kept = timing.kept_frames(prosody.energy, ends_at_a_mark, segment.speed)
        places = [range(word.start + 1, word.stop + 1) for word in encoded.words]
        seconds = FRAME_SAMPLES / self.card.sample_rate
        row.decoding_bytes = self._decoder.peak_bytes(int(prosody.durations.sum()))
        row.words = [
            ((word.start - kept.start) * seconds, (word.stop - kept.start) * seconds)
            for word in timing.word_frames(places, prosody.durations, prosody.energy, segment.speed)
        ]
        row.kept = slice(kept.start * FRAME_SAMPLES, kept.stop * FRAME_SAMPLES)
        row.inputs = self._encoder.decoder_inputs(prosody)
        yield

        (outputs,) = yield from self._decoder.run([Feed((yield from row.inputs))])
        row.audio = outputs["audio"][row.kept, 0]

    def _language(self, asked: str | None, voice: int) -> str:
        return asked or self.card.voices[voice].language or self.card.languages[0]


load = KokoroEngine
