"""Turn an engine's PCM into the bytes of a response or a file."""

import struct

import soxr

from mynah_cluster.audio.pcm import SAMPLE_BYTES, from_pcm, to_pcm

CONTENT_TYPES = {"wav": "audio/wav", "pcm": "audio/pcm"}
DEFAULT_SAMPLE_RATE = 24_000  # what OpenAI's clients assume of raw PCM
SAMPLE_RATES = range(8_000, 48_001)
_UNKNOWN_SIZE = 0xFFFFFFFF


class Encoder:
    """One per response. Its output does not depend on how the input is cut into chunks."""

    def __init__(self, audio_format: str, source_rate: int, sample_rate: int) -> None:
        self._format = audio_format
        self._sample_rate = sample_rate
        # Resampled as floats, because soxr dithers integers with a seed of its own.
        self._resampler = (
            None if source_rate == sample_rate else soxr.ResampleStream(source_rate, sample_rate, 1)
        )

    def header(self, body_bytes: int | None = None) -> bytes:
        """What goes before the body. It has the same length whether or not the size is known."""
        return _wav_header(self._sample_rate, body_bytes) if self._format == "wav" else b""

    def encode(self, pcm: bytes, last: bool = False) -> bytes:
        if self._resampler is None:
            return pcm
        return to_pcm(self._resampler.resample_chunk(from_pcm(pcm), last=last))

    def flush(self) -> bytes:
        return self.encode(b"", last=True)


def _wav_header(sample_rate: int, body_bytes: int | None) -> bytes:
    """The plain 44-byte header: some clients skip exactly that many bytes."""
    size = _UNKNOWN_SIZE if body_bytes is None else min(body_bytes, _UNKNOWN_SIZE)
    riff = struct.pack("<4sI4s", b"RIFF", min(size + 36, _UNKNOWN_SIZE), b"WAVE")
    layout = struct.pack(
        "<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, sample_rate * SAMPLE_BYTES, SAMPLE_BYTES, 16
    )
    return riff + layout + struct.pack("<4sI", b"data", size)
