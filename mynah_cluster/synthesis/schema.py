"""The fields of a speech request, as typed structs. Validation and OpenAPI both read them."""

from typing import Annotated

from msgspec import Meta, Struct

from mynah_cluster.audio.encoding import CONTENT_TYPES, SAMPLE_RATES
from mynah_cluster.catalog import MAX_NAME_LENGTH
from mynah_cluster.config.settings import (
    HIGHEST_LUFS,
    LONGEST_SEGMENT_PAUSE,
    LOWEST_LUFS,
    MAX_VOLUME,
)
from mynah_cluster.synthesis.fields import choices
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS
from mynah_cluster.text.pronunciations import MAX_ENTRIES

DEFAULT_SEED = 42
SLOWEST, FASTEST = 0.25, 4
STREAM_FORMATS = ("audio", "sse")

Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
LanguageTag = Annotated[str, Meta(max_length=100)]


class VoiceId(Struct):
    """A voice, in the form that OpenAI and Cartesia use."""

    id: Name | int


Text = Annotated[str, Meta(min_length=1, max_length=MAX_CHARACTERS)]
Voice = Annotated[
    Name | int | VoiceId | None,
    Meta(title='a name, an index or {"id": name}', examples=["af_bella(2)+af_sky(1)"]),
]
SampleRate = Annotated[
    int,
    Meta(ge=SAMPLE_RATES[0], le=SAMPLE_RATES[-1]),
    Meta(description="By default 24000, or 8000 for mulaw and alaw"),
]
Volume = Annotated[
    float, Meta(ge=0, le=MAX_VOLUME, description="A factor on the samples, after loudness")
]
_Language = Annotated[LanguageTag, Meta(description="By default the voice's", examples=["en-GB"])]
Seed = Annotated[int, Meta(ge=-1, le=2**63 - 1, description="-1 draws one")]
_Steps = Annotated[int, Meta(ge=1, le=10_000_000, description="The most audio, in units of 80 ms")]
_Pause = Annotated[
    float, Meta(ge=0, le=LONGEST_SEGMENT_PAUSE, description="Seconds of silence between segments")
]
_Instructions = Annotated[
    str, Meta(max_length=MAX_CHARACTERS, description="How to speak, in words. Only Breeze uses it")
]
_Guidance = Annotated[
    float, Meta(ge=0, le=20, description="How strongly to follow the instructions; 1 is off")
]
_Loudness = Annotated[
    float,
    Meta(ge=LOWEST_LUFS, le=HIGHEST_LUFS, description="The voice's target in LUFS", examples=[-16]),
]
_Pronunciations = Annotated[
    dict[str, str],
    Meta(max_length=MAX_ENTRIES, description="Other words, or IPA between slashes, for each word"),
    Meta(examples=[{"nginx": "engine ex", "Nguyen": "/ŋwɪn/"}]),
]
_Model = Annotated[Name, Meta(description="A model or its engine", examples=["kokoro"])]
_Format = Annotated[
    str,
    choices(CONTENT_TYPES),
    Meta(
        description="By default pcm if stream is true, mp3 for OpenAI's model names, else wav; "
        "always mp3 for the model kokoro"
    ),
]


class Options(Struct, kw_only=True):
    """The fields that have the same name and meaning in every protocol."""

    voice: Voice = None
    language: _Language | None = None
    seed: Seed = DEFAULT_SEED
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_k: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    max_steps: _Steps | None = None
    normalize: bool = True
    segment_pause: _Pause | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.1, le=20)] | None = None
    instructions: _Instructions | None = None
    guidance_scale: _Guidance | None = None
    loudness: _Loudness | None = None
    volume: Volume | None = None
    pronunciations: _Pronunciations | None = None


class SpeechFields(Options, kw_only=True):
    """Every field of a speech request but its text."""

    model: _Model | None = None
    speaker: Annotated[Voice, Meta(description="The same as voice")] = None
    response_format: _Format | None = None
    stream: bool | None = None
    stream_format: Annotated[str, choices(STREAM_FORMATS)] = "audio"
    speed: Annotated[float, Meta(ge=SLOWEST, le=FASTEST)] = 1.0
    sample_rate: SampleRate | None = None
    quick_start: Annotated[bool, Meta(description="False suits audio that is saved")] = True
    inline_ipa: Annotated[bool, Meta(description="With no normalize, ⦃kæt⦄ is phonemes")] = False


class TextFields(Struct):
    """The text of a speech request, under either name."""

    input: Text | None = None
    text: Annotated[Text, Meta(description="The same as input")] | None = None
