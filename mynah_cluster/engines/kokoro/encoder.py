"""Run the published encoder and harmonic source, a stage at a time, on ONNX Runtime.

They run there at every precision, because only the very same operators reproduce the published
audio. The source's phase is a running sum of the pitch, and the decoder reads the phase of bins
that hold only rounding noise. So a change in the last bit of the pitch gives an error of -25 dB.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mynah_cluster.engines.kokoro.settings import STFT_HOP, STFT_SIZE, STYLE_SIZE
from mynah_cluster.engines.seam import Floats
from mynah_cluster.runtime.backend import Arrays, Sliced
from mynah_cluster.runtime.onnx import sessions

# A segment's memory grows with its length, so one that would pass 40 s is spoken faster. Only
# text that is mostly pauses, at a slow speed, comes near that.
MOST_FRAMES = 1_600
_ALBERT_LAYERS = 12
_WINDOWS_PER_CALL, _CALLS_PER_SLICE = 1_000, 4


@dataclass(frozen=True)
class Prosody:
    """The encoder's predictions for a segment, from which the decoder's inputs are made."""

    durations: NDArray[np.int64]  # of each id, in frames
    text: Floats  # [ids, channels]
    pitch: Floats  # these two have two values a frame
    energy: Floats
    source: Floats  # the harmonics of the pitch, as audio
    style: Floats


class Encoder:
    """Runs the encoder stages that `surgery` cut from the published graph."""

    def __init__(self, folder: Path, threads: int) -> None:
        # Only "layer" gets threads: other operators' rounding depends on the thread count.
        self._stages: dict[str, sessions.Session] = {
            path.stem: sessions.open_stage(path, "encoder", threads if path.stem == "layer" else 1)
            for path in folder.glob("*.onnx")
        }
        # The other stages use the threads by running in parallel.
        self._map: Callable[..., Iterator[Arrays]] = (
            ThreadPoolExecutor(threads).map if threads > 1 else map
        )

    def prosody(self, ids: list[int], style: Floats, speed: float) -> Sliced[Prosody]:
        values: dict[str, Any] = {
            "input_ids": np.array([ids], np.int64),
            "style": style[None],
            "speed": np.array([speed], np.float32),
        }
        yield from self._run(values, "embedding")
        for _ in range(_ALBERT_LAYERS):
            yield from self._run(values, "layer")
            values["hidden"] = values["last_hidden"] = values["next_hidden"]
        yield from self._run(values, "prosody", "text")
        yield from self._run(values, "durations")
        while (excess := values["durations"].sum() / MOST_FRAMES) > 1:
            values["speed"] *= excess * 1.05
            yield from self._run(values, "durations")
        durations = values["durations"][0].astype(np.int64)
        values["prosody_by_frame"] = values["prosody"].repeat(durations, axis=1).swapaxes(1, 2)
        yield from self._run(values, "shared")
        yield from self._run(values, "pitch")
        yield from self._run(values, "energy", "source")
        pitch, energy, source = (values[name].ravel() for name in ("pitch", "energy", "source"))
        return Prosody(durations, values["text"][0].T, pitch, energy, source, style)

    def decoder_inputs(self, prosody: Prosody) -> Sliced[Arrays]:
        return {
            "spectrum": (yield from self._spectrum(prosody.source)),
            "text": prosody.text.repeat(prosody.durations, axis=0),
            "pitch": prosody.pitch[:, None],
            "energy": prosody.energy[:, None],
            "style": prosody.style[None, :STYLE_SIZE],
        }

    def _spectrum(self, source: Floats) -> Sliced[Floats]:
        """Compute the source's STFT. Repeated windows, in unvoiced parts, are computed once."""
        windows = sliding_window_view(source, STFT_SIZE)[::STFT_HOP]
        changes = np.concatenate([[0], np.cumsum(source[1:] != source[:-1])])
        span = STFT_SIZE + STFT_HOP - 1
        is_new = np.concatenate([[True], changes[span::STFT_HOP] != changes[:-span:STFT_HOP]])
        distinct = windows[is_new]
        calls = np.split(distinct, range(0, len(distinct), _WINDOWS_PER_CALL)[1:])
        feeds, parts = [{"source": each.reshape(1, -1)} for each in calls], []
        for first in range(0, len(feeds), _CALLS_PER_SLICE):
            done = self._map(self._stages["spectrum"].compute, feeds[first:][:_CALLS_PER_SLICE])
            parts += [each["spectrum"][0].T for each in done]
            yield
        return np.asarray(np.concatenate(parts)[np.cumsum(is_new) - 1])

    def _run(self, values: dict[str, Any], *stages: str) -> Sliced[None]:
        """Run independent stages in parallel, as one slice."""
        for outputs in list(self._map(lambda stage: self._stages[stage].compute(values), stages)):
            values.update(outputs)
        yield
