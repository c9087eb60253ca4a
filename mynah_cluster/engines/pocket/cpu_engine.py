"""The Pocket engine for CPUs: one row per segment, and one 80 ms frame per step."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mynah_cluster.catalog import ModelCard, SampleKind
from mynah_cluster.engines.pocket.cloning import Cloner
from mynah_cluster.engines.pocket.prompter import Prompter
from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    FADE_IN,
    FIRST_FRAME_THAT_MAY_STOP,
    MAX_FRAMES,
    Settings,
    capacity_for,
    slice_tokens,
)
from mynah_cluster.engines.seam import Floats, Output, Segment, VoiceState
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime.onnx.sessions import open_session
from mynah_cluster.runtime.onnx.slots import SlotPool, SlottedSession

_WINDOW_SLACK = 80  # spare positions in the codec's cache, so that it is compacted less often


@dataclass(eq=False)
class PocketRow:
    """The decoding state of one segment."""

    slot: int
    unread: list[int]  # the prompt's tokens that await prefill
    noise: Floats  # sampled in advance, for every frame up to the length cap
    embedded: Floats  # the backbone's next input
    frames_after_stop: int
    frame: int = 0
    end: int | None = None  # the frame count, once the model has signalled its stop


class PocketEngine:
    """Pocket as three ONNX graphs (backbone, flow head and codec), batched over slots."""

    widest_batch = 1024

    def __init__(self, card: ModelCard, settings: Settings, slots: int, threads: int) -> None:
        graphs = Path(settings.graphs)
        self.card, self._config = card, settings.config
        self._token_table = mapped(graphs / "tokens.npy")
        self._first_frame = mapped(graphs / "first_frame.npy")
        self._times = mapped(graphs / "times.npy")[settings.flow_steps - 1, : settings.flow_steps]

        self._head = open_session(graphs / "head.onnx", threads)
        self._latent_size = next(i.shape[1] for i in self._head.get_inputs() if i.name == "start")
        self._prompter = Prompter(settings)

        self._pool = SlotPool(slots)
        self._voice_in_slot: dict[int, int | str] = {}
        backbone = open_session(graphs / "backbone.onnx", threads)
        self.backbone = SlottedSession(
            backbone,
            slots=slots,
            capacity=capacity_for(max(voice.shape[3] for voice in self._prompter.voices)),
            output="hidden",
            scales=np.load(settings.scales) if settings.scales else None,
        )
        window, longest = self._config.codec.context, CODEC_STEPS * MAX_FRAMES
        self.codec = SlottedSession(
            open_session(graphs / "codec.onnx", threads),
            slots=slots,
            capacity=min(window + _WINDOW_SLACK, longest) if window else longest,
            window=window,
            output="audio",
        )
        self._slice_tokens = slice_tokens(layers=len(self.backbone.cache))
        self._cloner = Cloner(card, settings, threads, None if settings.plain_graphs else backbone)

    def tokens(self, text: str) -> list[int]:
        return self._prompter.tokens(text)

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._prompter.split(text)

    def open(self, segment: Segment) -> PocketRow:
        prompt = self._prompter.prompt(segment)
        positions = prompt.voice.shape[3]
        self.backbone.reserve(capacity_for(positions))
        slot = self._pool.take()
        # A row only appends to its voice's cache, so the next row can use the same copy.
        if self._voice_in_slot.get(slot) != prompt.voice_key:
            self.backbone.write(slot, prompt.voice)
            self._voice_in_slot[slot] = prompt.voice_key
        self.backbone.reset(slot, positions)
        self.codec.reset(slot)
        shape = (prompt.cap, self._latent_size)
        noise = segment.rng().standard_normal(shape, np.float32) * prompt.deviation
        return PocketRow(slot, prompt.tokens, noise, self._first_frame, prompt.frames_after_stop)

    def prefill(self, row: PocketRow) -> bool:
        tokens, row.unread = row.unread[: self._slice_tokens], row.unread[self._slice_tokens :]
        self.backbone.run([row.slot], len(tokens), {"embedded": self._token_table[tokens]})
        return not row.unread

    def step(self, rows: Sequence[PocketRow]) -> list[Output]:
        slots = [row.slot for row in rows]
        hidden = self.backbone.run(slots, 1, {"embedded": np.array([r.embedded for r in rows])})
        latents, embedded, stops = self.sample(hidden, np.array([r.noise[r.frame] for r in rows]))
        frames = self.decode(slots, latents)
        for row, next_input in zip(rows, embedded, strict=True):
            row.embedded = next_input
        return [self._advance(*each) for each in zip(rows, frames, stops.tolist(), strict=True)]

    def close(self, row: PocketRow) -> None:
        self._pool.give_back(row.slot)

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        return self._cloner.learn(kind, sample)

    def sample(self, hidden: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's next latent, its embedding for the backbone, and the stop logit."""
        latents, steps = noise, np.array(len(self._times), np.float32)
        for time in self._times:
            feed = {"hidden": hidden, "start": latents, "time": time, "steps": steps}
            latents, embedded, stops = self._head.run(["latent", "embedded", "stop"], feed)
        return latents, embedded, stops[:, 0]

    def decode(self, slots: Sequence[int], latents: Floats) -> Floats:
        return self.codec.run(slots, CODEC_STEPS, {"latent": latents})

    def _advance(self, row: PocketRow, audio: Floats, stop_logit: float) -> Output:
        may_stop = row.end is None and row.frame >= FIRST_FRAME_THAT_MAY_STOP
        if may_stop and stop_logit > self._config.stop_threshold:
            row.end = row.frame + row.frames_after_stop
        if row.frame == 0:
            audio[: len(FADE_IN)] *= FADE_IN
        if row.frame == row.end:  # only when `frames_after_stop` is 0
            return Output(audio[:0], finished=True)
        row.frame += 1
        stopped, at_cap = row.frame == row.end, row.frame == len(row.noise)
        return Output(audio, finished=stopped or at_cap, capped=at_cap and not stopped)
