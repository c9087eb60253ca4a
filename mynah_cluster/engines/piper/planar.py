"""Run a stage's convolutions as two-dimensional ones of height 1.

Only those get ONNX Runtime's direct, channel-blocked kernels. One-dimensional ones are unfolded
into a matrix first, which is slow where a vocoder has few channels and many positions.
"""

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from mynah_cluster.runtime.onnx.builder import rename

_CONVOLUTIONS = frozenset({"Conv", "ConvTranspose"})
_ANY_RANK = frozenset({"Add", "Div", "LeakyRelu", "Tanh", "Constant", "Identity", "Unsqueeze"})


def make_planar(model: ModelProto) -> None:
    """Rewrite a stage in place, with the same interface. One with other operators is unchanged."""
    graph = model.graph
    weights = {node.input[1] for node in graph.node if node.op_type in _CONVOLUTIONS}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    others_are_flat = all(len(t.dims) <= 1 for name, t in tensors.items() if name not in weights)
    kinds = {node.op_type for node in graph.node}
    if not (kinds <= _CONVOLUTIONS | _ANY_RANK and weights <= set(tensors) and others_are_flat):
        return

    del graph.value_info[:]
    for name in weights:
        tensors[name].dims.insert(2, 1)
    rename(graph, {each.name: f"{each.name}.planar" for each in (*graph.input, *graph.output)})
    for node in graph.node:
        if node.op_type in _CONVOLUTIONS:
            _add_height(node)

    for name, shape in {"to_planar": [0, 0, 1, -1], "from_planar": [0, 0, -1]}.items():
        graph.initializer.append(numpy_helper.from_array(np.array(shape, np.int64), name))
    for name in (each.name for each in graph.input):
        graph.node.insert(0, helper.make_node("Reshape", [name, "to_planar"], [f"{name}.planar"]))
    result = graph.output[0].name
    graph.node.append(helper.make_node("Reshape", [f"{result}.planar", "from_planar"], [result]))


def _add_height(node: NodeProto) -> None:
    for attribute in node.attribute:
        if attribute.name == "pads":
            attribute.ints[:] = [0, attribute.ints[0], 0, attribute.ints[1]]
        elif attribute.ints:
            attribute.ints.insert(0, 0 if attribute.name == "output_padding" else 1)
