"""Pocket's constants and configuration."""

import math
from enum import IntEnum
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.pocket.prompt import TextRules

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1_920
MAX_TOKENS = 50  # a segment's limit: on much longer prompts the model skips words or runs away
SHORTEST_SEGMENT = 7  # in words: on shorter prompts the model makes about ten times the errors
MAX_VOICE_POSITIONS = 751  # a minute of prompt, plus its BOS position
RESIDENT_VOICE_POSITIONS = 388  # 31 s: the limit on a GPU
CACHE_SHAPE = "cache.json"  # of the backbone, among a GPU's graphs
CODEC_STEPS = 16  # positions of the codec's transformers in one frame
ENCODER_FRAMES = 2  # frames of a clip that are encoded in one slice of cloning
FIRST_FRAME_THAT_MAY_STOP = 6  # before speech begins, some voices already signal a stop
FADE_IN = np.linspace(0, 1, SAMPLE_RATE // 200, dtype=np.float32)  # a codec with no history clicks


def frame_cap(tokens: int) -> int:
    """Return the maximum frames for a prompt: one second per three tokens, plus two seconds."""
    return math.ceil((tokens / 3 + 2) * (SAMPLE_RATE / FRAME_SAMPLES))


MAX_FRAMES = frame_cap(MAX_TOKENS)


def slice_tokens(layers: int) -> int:
    """Return the size of a prefill slice that costs about as much as a step of a few rows."""
    return 32 if layers <= 12 else 16


_Positive = Annotated[int, Meta(gt=0)]
# The sampling heads. "lsd" takes any number of steps. The others take one, whose result is the
# latent itself or, for "pointwise", what to add to the noise.
Flow = Literal["lsd", "drifting", "pointwise"]


class Signal(IntEnum):
    """A row's status after a GPU step. BROKEN means that a value overflowed half precision."""

    GO_ON = 0
    STOP = 1
    BROKEN = 2


class Attention(Struct, frozen=True):
    """The attention settings that cannot be inferred from the weights' shapes."""

    num_heads: _Positive | None = None  # by default, the width divided by 64
    max_period: Annotated[float, Meta(gt=0)] = 10_000
    context: _Positive | None = None


class Config(Struct, frozen=True):
    """A model's text rules, attention settings and sampling defaults."""

    rules: TextRules
    backbone: Attention = Attention()
    codec: Attention = Attention(context=250)
    temperature: float = 0.3
    stop_threshold: float = -4.0
    flow: Flow = "lsd"
    encoder: Attention | None = None  # if the codec's encoder differs from its decoder


class Settings(Struct, frozen=True):
    """The converted model's files and options, passed in `PreparedModel.settings`."""

    config: Config
    graphs: str
    tokenizer: str
    voices: list[str]
    flow_steps: int
    scales: str | None = None  # the file of scales, if the backbone's KV cache is int8
    plain_graphs: str | None = None  # the base CPU graphs, for cloning, if `graphs` are a variant
    precision: Precision = "int8"  # of the base CPU graphs
    prefixes: list[str] = []  # the voices in the backbone's own format, on a CPU

    @property
    def plain(self) -> "Settings":
        """The settings of the base CPU model, without performance options."""
        if self.plain_graphs is None:
            return self
        return replace(self, graphs=self.plain_graphs, scales=None, plain_graphs=None, prefixes=[])
