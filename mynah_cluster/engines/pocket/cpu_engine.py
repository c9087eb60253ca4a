"""The Pocket engine for CPUs: one row per segment, and one 80 ms frame per step."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from mynah_cluster.catalog import ModelCard, SampleKind
from mynah_cluster.engines.pocket.cloning import Cloner
from mynah_cluster.engines.pocket.prompter import Prompt, Prompter
from mynah_cluster.engines.pocket.rows import Rows
from mynah_cluster.engines.pocket.settings import (
    FADE_IN,
    MAX_FRAMES,
    MAX_TOKENS,
    Settings,
    slice_tokens,
)
from mynah_cluster.engines.seam import Clone, Floats, Output, Segment, VoiceState
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Sliced
from mynah_cluster.runtime.stepper import Prefix, Slots


@dataclass(eq=False)
class PocketRow:
    """A segment's slot, and the rest of its prefill."""

    slot: int
    prefilling: Iterator[bool | None]


class PocketEngine:
    """Pocket as three steppers: the backbone, the flow head and the codec."""

    widest_batch = 1024

    def __init__(self, card: ModelCard, settings: Settings, slots: int, threads: int) -> None:
        graphs, plain = Path(settings.graphs), Path(settings.plain.graphs)
        self.card, self._stop_threshold = card, settings.config.stop_threshold
        self._token_table = mapped(plain / "tokens.npy")
        self._first_frame = mapped(plain / "first_frame.npy")
        self._times = mapped(plain / "times.npy")[settings.flow_steps - 1, : settings.flow_steps]
        self.backbone, self._head, self._codec = (
            backend.load_stepper(settings.precision, stem, slots, threads)
            for stem in (graphs / "backbone", plain / "head", plain / "codec")
        )
        self._prompter = Prompter(settings)
        self._slice_tokens = slice_tokens(layers=len(self._prompter.voices[0]))
        self._presets = [
            Prefix(mapped(Path(path)), voice.shape[3])
            for path, voice in zip(settings.prefixes, self._prompter.voices, strict=True)
        ]
        self._reserve_for(max(each.positions for each in self._presets))
        self._clones: WeakKeyDictionary[Clone, Prefix] = WeakKeyDictionary()
        self._cloner = Cloner(card, settings, threads, self.backbone if graphs == plain else None)

        shapes = self._head.signature.inputs
        self.rows = Rows(slots, shapes["start"].channels)
        self.hidden = np.zeros((slots, shapes["hidden"].channels), np.float32)
        self._embedded = np.zeros((slots, len(self._first_frame)), np.float32)

    def tokens(self, text: str) -> list[int]:
        return self._prompter.tokens(text)

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._prompter.split(text)

    def open(self, segment: Segment) -> PocketRow:
        slot = self.rows.open(prompt := self._prompter.prompt(segment))
        return PocketRow(slot, self._prefill(slot, prompt))

    def prefill(self, row: PocketRow) -> bool:
        return next(row.prefilling, True) is True

    def step(self, rows: Sequence[PocketRow]) -> list[Output]:
        slots = np.array([row.slot for row in rows])
        is_first = self.rows.frame[slots] == 0
        if len(later := slots[~is_first]):
            inputs = {"embedded": self._embedded[later]}
            self.hidden[later] = self.backbone.run(later, inputs)["hidden"]
        latents, embedded, stops = self.sample(self.hidden[slots], self.rows.noise(slots))
        self._embedded[slots] = embedded
        frames = self.decode(slots, latents)
        frames[is_first, : len(FADE_IN)] *= FADE_IN
        return self.rows.advance(slots, list(frames), stops > self._stop_threshold)

    def close(self, row: PocketRow) -> None:
        self.rows.close(row.slot)

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        return self._cloner.learn(kind, sample)

    def sample(self, hidden: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's next latent, its embedding for the backbone, and the stop logit."""
        rows = len(hidden)
        inputs = {"hidden": hidden, "start": noise}
        inputs["steps"] = np.full((rows, 1), len(self._times), np.float32)
        for time in self._times:
            inputs["time"] = time[None].repeat(rows, axis=0)
            outputs = self._head.run([0], inputs)  # it keeps no state, so rows can be positions
            inputs["start"] = outputs["latent"]
        return outputs["latent"], outputs["embedded"], outputs["stop"][:, 0]

    def decode(self, slots: Slots, latents: Floats) -> Floats:
        return self._codec.run(slots, {"latent": latents})["audio"].reshape(len(slots), -1)

    def _prefill(self, slot: int, prompt: Prompt) -> Iterator[bool | None]:
        """Yield True after the last slice."""
        self.backbone.start(slot, (yield from self._prefix(prompt)))
        self._codec.start(slot)
        # The first frame's input is known, so it shares this pass over the weights with the text.
        embedded = np.vstack([self._token_table[prompt.tokens], self._first_frame])
        parts = np.array_split(embedded, math.ceil(len(embedded) / self._slice_tokens))
        for part in parts:
            self.hidden[slot] = self.backbone.run([slot], {"embedded": part})["hidden"][-1]
            yield part is parts[-1]

    def _prefix(self, prompt: Prompt) -> Sliced[Prefix]:
        """Return a voice's prefix. A clone's is kept for as long as the worker keeps the clone."""
        if (clone := prompt.segment.clone) is None:
            return self._presets[prompt.segment.voice]
        prefix = self._clones.get(clone) or (yield from self.backbone.pack(prompt.voice))
        self._reserve_for(prefix.positions)
        return self._clones.setdefault(clone, prefix)

    def _reserve_for(self, voice_positions: int) -> None:
        self.backbone.reserve(voice_positions + MAX_TOKENS + MAX_FRAMES)
