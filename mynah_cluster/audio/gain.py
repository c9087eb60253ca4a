"""The gain of a response, and the gain that brings a voice to a target loudness."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import soxr

from mynah_cluster.audio.limiter import Limiter
from mynah_cluster.audio.meter import loudness
from mynah_cluster.audio.pcm import from_pcm

_QUIETEST_SPEECH = -55.0  # in LUFS. A gain that was found from anything quieter would be a guess
# The limiter is tried with the gains that would give these loudnesses if there were no limiter.
# Past the last, it would take away nearly all of any further gain.
_DRIVES = (-22.0, -18.0, -14.0, -10.0, -6.0)
_NARROW_RATES = (8_000, 16_000)


class Gain(NamedTuple):
    """The factors on a response's samples. The default leaves them untouched."""

    limited: float | None = None  # goes through the limiter; with None there is no limiter
    attenuation: float = 1.0  # follows it, and is at most 1

    @property
    def is_limited(self) -> bool:
        return self.limited is not None

    def times(self, volume: float) -> "Gain":
        """Add a plain gain. Only one that amplifies needs the limiter."""
        if volume > 1:
            return Gain((self.limited or 1.0) * volume, self.attenuation)
        return Gain(self.limited, self.attenuation * volume)


UNITY = Gain()


@dataclass(frozen=True)
class VoiceLevel:
    """A voice's loudness, and how much of it the limiter and a low sample rate take away."""

    lufs: float
    after_limiter: tuple[float, ...]  # its loudness at each of _DRIVES
    by_rate: tuple[tuple[int, float], ...]  # its loudness at some sample rates, up to its own

    @classmethod
    def measure(cls, pcm: bytes, sample_rate: int) -> Self | None:
        """Measure some seconds of a voice. Returns None if they are nearly silent."""
        samples = from_pcm(pcm)
        if (lufs := loudness(samples, sample_rate)) < _QUIETEST_SPEECH:
            return None

        def limited(drive: float) -> float:
            output = Limiter(sample_rate, _factor(drive - lufs)).feed(pcm, last=True)
            return loudness(from_pcm(output), sample_rate)

        def resampled(rate: int) -> float:
            return max(loudness(soxr.resample(samples, sample_rate, rate), rate), _QUIETEST_SPEECH)

        narrow = [(rate, resampled(rate)) for rate in _NARROW_RATES if rate < sample_rate]
        return cls(lufs, tuple(map(limited, _DRIVES)), (*narrow, (sample_rate, lufs)))

    def gain_for(self, target: float, sample_rate: int) -> Gain:
        """Return the gain at which the voice, after the limiter, has the target loudness."""
        # A low rate takes away loudness and leaves the peaks, as a higher target would.
        wanted = target + self.lufs - np.interp(sample_rate, *np.transpose(self.by_rate))
        make_up = np.interp(wanted, self.after_limiter, np.subtract(_DRIVES, self.after_limiter))
        return Gain(limited=_factor(float(wanted + make_up - self.lufs)))


def _factor(decibels: float) -> float:
    """Convert a gain, in steps of 0.1 dB so that the meter's rounding errors change no sample."""
    return float(10 ** (round(decibels, 1) / 20))
