"""The audio that the Python API returns."""

import base64
import os
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.api import saving
from mynah_cluster.audio.containers import wav_header
from mynah_cluster.audio.pcm import duration, from_pcm


@dataclass(frozen=True)
class Audio:
    """The samples of a whole text, or of one chunk of a stream."""

    pcm: bytes = field(repr=False)  # signed 16-bit little-endian mono
    sample_rate: int
    # Whether it has been through the limiter. `save` then picks codec options that keep its peaks.
    is_limited: bool = field(default=False, repr=False, compare=False)

    @property
    def samples(self) -> NDArray[np.float32]:
        """The samples as floats from -1 to 1."""
        return from_pcm(self.pcm)

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return duration(self.pcm, self.sample_rate)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write a file at this sample rate, in `format` or else the one that its suffix names."""
        name = os.fspath(path)
        encoder = saving.encoder(
            format or saving.format_of(name), self.sample_rate, self.is_limited
        )
        with saving.replacing(name) as output:
            saving.write(output, encoder, [self.pcm])

    def _repr_html_(self) -> str:
        """Return the player that a notebook shows, with the audio embedded as a WAV file."""
        wav = base64.b64encode(wav_header(self.sample_rate, len(self.pcm)) + self.pcm).decode()
        return f'<audio controls src="data:audio/wav;base64,{wav}"></audio>'
