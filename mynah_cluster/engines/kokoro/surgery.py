"""Cut the published graph's encoder into stages of bounded cost, and read its decoder's weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from mynah_cluster.engines.kokoro.settings import STFT_SIZE
from mynah_cluster.engines.seam import Floats
from mynah_cluster.runtime.onnx import builder, subgraphs

_LAYER = "/encoder/bert/encoder/albert_layer_groups.0/albert_layers.0"
_GENERATOR = "/decoder/decoder/generator"
# Our name for the output of each of these nodes.
_EDGES = {
    "hidden": "/encoder/bert/encoder/embedding_hidden_mapping_in/Add",
    "mask": "/encoder/bert/Where_2",
    "next_hidden": f"{_LAYER}/full_layer_layer_norm/LayerNormalization",
    "last_hidden": f"{_LAYER}/full_layer_layer_norm_11/LayerNormalization",
    "early_prosody": "/encoder/predictor/text_encoder/Concat_3",
    "prosody": "/encoder/predictor/text_encoder/Concat_4",
    "durations": "/encoder/Clip",
    "text": "/encoder/text_encoder/Transpose_2",
    "prosody_by_frame": "/encoder/MatMul",
    # Before a Transpose, which ONNX Runtime moves past the next mean, changing its rounding.
    "shared": "/encoder/shared/Reshape",
    "pitch": "/encoder/F0_proj/Conv",
    "energy": "/encoder/N_proj/Conv",
    "source": f"{_GENERATOR}/Reshape_3",
    "spectrum": f"{_GENERATOR}/Concat_3",
}
# What each stage takes besides the graph's own inputs, and what it gives.
_STAGES = {
    "embedding": ([], ["hidden", "mask"]),
    "layer": (["hidden", "mask"], ["next_hidden"]),  # ALBERT's layers share their weights
    "prosody": (["last_hidden"], ["early_prosody"]),
    "durations": (["early_prosody", "last_hidden"], ["prosody", "durations"]),
    "text": ([], ["text"]),
    "shared": (["prosody_by_frame"], ["shared"]),
    "pitch": (["shared"], ["pitch"]),
    "energy": (["shared"], ["energy"]),
    "source": (["pitch"], ["source"]),
    "spectrum": (["source"], ["spectrum"]),
}


@dataclass(frozen=True)
class Weights:
    """The decoder's weights, by the path of the node that reads them. Raises KeyError."""

    _nodes: dict[str, NodeProto]
    _tensors: dict[str, TensorProto]
    _path: str = "/decoder/decoder"

    @classmethod
    def of(cls, model: ModelProto) -> "Weights":
        graph = model.graph
        return cls({x.name: x for x in graph.node}, {x.name: x for x in graph.initializer})

    def __truediv__(self, name: str) -> "Weights":
        return replace(self, _path=f"{self._path}/{name}")

    def __contains__(self, node: str) -> bool:
        return f"{self._path}/{node}" in self._nodes

    def __getitem__(self, node: str) -> tuple[Floats, Floats | None]:
        """Return a node's weight and bias."""
        _, weight, *bias = self._nodes[f"{self._path}/{node}"].input
        return self._read(weight), self._read(bias[0]) if bias else None

    def parameter(self, name: str) -> Floats:
        return self._read(f"{self._path[1:].replace('/', '.')}.{name}")

    def _read(self, name: str) -> Floats:
        values = numpy_helper.to_array(self._tensors[name])
        if not np.isfinite(values).all():
            raise ValueError(f"{name} is not finite")
        return np.asarray(values, np.float32)


def encoder_stages(model: ModelProto) -> Iterator[tuple[str, ModelProto]]:
    """Yield the encoder's stages, modifying `model`. Raises KeyError for a missing node."""
    nodes = {node.name: node for node in model.graph.node}
    builder.rename(model.graph, {nodes[at].output[0]: name for name, at in _EDGES.items()})
    # The engine lays the windows end to end, so that it can leave out those that repeat.
    nodes[f"{_GENERATOR}/STFT"].input[1] = "hop"
    model.graph.initializer.append(numpy_helper.from_array(np.array(STFT_SIZE), "hop"))
    own_inputs = [each.name for each in model.graph.input]
    for name, (inputs, outputs) in _STAGES.items():
        yield name, subgraphs.extract(model, [*own_inputs, *inputs], outputs)


def symbol_count(model: ModelProto) -> int:
    tables = {tensor.name: tensor for tensor in model.graph.initializer}
    return int(tables["encoder.text_encoder.embedding.weight"].dims[0])
