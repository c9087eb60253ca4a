"""Breeze's constants and limits, and the settings that a worker loads it with."""

from msgspec import Struct

NAME = "tts-2"
LICENCE = (
    "BreezeBlue Research and Non-Commercial License: the weights and the audio that they make are "
    "for non-commercial use only, https://huggingface.co/BreezeBlue/Breeze-TTS-2/blob/main/LICENSE"
)
SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1_920

# The publisher's defaults.
TEMPERATURE, TOP_K, TOP_P, REPETITION_PENALTY = 0.9, 50, 1.0, 1.1
MAX_POSITIONS = 2_048

MAX_TOKENS = 64  # of a segment: about 20 seconds of speech
MAX_PROMPT_TOKENS = 512  # of instructions, or of a clip's transcript
MAX_PIECE_TOKENS = MAX_PROMPT_TOKENS + MAX_TOKENS + 16  # with the control tokens around them
# In words. A text's first segment sets its voice, and a word or two would say little of that.
SHORTEST_SEGMENT = 7
CLIP_SLICE_FRAMES = 4  # of a clip, that are encoded at a time


def frame_cap(tokens: int) -> int:
    """Return the most frames for a text: four seconds, and three times its usual length."""
    return 50 + 12 * tokens


class Settings(Struct, frozen=True):
    """The converted model's files and options, passed in `PreparedModel.settings`."""

    graphs: str  # the folder of the generator's graphs and tables
    codec: str  # the folder of the codec's
    end_code: int  # fills the frame that follows a reference's
    fused_depth: str | None = None  # the files of the fused depth loop, if it is to be used
