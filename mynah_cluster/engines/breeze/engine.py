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
from mynah_cluster.engines.seam import Floats, Output, PreparedModel, Segment, VoiceState
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend, depth
from mynah_cluster.runtime.backend import Sliced
from mynah_cluster.runtime.depth import DepthTables, Guidance
from mynah_cluster.runtime.sampling import Draws, Sampling, Tokens, penalised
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
        self.card, self.widest_batch = card, min(_ROWS_PER_THREAD * threads, _MAX_ROWS)
        self.tokenizer = tokenizer = Tokenizer(graphs / "tokenizer.json")
        self._segmenter = Segmenter(
            lambda text: len(tokenizer.tokens(text)), MAX_TOKENS, SHORTEST_SEGMENT
        )
        self._pool = SlotPool(slots)
        self.backbone = Backbone(settings, precision, tokenizer, slots, threads)
        self._head = backend.load_stepper(precision, graphs / "head", 1, threads)
        later_codes = self.backbone.code_table[1:]
        # Its positions are rotary, so nothing is added for them.
        tables = DepthTables(later_codes, np.zeros_like(later_codes[:, 0]))
        stems = graphs / "depth", settings.fused_depth
        self.depth = depth.load(precision, *stems, tables, slots, threads)
        self._codebooks = mapped(codec / "decoder_codebooks.npy")
        self._codec = backend.load_stepper(precision, codec / "decoder", slots, threads)
        self.clip_encoder = ClipEncoder(codec, threads)

        # After the codec's codes come reserved ids, and after those the backbone's stop.
        self._stop = later_codes.shape[1]
        self._banned = np.zeros(self._stop + 1, np.float32)
        self._banned[self._codebooks.shape[1] : self._stop] = -np.inf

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
        if later := [(slot, r.frames[-1]) for r in rows if r.frames for slot in r.backbone_slots]:
            slots, last_frames = zip(*later, strict=True)
            self.backbone.step(list(slots), np.array(last_frames))
        firsts = self._first_codes(rows)
        goes_on = firsts != self._stop
        speaking = [row for row, goes in zip(rows, goes_on, strict=True) if goes]
        outputs = iter(self._speak(speaking, firsts[goes_on]) if speaking else ())
        return [next(outputs) if row in speaking else self._stopped(row) for row in rows]

    def close(self, row: BreezeRow) -> None:
        del row.prefilling  # an unfinished generator forms a reference cycle with the row
        self._pool.give_back(row.slot)

    def learn_transcribed(self, clip: bytes, transcript: str) -> Sliced[VoiceState]:
        tokens = self.tokenizer.limited(transcript, "transcript")
        codes = yield from self.clip_encoder.codes(np.frombuffer(clip, "<f4"))
        return VoiceState(Reference().followed_by(tokens, codes).encode(), len(codes))

    def decode(self, slots: Sequence[int], codes: Tokens) -> Floats:
        """Return the audio of each slot's next frame."""
        vectors = self._codebooks[np.arange(codes.shape[1]), codes]
        latents = np.hstack([vectors[:, 0], vectors[:, 1:].sum(axis=1)])
        return self._codec.run(slots, {"latent": latents})["audio"].reshape(len(slots), -1)

    def _prefill(self, row: BreezeRow, pieces: Sequence[list[int]]) -> Iterator[None]:
        slots, clone = row.backbone_slots, row.segment.clone
        yield from self.backbone.prefill(slots, pieces, row.reference, clone)
        row.cap = min(row.cap, MAX_POSITIONS - self.backbone.stepper.lengths[2 * row.slot])
        self._codec.start(row.slot)

    def _states(self, rows: Sequence[BreezeRow]) -> tuple[Floats, Guidance]:
        hidden = self.backbone.hidden[[slot for row in rows for slot in row.backbone_slots]]
        return hidden, Guidance.of([row.guidance_scale for row in rows])

    def _first_codes(self, rows: Sequence[BreezeRow]) -> Tokens:
        """Sample each row's first code of the frame, or its stop."""
        hidden, guidance = self._states(rows)
        banned = np.tile(self._banned, (len(rows), 1))
        is_repeat = np.zeros(banned.shape, bool)
        for number, row in enumerate(rows):
            is_repeat[number, [frame[0] for frame in row.frames]] = True
            if not row.frames:  # or the segment's words would be dropped in silence
                banned[number, self._stop] = -np.inf
        penalties = np.array([[row.penalty] for row in rows], np.float32)
        logits = penalised(guidance.logits(self._head, hidden), is_repeat, penalties)
        return Draws.of([row.sampling for row in rows], banned, 1).sample(logits, 0)

    def _speak(self, rows: Sequence[BreezeRow], firsts: Tokens) -> list[Output]:
        """Sample the rest of each row's frame, and decode it."""
        (hidden, guidance), table = self._states(rows), self.backbone.code_table
        prompts = np.stack([hidden, table[0, firsts[guidance.owners]]], axis=1)
        banned = np.tile(self._banned[: self._stop], (len(rows), 1))
        draws = Draws.of([row.sampling for row in rows], banned, len(table) - 1)
        others = self.depth.sample(prompts.reshape(-1, hidden.shape[1]), draws, guidance)
        codes, outputs = np.column_stack([firsts, others]), []
        audio = self.decode([row.slot for row in rows], codes)
        for row, frame, samples in zip(rows, codes, audio, strict=True):
            row.frames.append(frame)
            is_capped = bool(len(row.frames) >= row.cap)
            outputs.append(Output(samples, finished=is_capped, capped=is_capped))
        return outputs

    def _stopped(self, row: BreezeRow) -> Output:
        """End a segment. A text's first ones become the reference for the rest of it.

        A capped segment never does, since its audio is unlikely to match its words.
        """
        reference = b""
        if not (row.segment.clone or row.reference.is_enough):
            tokens = self.tokenizer.tokens(" " * bool(row.reference.frames) + row.segment.text)
            reference = row.reference.followed_by(tokens, np.array(row.frames)).encode()
        return Output(np.zeros(0, np.float32), finished=True, reference=reference)
