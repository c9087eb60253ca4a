"""The CUDA provider's kernel registry, as `record_cuda_kernels` left it, and a check against it."""

import functools
from collections import defaultdict
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.capi import _pybind_state as runtime

from mynah_cluster.runtime.cuda import provider
from mynah_cluster.runtime.onnx.builder import Graph

RECORD = Path(__file__).with_name("cuda_kernels.txt")
OPSETS = {"": 21, "com.microsoft": 1}


def live():
    """List the release, then each kernel that serves our opsets, with its types."""
    lines = {
        " ".join([f"{k.domain}.{k.op_name}", *map(_constraint, sorted(k.type_constraints.items()))])
        for k in runtime.get_all_opkernel_def()
        if k.provider == provider.PROVIDER and _is_current(k)
    }
    return "\n".join([onnxruntime.__version__, *sorted(lines)]) + "\n"


def _constraint(item):
    types = sorted(each[7:-1] for each in item[1] if each.startswith("tensor("))
    return f"{item[0]}={','.join(types)}"


def _is_current(kernel):
    """Tell whether a kernel serves the version of its operator that our opset selects."""
    schema = _schemas().get((kernel.domain, kernel.op_name))
    first, last = kernel.version_range
    if schema is None:
        return False
    return first == schema.since_version or first < schema.since_version <= last < 2**31 - 1


@functools.cache
def _schemas():
    known = sorted(runtime.get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(s.domain, s.name): s for s in known if s.since_version <= OPSETS.get(s.domain, 0)}


def recorded():
    version, *lines = RECORD.read_text().splitlines()
    kernels = defaultdict(list)
    for name, *constraints in map(str.split, lines):
        pairs = (each.split("=") for each in constraints)
        kernels[name].append({key: set(types.split(",")) for key, types in pairs})
    return version, kernels


def objections(model):
    """Yield each reason why a node could not run on the CUDA provider."""
    kernels, types = recorded()[1], element_types(model)
    for node in model.graph.node:
        schema = _schemas()[node.domain, node.op_type]
        bound = defaultdict(set)
        for names, formals in ((node.input, schema.inputs), (node.output, schema.outputs)):
            for place, name in enumerate(names):
                if name:
                    bound[formals[min(place, len(formals) - 1)].typeStr].add(types[name])
        if not any(
            all(bound[key] <= allowed for key, allowed in kernel.items())
            for kernel in kernels[f"{node.domain}.{node.op_type}"]
        ):
            yield f"{node.op_type} has no kernel for {dict(bound)}"
        for attribute in node.attribute:
            if attribute.name not in schema.attributes:
                yield f"{node.op_type} has no attribute {attribute.name}"
        if node.op_type == "GroupQueryAttention":
            yield from _attention_objections(node, model)


def _attention_objections(node, model):
    """Yield what the CPU's kernel accepts and, by the operator's schema, CUDA's refuses."""
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if given.get("sliding_window_cache"):
        (past,) = (each for each in model.graph.input if each.name == node.input[3])
        if past.type.tensor_type.shape.dim[2].dim_value != given["local_window_size"]:
            yield "a windowed cache must be exactly as long as its window"
    if node.input[10] or len(node.output) > 3 or not given.get("causal", 1):
        yield "a bias, scores and a lack of causality do not go with idle rows"


def one_node(kind, dtype="float32", **attributes):
    graph = Graph(Path("one"))
    graph.output("y", graph.input("x", [4, 4], dtype).op(kind, **attributes))
    return graph.serialize()


def element_types(model):
    """Infer each tensor's type. ONNX's own inference does not know Microsoft's operators."""
    graph = model.graph
    types = {each.name: each.type.tensor_type.elem_type for each in graph.input}
    types |= {each.name: each.data_type for each in graph.initializer}
    for node in graph.node:
        result = types[node.input[1 if node.op_type == "Where" else 0]]
        if node.op_type == "Cast":
            result = node.attribute[0].i
        elif node.op_type.startswith(("Greater", "Less", "IsNaN")):
            result = onnx.TensorProto.BOOL
        elif node.op_type in ("ArgMax", "Shape"):
            result = onnx.TensorProto.INT64
        types |= dict.fromkeys(node.output, result)
        if node.op_type == "TopK":
            types[node.output[1]] = onnx.TensorProto.INT64
        if node.op_type == "GroupQueryAttention":
            types |= dict.fromkeys(node.output[1:], types[node.input[3]])
    return {name: onnx.TensorProto.DataType.Name(kind).lower() for name, kind in types.items()}


if __name__ == "__main__":
    print(live(), end="")
