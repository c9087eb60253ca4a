"""Find and cut out parts of a published ONNX graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper

from mynah_cluster.errors import ModelError, first_line
from mynah_cluster.runtime.onnx import sessions


def read(path: Path) -> ModelProto:
    try:
        return onnx.load(path, load_external_data=False)
    except Exception as error:
        raise ModelError(f"{path} is truncated or not an ONNX file: {first_line(error)}") from None


def extract(model: ModelProto, inputs: Sequence[str], outputs: Sequence[str]) -> ModelProto:
    """Extract the subgraph that computes `outputs`, from those of `inputs` that it reads.

    Known shapes are kept, since they decide what ONNX Runtime fuses, and so its rounding.
    """
    nodes = upstream(model.graph.node, outputs, stop_at=inputs)
    used = {name for node in nodes for name in node.input} | set(outputs)
    declared = {each.name: each for each in (*model.graph.value_info, *model.graph.input)}

    def described(name: str) -> onnx.ValueInfoProto:
        return declared.get(name) or helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

    graph = helper.make_graph(
        nodes,
        "part",
        [described(name) for name in inputs if name in used],
        [described(name) for name in outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in used],
        value_info=[
            declared[name] for name in sorted(used - {*inputs, *outputs}) if name in declared
        ],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def compile_part(part: ModelProto, target: Path) -> None:
    source = target.with_suffix(".source")
    source.write_bytes(part.SerializeToString())
    sessions.compile_graph(source, target)
    source.unlink()


def downstream(nodes: Iterable[NodeProto], *sources: str) -> list[NodeProto]:
    reached, found = set(sources), []
    for node in nodes:
        if reached.intersection(node.input):
            reached.update(node.output)
            found.append(node)
    return found


def upstream(
    nodes: Sequence[NodeProto], outputs: Iterable[str], stop_at: Iterable[str]
) -> list[NodeProto]:
    given = set(stop_at)
    needed, found = set(outputs) - given, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(set(node.input) - given)
            found.append(node)
    return found[::-1]
