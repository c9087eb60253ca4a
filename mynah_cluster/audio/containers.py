"""Write a WAV header. FFmpeg's muxers write the headers of the other formats."""

import struct

from mynah_cluster.audio.pcm import SAMPLE_BYTES

_MAX_UINT32 = 0xFFFFFFFF
# Each encoding's format tag, and the bytes of a sample.
_ENCODINGS = {"pcm": (1, SAMPLE_BYTES), "float": (3, 4), "alaw": (6, 1), "mulaw": (7, 1)}


def wav_header(rate: int, body_bytes: int | None, encoding: str = "pcm") -> bytes:
    """Return a header of exactly 44 bytes, since some clients skip that many without parsing."""
    size = _MAX_UINT32 if body_bytes is None else min(body_bytes, _MAX_UINT32)
    riff = struct.pack("<4sI4s", b"RIFF", min(size + 36, _MAX_UINT32), b"WAVE")
    tag, width = _ENCODINGS[encoding]
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, tag, 1, rate, rate * width, width, 8 * width)
    return riff + layout + struct.pack("<4sI", b"data", size)
