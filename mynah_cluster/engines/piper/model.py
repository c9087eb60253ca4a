"""A voice's flow and vocoder in layers. Voices differ in size and form, so its graph says how."""

from collections.abc import Mapping

import numpy as np
from onnx import ModelProto

from mynah_cluster.engines.piper.decoders import channels_last, is_in_time
from mynah_cluster.engines.piper.settings import PRIOR_NOISE, Layout
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.backend import Arrays
from mynah_cluster.runtime.graph import Graph
from mynah_cluster.runtime.onnx.importer import Imported, NotCoveredError, imported


def decoder(layout: Layout, stages: Mapping[str, ModelProto], example: Arrays) -> Graph:
    """`example` is something encoded, for its shapes. Raises NotCoveredError."""
    frames = example[PRIOR_NOISE].shape[-1]
    inputs: dict[str, Imported] = {}
    for name, value in example.items():
        channels = channels_last(value, frames).shape[1]
        if value.dtype != np.float32:
            raise NotCoveredError(f"its decoder takes {name} as {value.dtype}")
        if not is_in_time(value, frames):
            inputs[name] = layers.vector(name, channels)
        elif channels == 1 and (value == 1).all():
            inputs[name] = np.ones(1, np.float32)  # the mask of a batch's padding, and we have none
        else:
            inputs[name] = layers.sequence(name, channels)
    signal = layers.sequence(PRIOR_NOISE, example[PRIOR_NOISE].shape[1])
    for stage in layout.stages:
        signal = imported(stages[stage.file], inputs | {stage.signal: signal})
    return Graph(audio=signal)
