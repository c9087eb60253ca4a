"""Run the published encoder on a GPU, in float32 and for one segment at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mynah_cluster.engines.kokoro.encoder import MOST_FRAMES, Encoder
from mynah_cluster.engines.kokoro.segments import LIMIT
from mynah_cluster.engines.kokoro.settings import STFT_HOP, STFT_SIZE, STYLE_SIZE
from mynah_cluster.engines.seam import Floats
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Sliced
from mynah_cluster.runtime.cuda import device, provider
from mynah_cluster.runtime.cuda.launch import as_device_error

_WORKSPACE_BYTES = 1 << 30  # an allowance for nine sessions' arenas and cuDNN's workspaces
_HANN = np.hanning(STFT_SIZE + 1)[:-1]


class DeviceEncoder(Encoder):
    """An `Encoder` whose stages run on the device, but for the STFT: CUDA has no kernel."""

    def __init__(self, folder: Path) -> None:
        context = device.current()
        self._paths, self._device = sorted(folder.glob("*.onnx")), context.device
        self._stages, self._map = {}, map
        context.allow(_WORKSPACE_BYTES + sum(path.stat().st_size for path in self._paths), self)

    def workspace_bytes(self) -> int:
        return 0

    def warm_up(self) -> None:
        """Size the arenas with more ids than a segment has, spoken slowly enough for all frames."""
        style = np.zeros(2 * STYLE_SIZE, np.float32)
        backend.finished(self.prosody([1] * (2 * LIMIT), style, speed=LIMIT / MOST_FRAMES))

    def _run(self, values: dict[str, Any], *stages: str) -> Sliced[None]:
        if not self._stages:
            self._stages = {x.stem: provider.open_published(x, self._device) for x in self._paths}
        with as_device_error():
            for stage in stages:
                values.update(self._stages[stage].compute(values))
        yield

    def _spectrum(self, source: Floats) -> Sliced[Floats]:
        yield
        windows = sliding_window_view(source, STFT_SIZE)[::STFT_HOP]
        bins = np.fft.rfft(windows * _HANN.astype(np.float32))
        return np.hstack([np.abs(bins), np.angle(bins)])
