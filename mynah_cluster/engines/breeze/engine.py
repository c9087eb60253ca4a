"""The Breeze engine: one row for each segment, and one 80 ms frame for each step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.catalog import ModelCard
from mynah_cluster.engines.breeze import settings as defaults
from mynah_cluster.engines.breeze.backbone import Backbone
from mynah_cluster.engines.breeze.cloning import ClipEncoder
from mynah_cluster.engines.breeze.reference import Reference
from mynah_cluster.engines.breeze.settings import (
    MAX_POSITIONS,
    MAX_TOKENS,
    SHORTEST_SEGMENT,
    Settings,
    frame_cap,
)
from mynah_cluster.engines.breeze.tokenizer import Tokenizer
from mynah_cluster.engines.seam import (
    NOT_FINITE,
    Floats,
    Output,
    PreparedModel,
    Segment,
    VoiceState,
)
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend, depth, frames
from mynah_cluster.runtime.backend import Sliced
from mynah_cluster.runtime.depth import DepthTables, Guidance
from mynah_cluster.runtime.frames import Batch, FirstDraw, FrameModel
from mynah_cluster.runtime.sampling import Draws, Sampling, Tokens
from mynah_cluster.runtime.stepper import SlotPool
from mynah_cluster.text.segments import Segmenter

# A wider step is bound by arithmetic, and a step must end well within the heartbeat timeout.
_ROWS_PER_THREAD, _MAX_ROWS = 4, 16


def load(model: PreparedModel, slots: int, threads: int) -> "BreezeEngine":
    return BreezeEngine(model.card, msgspec.convert(model.settings, Settings), slots, threads)


@dataclass(eq=False)
class BreezeRow:
    """The decoding state of one segment."""

    slot: int
    segment: Segment
    reference: Reference
    sampling: Sampling
    penalty: float
    guidance_scale: float | None  # None if it has no unconditional row
    cap: int  # the most frames
    frames: list[Tokens] = field(default_factory=list)
    prefilling: Iterator[None] = field(init=False)

    @property
    def backbone_slots(self) -> range:
        return range(2 * self.slot, 2 * self.slot + 1 + (self.guidance_scale is not None))


class BreezeEngine:
    """Breeze's backbone, depth decoder and codec, batched over slots."""

    def __init__(self, card: ModelCard, settings: Settings, slots: int, threads: int) -> None:
        graphs, codec, precision = Path(settings.graphs), Path(settings.codec), card.precision
        self.card, is_on_device = card, precision == "f16"
        self.widest_batch = slots if is_on_device else min(_ROWS_PER_THREAD * threads, _MAX_ROWS)
        self.tokenizer = tokenizer = Tokenizer(graphs / "tokenizer.json")
        self._segmenter = Segmenter(
            lambda text: len(tokenizer.tokens(text)), MAX_TOKENS, SHORTEST_SEGMENT
        )
        self._pool = SlotPool(slots)
        self.backbone = Backbone(settings, precision, tokenizer, slots, threads)
        later_codes = self.backbone.code_table[1:]
        # Its positions are rotary, so nothing is added for them.
        tables = DepthTables(later_codes, np.zeros_like(later_codes[:, 0]))
        stems = graphs / "depth", settings.fused_depth
        self.model = FrameModel(
            backbone=self.backbone.stepper,
            head=backend.load_stepper(precision, graphs / "head", 1, threads),
            depth=depth.load(precision, *stems, tables, slots, threads),
            codec=backend.load_stepper(precision, codec / "decoder", slots, threads),
            codebooks=mapped(codec / "decoder_codebooks.npy"),
            first_embeddings=self.backbone.code_table[0],
        )
        self._frames = frames.load(self.model, is_on_device and bool(settings.fused_depth))
        self.clip_encoder = ClipEncoder(codec, threads)

        # After the codec's codes come reserved ids, and after those the backbone's stop.
        self._stop = later_codes.shape[1]
        self._banned = np.zeros(self._stop + 1, np.float32)
        self._banned[self.model.codebooks.shape[1] : self._stop] = -np.inf

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._segmenter.split(text)

    def check_instructions(self, instructions: str) -> None:
        self.tokenizer.limited(instructions, "instructions")

    def open(self, segment: Segment) -> BreezeRow:
        text = self.tokenizer.tokens(segment.text)
        if not 0 < len(text) <= MAX_TOKENS:
            raise ValueError(f"a segment has 1 to {MAX_TOKENS} tokens, not {len(text)}")
        instructions = self.tokenizer.limited(segment.instructions, "instructions")
        reference = Reference.decode(segment.clone.state if segment.clone else segment.reference)
        sampling = Sampling(
            defaults.TEMPERATURE if segment.temperature is None else segment.temperature,
            segment.top_k or defaults.TOP_K,
            segment.rng(),
            defaults.TOP_P if segment.top_p is None else segment.top_p,
        )
        penalty = segment.repetition_penalty or defaults.REPETITION_PENALTY
        # The unconditional row lacks only the instructions, so without them both rows are alike.
        scale = segment.guidance_scale if instructions and segment.guidance_scale != 1 else None
        slot, cap = self._pool.take(), frame_cap(len(text))
        row = BreezeRow(slot, segment, reference, sampling, penalty, scale, cap)
        pieces = self.tokenizer.piece(text, instructions), self.tokenizer.piece(text)
        row.prefilling = self._prefill(row, pieces[: len(row.backbone_slots)])
        return row

    def prefill(self, row: BreezeRow) -> bool:
        return next(row.prefilling, True) is True

    def step(self, rows: Sequence[BreezeRow]) -> list[Output]:
        slots = [slot for row in rows for slot in row.backbone_slots]
        guidance = Guidance.of([row.guidance_scale for row in rows])
        first = self._first_draw(rows)  # ahead of the others, in each row's random numbers
        banned = np.tile(self._banned[: self._stop], (len(rows), 1))
        draws = Draws.of([row.sampling for row in rows], banned, len(self.model.codebooks) - 1)
        inputs, codec_slots = {"embedded": self.backbone.embedded[slots]}, [r.slot for r in rows]
        made = self._frames.step(Batch(slots, inputs, guidance, codec_slots, draws, first))
        results = zip(rows, made.codes, made.audio, made.are_finite, strict=True)
        return [self._advance(*each) for each in results]

    def close(self, row: BreezeRow) -> None:
        del row.prefilling  # an unfinished generator forms a reference cycle with the row
        self._pool.give_back(row.slot)

    def learn_transcribed(self, clip: bytes, transcript: str) -> Sliced[VoiceState]:
        tokens = self.tokenizer.limited(transcript, "transcript")
        codes = yield from self.clip_encoder.codes(np.frombuffer(clip, "<f4"))
        return VoiceState(Reference().followed_by(tokens, codes).encode(), len(codes))

    def _prefill(self, row: BreezeRow, pieces: Sequence[list[int]]) -> Iterator[None]:
        slots, clone = row.backbone_slots, row.segment.clone
        yield from self.backbone.prefill(slots, pieces, row.reference, clone)
        row.cap = min(row.cap, MAX_POSITIONS - self.backbone.stepper.lengths[2 * row.slot])
        self.model.codec.start(row.slot)

    def _first_draw(self, rows: Sequence[BreezeRow]) -> FirstDraw:
        """Prepare the sampling of each row's first code of the frame, or its stop."""
        banned = np.tile(self._banned, (len(rows), 1))
        is_repeat = np.zeros(banned.shape, bool)
        for number, row in enumerate(rows):
            is_repeat[number, [frame[0] for frame in row.frames]] = True
            if not row.frames:  # or the segment's words would be dropped in silence
                banned[number, self._stop] = -np.inf
        penalties = np.array([[row.penalty] for row in rows], np.float32)
        return FirstDraw(Draws.of([row.sampling for row in rows], banned, 1), is_repeat, penalties)

    def _advance(self, row: BreezeRow, codes: Tokens, audio: Floats, is_finite: bool) -> Output:
        if not is_finite:
            return NOT_FINITE
        if codes[0] == self._stop:
            return self._stopped(row)
        row.frames.append(codes.copy())  # or it would keep the step's whole download
        self.backbone.embedded[row.backbone_slots] = self.backbone.embed(codes[None])
        is_capped = bool(len(row.frames) >= row.cap)
        return Output(audio, finished=is_capped, capped=is_capped)

    def _stopped(self, row: BreezeRow) -> Output:
        """End a segment. A text's first ones become the reference for the rest of it.

        A capped segment never does, since its audio is unlikely to match its words.
        """
        reference = b""
        if not (row.segment.clone or row.reference.is_enough):
            tokens = self.tokenizer.tokens(" " * bool(row.reference.frames) + row.segment.text)
            reference = row.reference.followed_by(tokens, np.array(row.frames)).encode()
        return Output(np.zeros(0, np.float32), finished=True, reference=reference)
