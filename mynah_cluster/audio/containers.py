"""The one header that we write ourselves. FFmpeg's muxers write the others."""

import struct

from mynah_cluster.audio.pcm import SAMPLE_BYTES

_LARGEST_UINT32 = 0xFFFFFFFF


def wav_header(rate: int, body_bytes: int | None) -> bytes:
    """The plain 44-byte header: some clients skip exactly that many bytes."""
    size = _LARGEST_UINT32 if body_bytes is None else min(body_bytes, _LARGEST_UINT32)
    riff = struct.pack("<4sI4s", b"RIFF", min(size + 36, _LARGEST_UINT32), b"WAVE")
    layout = struct.pack(
        "<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, rate * SAMPLE_BYTES, SAMPLE_BYTES, 16
    )
    return riff + layout + struct.pack("<4sI", b"data", size)
