"""The slots, the noise and the stop rule of Pocket's rows, for the CPU and the GPU alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.engines.pocket.prompter import Prompt
from mynah_cluster.engines.pocket.settings import FIRST_FRAME_THAT_MAY_STOP, MAX_FRAMES
from mynah_cluster.engines.seam import Floats, Output
from mynah_cluster.runtime.stepper import SlotPool

Slots = NDArray[np.int64]
_NO_END = MAX_FRAMES + 1000


class Rows:
    """The host's state of every open segment, in arrays that its slot indexes."""

    def __init__(self, slots: int, latent_size: int) -> None:
        self._pool = SlotPool(slots)
        self._noise = np.zeros((slots, MAX_FRAMES, latent_size), np.float32)
        self._counters = np.zeros((5, slots), np.int32)
        # The prompt's positions with the voice's, and the frames that have been made.
        self.prompt_length, self.frame = self._counters[:2]
        self._end, self._cap, self._after_stop = self._counters[2:]

    def draw(self, prompt: Prompt) -> Floats:
        """Sample the noise of every frame that a row may have. It changes no state."""
        shape = prompt.cap, self._noise.shape[2]
        return prompt.segment.rng().standard_normal(shape, np.float32) * prompt.deviation

    def open(self, prompt: Prompt, noise: Floats | None = None) -> int:
        slot, length = self._pool.take(), prompt.voice.shape[3] + len(prompt.tokens)
        self._noise[slot, : prompt.cap] = self.draw(prompt) if noise is None else noise
        self._counters[:, slot] = length, 0, _NO_END, prompt.cap, prompt.frames_after_stop
        return slot

    def close(self, slot: int) -> None:
        self._counters[:, slot] = 0  # a GPU still computes it as padding, so it must stay in range
        self._pool.give_back(slot)

    def noise(self, slots: Slots) -> Floats:
        """Return the noise of each row's next frame."""
        return np.asarray(self._noise[slots, self.frame[slots]])

    def advance(
        self, slots: Slots, frames: Sequence[Floats | bytes], stops: NDArray[np.bool_]
    ) -> list[Output]:
        """Count a frame of each row, given its audio and whether the model signalled its stop."""
        frame, end = self.frame[slots], self._end[slots]
        stops = stops & (end == _NO_END) & (frame >= FIRST_FRAME_THAT_MAY_STOP)
        end = np.where(stops, frame + self._after_stop[slots], end)
        self.frame[slots], self._end[slots] = frame + 1, end
        stopped = frame + 1 >= end
        outputs = list(map(Output, frames))
        for n in np.flatnonzero(stopped | (frame + 1 == self._cap[slots])).tolist():
            is_past_end = frame[n] == end[n]  # only if no frame is to follow the stop
            audio = frames[n][:0] if is_past_end else frames[n]
            outputs[n] = Output(audio, finished=True, capped=not stopped[n])
        return outputs
