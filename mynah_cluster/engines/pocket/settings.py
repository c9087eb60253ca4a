"""What a Pocket model needs besides its tensors."""

import math
from enum import IntEnum
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mynah_cluster.engines.pocket.prompt import TextRules

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1_920
MAX_TOKENS = 50  # a segment's limit: on much longer prompts the model skips words or runs away
MAX_VOICE_POSITIONS = 751  # a minute of prompt, and the position before it
RESIDENT_VOICE_POSITIONS = 388  # on a GPU, where every slot has the room: 31 s
CODEC_STEPS = 16  # positions of the codec's transformers in one frame
ENCODER_FRAMES = 2  # of a clip, in one slice of the work of cloning
FIRST_FRAME_THAT_MAY_STOP = 6  # before speech begins, some voices already signal a stop
FADE_IN = np.linspace(0, 1, SAMPLE_RATE // 200, dtype=np.float32)  # a fresh codec clicks


def frame_cap(tokens: int) -> int:
    """The most frames that a prompt may last: a second for three tokens, and two to spare."""
    return math.ceil((tokens / 3 + 2) * (SAMPLE_RATE / FRAME_SAMPLES))


MAX_FRAMES = frame_cap(MAX_TOKENS)

_Positive = Annotated[int, Meta(gt=0)]


class Signal(IntEnum):
    """What a GPU says of a row, beside its audio."""

    GO_ON = 0
    STOP = 1
    BROKEN = 2


class Attention(Struct, frozen=True):
    """The part of a transformer's shape that its tensors do not show."""

    num_heads: _Positive | None = None  # by default, as many as are 64 wide
    max_period: Annotated[float, Meta(gt=0)] = 10_000
    context: _Positive | None = None


class Config(Struct, frozen=True):
    rules: TextRules
    backbone: Attention = Attention()
    codec: Attention = Attention(context=250)
    temperature: float = 0.3
    stop_threshold: float = -4.0


class Settings(Struct, frozen=True):
    """What the source hands to the engine, through `PreparedModel.settings`."""

    config: Config
    graphs: str
    tokenizer: str
    voices: list[str]
    flow_steps: int
    scales: str | None = None  # of the backbone's cache, where that is in int8
    plain_graphs: str | None = None  # these learn voices, where `graphs` are for a GPU or an option

    @property
    def plain(self) -> "Settings":
        return replace(
            self, graphs=self.plain_graphs or self.graphs, scales=None, plain_graphs=None
        )
