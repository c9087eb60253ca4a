"""Build a segment's prompt, for the CPU engine and the GPU engine alike."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec import Struct

from mynah_cluster.engines.pocket.settings import MAX_TOKENS, SHORTEST_SEGMENT, Settings, frame_cap
from mynah_cluster.engines.pocket.tokenizer import load_tokenizer
from mynah_cluster.engines.seam import Floats, Segment
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.text.segments import Segmenter

_RECENT_SEGMENTS = 100


class Prompt(Struct, frozen=True, eq=False):
    """The inputs that a row starts from: text tokens, the voice's KV cache and noise settings."""

    tokens: list[int]
    voice_key: int | str
    voice: Floats  # [layers, keys and values, heads, positions, head size]
    segment: Segment
    deviation: np.float32  # the noise's standard deviation
    frames_after_stop: int

    @property
    def cap(self) -> int:
        """The maximum number of frames."""
        return frame_cap(len(self.tokens))


class Prompter:
    """Splits and tokenises text, and looks up voices."""

    def __init__(self, settings: Settings) -> None:
        self.voices = [mapped(Path(path)) for path in settings.voices]
        self._config = settings.config
        self._tokenizer = load_tokenizer(Path(settings.tokenizer))
        # Cached, because a segment is tokenised when it is cut and again when it is opened.
        self.tokens = lru_cache(_RECENT_SEGMENTS)(self._tokens)
        self._segmenter = Segmenter(
            lambda text: len(self.tokens(text)), MAX_TOKENS, SHORTEST_SEGMENT
        )

    def split(self, text: str) -> Iterator[str]:
        return self._segmenter.split(text)

    def prompt(self, segment: Segment) -> Prompt:
        tokens = self.tokens(segment.text)
        if not 0 < len(tokens) <= MAX_TOKENS:
            raise ValueError(f"a segment has 1 to {MAX_TOKENS} tokens, not {len(tokens)}")
        temperature = segment.temperature
        deviation = (self._config.temperature if temperature is None else temperature) ** 0.5
        after_stop = self._config.rules.frames_after_stop(segment.text)
        return Prompt(tokens, *self._voice_of(segment), segment, np.float32(deviation), after_stop)

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(self._config.rules.prompt(text))

    def _voice_of(self, segment: Segment) -> tuple[int | str, Floats]:
        if segment.clone is None:
            return segment.voice, self.voices[segment.voice]
        *outer, _, head_size = self.voices[0].shape
        state = np.frombuffer(segment.clone.state, np.float32).reshape(*outer, -1, head_size)
        return segment.clone.key, state
