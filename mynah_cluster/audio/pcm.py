"""Convert to and from the PCM that processes exchange: signed 16-bit little-endian mono."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_BYTES = 2
FULL_SCALE = 32767


def to_pcm(samples: NDArray[np.float32]) -> bytes:
    return bytes(np.rint(samples.clip(-1, 1) * FULL_SCALE).astype("<i2"))


def from_pcm(pcm: bytes) -> NDArray[np.float32]:
    return np.asarray(np.frombuffer(pcm, "<i2") / FULL_SCALE, np.float32)


def duration(pcm: bytes, sample_rate: int) -> float:
    return len(pcm) / (SAMPLE_BYTES * sample_rate)
