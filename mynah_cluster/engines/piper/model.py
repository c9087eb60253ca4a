"""Import a voice's flow and vocoder into layers from its own graph, since voices differ in form."""

from collections.abc import Mapping

import numpy as np
from onnx import ModelProto

from mynah_cluster.engines.piper.decoders import is_per_frame
from mynah_cluster.engines.piper.settings import PRIOR_NOISE, Layout
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.backend import Arrays
from mynah_cluster.runtime.graph import Graph
from mynah_cluster.runtime.onnx.importer import Imported, NotCoveredError, imported, is_vector


def decoder(layout: Layout, stages: Mapping[str, ModelProto], example: Arrays) -> Graph:
    """Build the graph, with shapes from an `example` of encoder output. Raises NotCoveredError."""
    frames = example[PRIOR_NOISE].shape[-1]
    inputs = {name: _input(name, value, frames) for name, value in example.items()}
    signal = layers.sequence(PRIOR_NOISE, example[PRIOR_NOISE].shape[1])
    for stage in layout.stages:
        signal = imported(stages[stage.file], inputs | {stage.signal: signal})
    if (signal.channels, signal.rate, signal.extra) != (1, layout.frame_samples, 0):
        raise NotCoveredError(
            f"its audio, with {signal.channels} channel(s), {signal.rate} samples a frame "
            f"and {signal.extra} more"
        )
    return Graph(audio=signal)


def _input(name: str, value: Floats, frames: int) -> Imported:
    if value.dtype != np.float32:
        raise NotCoveredError(f"its decoder's input {name}, of the type {value.dtype}")
    if is_per_frame(value, frames) and len(value) == 1:
        if value.shape[1] == 1 and (value == 1).all():
            return value[..., :1]  # the padding mask, which is all ones for a single row
        return layers.sequence(name, value.shape[1])
    # With fewer axes, an operator's axis 1 would not be the channels.
    if is_vector(value) and (value.ndim == 3 or value.size == 1):
        return layers.vector(name, value.size)
    raise NotCoveredError(f"its decoder's input {name}, of the shape {value.shape}")
