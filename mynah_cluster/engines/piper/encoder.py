"""Run the published text encoder and duration predictor, on ONNX Runtime at every precision.

A duration is rounded up to whole frames, so the least error in it could change the audio's length.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mynah_cluster.engines.piper.settings import (
    DURATION_NOISE,
    ENCODER,
    PRIOR_NOISE,
    Layout,
    Scales,
)
from mynah_cluster.engines.seam import Floats, Segment
from mynah_cluster.runtime.onnx.sessions import open_session


class Encoder:
    """The part of a voice's graph that comes before the flow."""

    def __init__(self, folder: Path, layout: Layout, scales: Scales) -> None:
        self._session = open_session(folder / ENCODER, threads=1)
        self._layout, self._scales = layout, scales

    def encode(
        self, ids: Sequence[int], segment: Segment
    ) -> tuple[dict[str, Floats], Floats | None]:
        """Return the decoder's inputs, and each id's duration if the graph exposes it."""
        scales, rng = self._scales, segment.rng()
        temperature = 1.0 if segment.temperature is None else segment.temperature
        feed = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(
                [
                    scales.noise_scale * temperature,
                    scales.length_scale,
                    scales.noise_w * temperature,
                ],
                np.float32,
            ),
            "sid": np.array([segment.voice], np.int64),
            DURATION_NOISE: rng.standard_normal((1, 2, len(ids)), np.float32),
        }
        encoded = self._session.compute(feed)
        encoded[PRIOR_NOISE] = rng.standard_normal(encoded[self._layout.prior].shape, np.float32)
        return encoded, encoded.pop(self._layout.durations or "", None)
