"""How a stream would sound to a listener, as far as a front door can tell."""

from dataclasses import dataclass

_PREBUFFER_SECONDS = 0.25


@dataclass
class Playback:
    """Its clock runs only while we wait for a worker, so a slow client is not taken for a stall."""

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
