"""Estimate a response's first audio, real-time factor and stalls on the server's side."""

from dataclasses import dataclass

_PREBUFFER_SECONDS = 0.25


@dataclass
class Playback:
    """A simulated player.

    Its clock runs only while the server waits for a worker, so a slow client counts as no stall.
    """

    first_audio: float | None = None
    audio: float = 0.0
    stalled: bool = False
    _first_chunk: float = 0.0
    _waited: float = 0.0  # since the first audio
    _played: float = 0.0

    @property
    def rtf(self) -> float | None:
        later_audio = self.audio - self._first_chunk
        return self._waited / later_audio if later_audio > 0 else None

    def received(self, seconds: float, after_waiting: float) -> None:
        if self.first_audio is None:
            self.first_audio, self._first_chunk = after_waiting, seconds
        else:
            self._waited += after_waiting
            if self.audio >= _PREBUFFER_SECONDS:
                self._played += after_waiting
                self.stalled |= self._played > self.audio
        self.audio += seconds
