"""Speech that has been made: a whole text's, or a chunk of a stream."""

import os
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.api import saving
from mynah_cluster.audio.pcm import duration, from_pcm


@dataclass(frozen=True)
class Audio:
    pcm: bytes = field(repr=False)  # signed 16-bit little-endian mono
    sample_rate: int

    @property
    def samples(self) -> NDArray[np.float32]:
        """From -1 to 1."""
        return from_pcm(self.pcm)

    @property
    def duration(self) -> float:
        """In seconds."""
        return duration(self.pcm, self.sample_rate)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """In the format that the suffix names, unless one is given, and at this sample rate."""
        name = os.fspath(path)
        encoder = saving.encoder(format or saving.format_of(name), self.sample_rate)
        with saving.replacing(name) as output:
            saving.write(output, encoder, [self.pcm])
