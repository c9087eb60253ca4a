"""What a Pocket model needs besides its tensors."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from mynah_cluster.engines.pocket.prompt import TextRules

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1_920
MAX_TOKENS = 50  # a segment's limit: on much longer prompts the model skips words or runs away
MAX_VOICE_POSITIONS = 751  # a minute of prompt, and the position before it
CODEC_STEPS = 16  # positions of the codec's transformers in one frame
ENCODER_FRAMES = 2  # of a clip, in one slice of the work of cloning


def frame_cap(tokens: int) -> int:
    """The most frames that a prompt may last: a second for three tokens, and two to spare."""
    return math.ceil((tokens / 3 + 2) * (SAMPLE_RATE / FRAME_SAMPLES))


MAX_FRAMES = frame_cap(MAX_TOKENS)

_Positive = Annotated[int, Meta(gt=0)]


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
