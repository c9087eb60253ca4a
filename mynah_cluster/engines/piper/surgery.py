"""Cut a Piper graph into an encoder and a chain of stages that can run on windows.

The cuts and each stage's context are found from the graph's structure, since names and sizes
differ between voices. The chain is the flow, then the vocoder cut before each upsampling. A stage
recomputes only its own context, and the costly late stages need the least.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import onnx
from onnx import ModelProto, NodeProto, helper

from mynah_cluster.engines.piper.settings import (
    DURATION_NOISE,
    ENCODER,
    PRIOR_NOISE,
    Layout,
    Stage,
)
from mynah_cluster.runtime.onnx.builder import rename
from mynah_cluster.runtime.onnx.subgraphs import downstream, extract, upstream

_INPUTS = {"input", "input_lengths", "scales"}
# Operators that do not mix positions in time, as VITS uses them: it slices and joins channels.
_POINTWISE = frozenset(
    {"Add", "Sub", "Mul", "Div", "Neg", "Exp", "Tanh", "Sigmoid", "Relu", "LeakyRelu", "Cast"}
    | {"Split", "Slice", "Concat", "Unsqueeze", "Squeeze", "Identity", "Shape", "ConstantOfShape"}
)


@dataclass(frozen=True)
class _ReceptiveField:
    """A tensor's rate, and how much of its stage's input each position depends on."""

    rate: int  # positions per frame
    frames: Fraction  # how far to either side one position looks


def cut(model: ModelProto) -> tuple[Layout, dict[str, ModelProto]]:
    """Return the layout, and the graphs by file name. Raises ValueError if it is not Piper's."""
    graph = model.graph
    draws = [node for node in graph.node if node.op_type == "RandomNormalLike"]
    if len(draws) != 2 or not _INPUTS.issubset(each.name for each in graph.input):
        raise ValueError("it lacks the inputs and the two noise sources of a VITS model")
    prior = draws[1].input[0]
    # The noise becomes an input, so that the request's seed controls it.
    for draw, name in zip(draws, (DURATION_NOISE, PRIOR_NOISE), strict=True):
        graph.node.remove(draw)
        rename(graph, {draw.output[0]: name})

    decoder = downstream(graph.node, PRIOR_NOISE)
    if not graph.output or not upstream(decoder, [graph.output[0].name], stop_at=()):
        raise ValueError("its output is not made from the prior")
    signals = [PRIOR_NOISE, *_cut_points(decoder), graph.output[0].name]
    # Whatever the decoder reads but does not make: the prior, the mask, the speaker's embedding.
    made = {name for node in decoder for name in node.output} | {PRIOR_NOISE}
    per_request = downstream(graph.node, DURATION_NOISE, *(each.name for each in graph.input))
    varying = {name for node in per_request for name in node.output} | _INPUTS
    shared = sorted({name for node in decoder for name in node.input} & varying - made)

    sources = [each.name for each in graph.input] + [DURATION_NOISE]
    # VITS rounds up once: the predicted durations, to whole frames.
    ceilings = [node.output[0] for node in per_request if node.op_type == "Ceil"]
    durations = ceilings if len(ceilings) == 1 else []
    graphs = {ENCODER: extract(model, sources, sorted({prior, *shared, *durations}))}
    stages, rate = [], 1
    for number, signal in enumerate(signals[:-1]):
        file = f"stage{number}.onnx"
        graphs[file] = extract(model, [signal, *shared], [signals[number + 1]])
        stage, rate = _measure(graphs[file], file, signal, rate)
        stages.append(stage)
    speakers = _table_size(graph, "sid") if "sid" in sources else 1
    symbols = _table_size(graph, "input")
    return Layout(prior, stages, symbols, speakers, next(iter(durations), None), rate), graphs


def _table_size(graph: onnx.GraphProto, index: str) -> int | None:
    tables = {n.input[0] for n in graph.node if n.op_type == "Gather" and n.input[1] == index}
    return next((tensor.dims[0] for tensor in graph.initializer if tensor.name in tables), None)


def _cut_points(decoder: Sequence[NodeProto]) -> list[str]:
    """Return the vocoder's input, then the input of each upsampling but the first."""
    upsamplings = [node for node in decoder if node.op_type == "ConvTranspose"]
    if not upsamplings:
        raise ValueError("it has no upsampling vocoder")
    before = upstream(decoder, [upsamplings[0].input[0]], stop_at=())
    convolutions = [node for node in before if node.op_type == "Conv"]
    return [node.input[0] for node in (*convolutions[-1:], *upsamplings[1:])]


def _measure(model: ModelProto, file: str, signal: str, rate: int) -> tuple[Stage, int]:
    """Return a stage's description, and the rate of its output."""
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    for node in model.graph.node:  # exporters share equal weights through Identity
        if node.op_type == "Identity" and node.input[0] in shapes:
            shapes[node.output[0]] = shapes[node.input[0]]
    fields = {signal: _ReceptiveField(rate, Fraction(0))}
    macs, local = 0, True
    for node in downstream(model.graph.node, signal):
        inputs = [fields[name] for name in node.input if name in fields]
        field = max(inputs, key=lambda each: each.frames)
        if node.op_type in ("Conv", "ConvTranspose"):
            shape = shapes.get(node.input[1], ())  # none, where the graph computes its weights
            macs += math.prod(shape) * field.rate
            local &= bool(shape)
            field = _through_convolution(field, node, kernel=shape[-1] if shape else 1)
        elif node.op_type not in _POINTWISE:
            local = False
        fields.update(dict.fromkeys(node.output, field))
    if (last := fields.get(model.graph.output[0].name)) is None:
        raise ValueError("its upsamplings are not in one chain")
    return Stage(file, signal, rate, math.ceil(last.frames) if local else None, macs), last.rate


def _through_convolution(field: _ReceptiveField, node: NodeProto, kernel: int) -> _ReceptiveField:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    span = (kernel - 1) * attributes.get("dilations", [1])[0]
    before = attributes.get("pads", [0])[0]
    stride = attributes.get("strides", [1])[0] if node.op_type == "ConvTranspose" else 1
    rate = field.rate * stride
    return _ReceptiveField(rate, field.frames + Fraction(max(before, span - before), rate))
