"""The Magpie engine. Each step generates two frames, which is 93 ms of audio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.catalog import ModelCard
from mynah_cluster.engines.magpie import stopping
from mynah_cluster.engines.magpie.decoder import Decoder, DecoderRow
from mynah_cluster.engines.magpie.encoder import Encoder
from mynah_cluster.engines.magpie.settings import (
    FRAME_SAMPLES,
    START,
    STEP_CODES,
    STEP_FRAMES,
    Settings,
)
from mynah_cluster.engines.magpie.text import MAX_TOKENS, FrontEnd
from mynah_cluster.engines.seam import NOT_FINITE, Floats, Output, PreparedModel, Segment
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend, depth, frames
from mynah_cluster.runtime.depth import DepthTables
from mynah_cluster.runtime.frames import Batch, FrameModel
from mynah_cluster.runtime.sampling import Draws, Sampling, Tokens
from mynah_cluster.runtime.stepper import SlotPool

# The codec's cost grows with every row, and a step must end well within the heartbeat timeout.
_ROWS_PER_THREAD, _MAX_ROWS = 8, 32
_SILENT_SEGMENT_SECONDS = 0.2


def load(model: PreparedModel, slots: int, threads: int) -> "MagpieEngine":
    return MagpieEngine(model.card, msgspec.convert(model.settings, Settings), slots, threads)


@dataclass(eq=False)
class MagpieRow:
    """The decoding state of one segment."""

    slot: int
    sampling: Sampling
    codes: Tokens  # of the last step
    frames: int = 0
    prefilling: Iterator[None] = field(init=False)
    reading: DecoderRow = field(init=False)  # once the text is encoded


class SilentRow:
    """A segment with no sound in its language, at which the model would babble. It has no slot."""


class MagpieEngine:
    """Magpie's encoder, decoder, local transformer and codec, batched over slots."""

    def __init__(self, card: ModelCard, settings: Settings, slots: int, threads: int) -> None:
        graphs = Path(settings.graphs)
        self.card, self._decoding = card, settings.decoding
        is_on_device = card.precision == "f16"
        self.widest_batch = slots if is_on_device else min(_ROWS_PER_THREAD * threads, _MAX_ROWS)
        self._front_end = FrontEnd(settings.text)
        self.embeddings = mapped(graphs / "codes.npy")
        self._vocabulary = self.embeddings.shape[1]
        self._pool = SlotPool(slots)
        silent_samples = round(_SILENT_SEGMENT_SECONDS * card.sample_rate)
        self._silence = Output(np.zeros(silent_samples, np.float32), finished=True)

        precision, codec = card.precision, Path(settings.codec)
        self.encoder = Encoder(graphs, slots, threads, precision)
        self.decoder = Decoder(graphs, settings.decoding, slots, threads, precision)
        positions = mapped(graphs / "depth_positions.npy")
        self._tables = DepthTables(self.embeddings, positions, settings.decoding.guidance)
        stems = graphs / "depth", settings.fused_depth
        self.depth = depth.load(precision, *stems, self._tables, slots, threads)
        codebook = mapped(codec / "codebook.npy")
        self.model = FrameModel(
            backbone=self.decoder.stepper,
            head=backend.load_stepper(precision, graphs / "parallel_head", 1, threads),
            depth=self.depth,
            codec=backend.load_stepper(precision, codec / "codec", slots, threads),
            codebooks=np.broadcast_to(codebook, (STEP_CODES, *codebook.shape)),
        )
        self._frames = frames.load(self.model, is_on_device and bool(settings.fused_depth))

    def tokens(self, text: str, language: str | None = None) -> list[int]:
        return self._front_end.tokens(text, language)

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._front_end.split(text, language)

    def open(self, segment: Segment) -> MagpieRow | SilentRow:
        # Not left out by `split`: its words need times, and a search for the next segment with a
        # sound could take the whole text in one step.
        if not self._front_end.can_say(segment.text, segment.language):
            return SilentRow()
        tokens = self.tokens(segment.text, segment.language)
        if len(tokens) > MAX_TOKENS:
            raise ValueError(f"a segment has up to {MAX_TOKENS} tokens, not {len(tokens)}")
        temperature = segment.temperature
        sampling = Sampling(
            self._decoding.temperature if temperature is None else temperature,
            segment.top_k or self._decoding.top_k,
            segment.rng(),
        )
        row = MagpieRow(self._pool.take(), sampling, np.full(STEP_CODES, self._vocabulary + START))
        row.prefilling = self._prefill(row, tokens, segment.voice)
        return row

    def prefill(self, row: MagpieRow | SilentRow) -> bool:
        return isinstance(row, SilentRow) or next(row.prefilling, True) is True

    def step(self, rows: Sequence[MagpieRow | SilentRow]) -> list[Output]:
        sounding = [row for row in rows if isinstance(row, MagpieRow)]
        outputs = iter(self._generate(sounding) if sounding else ())
        return [self._silence if isinstance(row, SilentRow) else next(outputs) for row in rows]

    def _generate(self, rows: Sequence[MagpieRow]) -> list[Output]:
        embedded = self.embed(np.array([row.codes for row in rows]))
        slots, inputs = self.decoder.inputs([row.reading for row in rows], embedded)
        may_stop = [row.frames >= self._decoding.fewest_frames for row in rows]
        banned = stopping.banned(may_stop, self._vocabulary)
        draws = Draws.of([row.sampling for row in rows], banned, STEP_CODES)
        guidance = self._tables.all_guided(len(slots))
        made = self._frames.step(Batch(slots, inputs, guidance, [row.slot for row in rows], draws))
        logits = made.logits.reshape(len(rows), STEP_CODES, -1) + banned[:, None]
        counts = stopping.frames_before_stop(made.codes, logits.argmax(axis=2), self._vocabulary)
        for row, codes, weights in zip(
            rows, made.codes, made.outputs["alignment"][::2], strict=True
        ):
            row.codes = codes
            row.reading.prior.follow(weights)
        results = zip(rows, made.audio, counts, made.are_finite, strict=True)
        return [self._advance(*each) for each in results]

    def close(self, row: MagpieRow | SilentRow) -> None:
        if isinstance(row, SilentRow):
            return
        del row.prefilling  # an unfinished generator forms a reference cycle with the row
        self._pool.give_back(row.slot)

    def embed(self, codes: Tokens) -> Floats:
        """Return the decoder's input: for each row, the mean embedding of a step's codes."""
        embedded: Floats = self.embeddings[np.arange(STEP_CODES), codes].mean(axis=1)
        return embedded

    def parallel_logits(self, hidden: Floats) -> Floats:
        logits = self._tables.all_guided(len(hidden)).logits(self.model.head, hidden)
        return logits.reshape(len(logits), STEP_CODES, -1)

    def _prefill(self, row: MagpieRow, tokens: list[int], voice: int) -> Iterator[None]:
        memory = yield from self.encoder.encode(row.slot, tokens)
        row.reading = self.decoder.begin(row.slot, memory)
        yield from self.decoder.prefill(row.reading, voice)
        self.model.codec.start(row.slot)

    def _advance(self, row: MagpieRow, audio: Floats, count: int, is_finite: bool) -> Output:
        if not is_finite:
            return NOT_FINITE
        row.frames += count
        stopped = count < STEP_FRAMES
        capped = not stopped and row.frames + STEP_FRAMES > self._decoding.most_frames
        return Output(audio[: count * FRAME_SAMPLES], finished=stopped or capped, capped=capped)
