"""The response formats, with their codecs, sample rates and bit rates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mynah_cluster.errors import RequestError

DEFAULT_SAMPLE_RATE = 24_000  # what OpenAI's clients assume of raw PCM
SAMPLE_RATES = range(8_000, 48_001)
_TELEPHONE_RATE = 8_000

_MPEG_KILOBITS = {
    8_000: 32,
    11_025: 32,
    12_000: 32,
    16_000: 48,
    22_050: 64,
    24_000: 64,
    32_000: 96,
    44_100: 96,
    48_000: 96,
}
_OPUS_KILOBITS = {8_000: 24, 12_000: 24, 16_000: 32, 24_000: 48, 48_000: 48}
# The bit rates that a request may ask for. Each version of MPEG has its own, for its sample rates.
_MPEG_1_CHOICES = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG_2_CHOICES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MPEG_2_5_CHOICES = _MPEG_2_CHOICES[:8]
_OPUS_CHOICES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256)


@dataclass(frozen=True)
class Codec:
    """One of FFmpeg's encoders, and the muxer that frames its packets."""

    name: str
    muxer: str
    sample_format: str = "s16"
    options: Mapping[str, str] = field(default_factory=dict)
    muxer_options: Mapping[str, str] = field(default_factory=dict)
    limited_options: Mapping[str, str] = field(default_factory=dict)  # added after the limiter


@dataclass(frozen=True)
class Format:
    """A response format. One without a codec is uncompressed PCM."""

    content_type: str
    codec: Codec | None = None
    bits_per_sample: int | None = None
    # A lossy codec carries only some sample rates, and has a bit rate for each.
    kilobits: Mapping[int, int] = field(default_factory=dict)
    default_rate: int = DEFAULT_SAMPLE_RATE

    @property
    def rates(self) -> Sequence[int]:
        return tuple(self.kilobits) or SAMPLE_RATES


_MP3 = Codec(
    "libmp3lame",
    "mp3",
    "s16p",
    # The bit reservoir holds frames back, and makes each depend on those before it.
    options={"reservoir": "0"},
    muxer_options={"id3v2_version": "0"},  # no tag
)
_OPUS = Codec(
    "libopus",
    "ogg",
    options={"vbr": "constrained"},  # otherwise tonal sound takes 50% more bits
    muxer_options={"page_duration": "20000"},  # microseconds; by default a page takes a second
)
# The default coder now and then overshoots by 4 dB, which is more than the limiter leaves room for.
_AAC = Codec("aac", "adts", "fltp", limited_options={"aac_coder": "fast"})
_FLAC = Codec("flac", "flac", muxer_options={"metadata_header_padding": "0"})


def _telephone(content_type: str, law: str) -> Format:
    return Format(content_type, Codec(f"pcm_{law}", law), 8, default_rate=_TELEPHONE_RATE)


FORMATS = {
    "mp3": Format("audio/mpeg", _MP3, kilobits=_MPEG_KILOBITS),
    "opus": Format("audio/ogg", _OPUS, kilobits=_OPUS_KILOBITS),
    "aac": Format("audio/aac", _AAC, kilobits=_MPEG_KILOBITS),
    "flac": Format("audio/flac", _FLAC, bits_per_sample=16),
    "wav": Format("audio/wav", bits_per_sample=16),
    "pcm": Format("audio/pcm", bits_per_sample=16),
    "mulaw": _telephone("audio/PCMU", "mulaw"),
    "alaw": _telephone("audio/PCMA", "alaw"),
}
CONTENT_TYPES = {name: entry.content_type for name, entry in FORMATS.items()}


def output_rate(audio_format: str, asked: int | None) -> int:
    """Return a response's sample rate. One that the format cannot carry is an error."""
    entry = FORMATS[audio_format]
    if asked is None:
        return entry.default_rate
    if asked in entry.rates:
        return asked
    if entry.kilobits:
        allowed = f"one of {', '.join(map(str, entry.rates))}"
    else:
        allowed = f"from {entry.rates[0]} to {entry.rates[-1]}"
    message = f"sample_rate must be {allowed} for {audio_format}, not {asked}"
    raise RequestError(message, param="sample_rate")


def output_kilobits(audio_format: str, sample_rate: int, bit_rate: int | None) -> int:
    """Return a response's kbit/s, or 0 if it is lossless. `bit_rate`, in bit/s, may be an error."""
    if bit_rate is None:
        return FORMATS[audio_format].kilobits.get(sample_rate, 0)
    if audio_format not in ("mp3", "opus"):
        raise RequestError(f"bit_rate is for mp3 and opus, not {audio_format}", param="bit_rate")
    choices: Sequence[int] = _OPUS_CHOICES
    if audio_format == "mp3":
        lower = _MPEG_2_CHOICES if sample_rate >= 16_000 else _MPEG_2_5_CHOICES
        choices = _MPEG_1_CHOICES if sample_rate >= 32_000 else lower
    if bit_rate / 1000 not in choices:
        allowed = ", ".join(str(kilobits * 1000) for kilobits in choices)
        message = f"bit_rate must be one of {allowed} for {audio_format} at {sample_rate} Hz"
        raise RequestError(f"{message}, not {bit_rate}", param="bit_rate")
    return bit_rate // 1000


def bits_per_sample(audio_format: str) -> int | None:
    """Return a format's bit depth, or None for a lossy format."""
    return FORMATS[audio_format].bits_per_sample
