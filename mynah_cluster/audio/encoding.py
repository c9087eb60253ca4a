"""Encode an engine's PCM as the bytes of a response or a file."""

from typing import TYPE_CHECKING, Protocol

import soxr

from mynah_cluster.audio.containers import wav_header
from mynah_cluster.audio.formats import (
    CONTENT_TYPES,
    DEFAULT_SAMPLE_RATE,
    FORMATS,
    SAMPLE_RATES,
    bits_per_sample,
    output_kilobits,
    output_rate,
)
from mynah_cluster.audio.gain import UNITY, Gain
from mynah_cluster.audio.limiter import Limiter
from mynah_cluster.audio.pcm import from_pcm, to_pcm
from mynah_cluster.audio.tempo import Tempo

if TYPE_CHECKING:
    from mynah_cluster.audio.compression import Compressor

__all__ = [
    "CONTENT_TYPES",
    "DEFAULT_SAMPLE_RATE",
    "SAMPLE_RATES",
    "Encoder",
    "bits_per_sample",
    "output_rate",
    "warm",
]

# The resampler overshoots, so ahead of the limiter its output is scaled down to fit 16 bits.
_RESAMPLER_HEADROOM = 0.5


class _Stage(Protocol):
    """A step of the encoder's pipeline: time-stretching, resampling, gain or compression."""

    def feed(self, pcm: bytes, last: bool) -> bytes: ...


class Encoder:
    """The encoder of one response. Its output does not depend on how the input is chunked.

    For a stream, send header(), then each encode(), then flush(). A whole file has the same body,
    but its header(size of the body) is requested last. Any thread may call it, one at a time. With
    `as_floats`, the samples of "pcm" are 32-bit floats. `is_limited` says that the input has been
    through the limiter already, so that it is compressed as it would be with that `gain`.
    `bit_rate`, in bit/s, replaces the default of mp3 or opus. `in_wav` puts a WAV header before
    "pcm", "mulaw" or "alaw".
    """

    def __init__(
        self,
        audio_format: str,
        source_rate: int,
        sample_rate: int,
        speed: float = 1.0,
        *,
        as_floats: bool = False,
        gain: Gain = UNITY,
        is_limited: bool = False,
        bit_rate: int | None = None,
        in_wav: bool = False,
    ) -> None:
        self._as_floats = as_floats
        self._gain = gain
        self._is_limited = is_limited or gain.is_limited
        self._format = FORMATS[audio_format]
        self._kilobits = output_kilobits(audio_format, sample_rate, bit_rate)
        self._is_wav = in_wav or audio_format == "wav"
        self._wav_encoding = "float" if as_floats else audio_format if in_wav else "pcm"
        self._source_rate = source_rate
        self._sample_rate = sample_rate
        self._speed = speed
        self._compressor: Compressor | None = None
        self._stages: list[_Stage] | None = None  # those before the compressor
        self._has_new_source = False
        # Whether encode() and flush() are too slow for an event loop.
        self.is_heavy = self._format.codec is not None or speed != 1 or gain.is_limited

    def header(self, body_bytes: int | None = None) -> bytes:
        """Return the bytes before the body. Their length does not depend on `body_bytes`."""
        if self._is_wav:
            return wav_header(self._sample_rate, body_bytes, self._wav_encoding)
        if compressor := self._open_compressor():
            return compressor.stream_header if body_bytes is None else compressor.file_header
        return b""

    def change_source(self, source_rate: int, speed: float, gain: Gain) -> None:
        """Take later input at another rate, speed or gain. The output goes on as one stream."""
        if (source_rate, speed, gain) != (self._source_rate, self._speed, self._gain):
            self._source_rate, self._speed, self._gain = source_rate, speed, gain
            self._has_new_source = True
            self.is_heavy |= speed != 1 or gain.is_limited

    def encode(self, pcm: bytes, last: bool = False) -> bytes:
        tail = b""
        if self._stages is None or self._has_new_source:
            tail = _fed(self._stages or [], b"", last=True)
            self._stages, self._has_new_source = self._open(), False
        pcm = tail + _fed(self._stages, pcm, last)
        if self._compressor:
            pcm = self._compressor.feed(pcm, last)
        return from_pcm(pcm).astype("<f4").tobytes() if self._as_floats else pcm

    def flush(self) -> bytes:
        return self.encode(b"", last=True)

    def close(self) -> None:
        """Free the codec now. A cancelled task's frames would hold it until garbage collection."""
        self._compressor, self._stages = None, []

    def _open(self) -> list[_Stage]:
        stages: list[_Stage] = []
        (limited, attenuation), scale = self._gain, 1.0
        # Resample where the speech is slowest. While a stream waits for more text, the resampler
        # then buffers only a sentence's closing silence, and not the end of its last word.
        if self._speed < 1:
            stages.append(Tempo(self._source_rate, self._speed))
        if self._source_rate != self._sample_rate:
            scale = 1.0 if limited is None else _RESAMPLER_HEADROOM
            stages.append(_Resampler(self._source_rate, self._sample_rate, scale))
        if self._speed > 1:
            stages.append(Tempo(self._sample_rate, self._speed))
        if limited is not None:  # only now, since the stages above move peaks
            stages.append(Limiter(self._sample_rate, limited / scale))
        if attenuation != 1:
            stages.append(_Attenuator(attenuation))
        self._open_compressor()
        return stages

    def _open_compressor(self) -> "Compressor | None":
        if self._format.codec and not self._compressor:
            from mynah_cluster.audio.compression import Compressor  # PyAV is 100 MB of libraries

            self._compressor = Compressor(
                self._format.codec, self._sample_rate, self._kilobits, self._is_limited
            )
        return self._compressor


def _fed(stages: list[_Stage], pcm: bytes, last: bool) -> bytes:
    for stage in stages:
        pcm = stage.feed(pcm, last)
    return pcm


class _Resampler:
    """A stage that changes the sample rate, and multiplies the samples by `scale`."""

    def __init__(self, source_rate: int, sample_rate: int, scale: float) -> None:
        self._scale = scale
        self._stream = soxr.ResampleStream(source_rate, sample_rate, 1)

    def feed(self, pcm: bytes, last: bool) -> bytes:
        # Resampled as floats, because soxr dithers integers with a seed of its own.
        return to_pcm(self._stream.resample_chunk(from_pcm(pcm), last=last) * self._scale)


class _Attenuator:
    """A stage that multiplies the samples by a factor of at most 1."""

    def __init__(self, factor: float) -> None:
        self._factor = factor

    def feed(self, pcm: bytes, last: bool) -> bytes:
        return to_pcm(from_pcm(pcm) * self._factor)


def warm() -> None:
    """Load PyAV and build each codec's tables now, so that no request waits for them."""
    for name, entry in FORMATS.items():
        Encoder(name, entry.default_rate, entry.default_rate).flush()
