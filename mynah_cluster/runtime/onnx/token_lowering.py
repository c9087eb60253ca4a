"""Lower a causal graph of layers to batch-invariant ONNX nodes on [tokens, channels]."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mynah_cluster.runtime import graph
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import Graph, Tensor
from mynah_cluster.runtime.onnx import fourier, layers
from mynah_cluster.runtime.onnx.attention import Attend
from mynah_cluster.runtime.onnx.builder import FLOAT, HALF, Value
from mynah_cluster.runtime.onnx.lowering import elementwise
from mynah_cluster.runtime.windows import Window, window_of


@dataclass(frozen=True)
class TokenLowering:
    """Adds the nodes of graphs of layers to an ONNX graph, which holds their state."""

    frames: int = 1  # of each row in a run
    attend: Attend | None = None
    attend_memory: Callable[[Value, Value | None, int], Value] | None = None
    # Products that need not be precise are then in half precision, and so is their result until
    # it is added to a float32 value.
    is_half: bool = False

    def apply(self, model: Graph, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Return the model's outputs for these inputs."""
        built = next(iter(inputs.values())).graph
        values: dict[Tensor, Value] = {}
        for number, tensor in enumerate(model.tensors):
            match tensor.op:
                case graph.Input(name):
                    values[tensor] = inputs[name]
                case graph.Constant(constant):
                    values[tensor] = built.constant(constant)
                case _:
                    sources = (values[source] for source in tensor.sources)
                    values[tensor] = self._lower(tensor, f"history.{number}", *sources)
        return {name: values[tensor] for name, tensor in model.outputs.items()}

    def _lower(self, tensor: Tensor, name: str, x: Value, *others: Value) -> Value:
        steps = self.frames * tensor.sources[0].rate
        match op := tensor.op:
            case graph.Elementwise(function):
                return elementwise(function, x, *others)
            case graph.Slice(start):
                return x.channels(start, start + tensor.channels)
            case graph.Concat():
                return x.op("Concat", *others, axis=1)
            case graph.LayerNorm():
                return layers.layer_norm(x.to(FLOAT), op.scale, op.shift, op.epsilon)
            case graph.RmsNorm():
                return layers.rms_norm(x.to(FLOAT), op.scale, op.size, op.epsilon)
            case graph.Conv() if window_of(op) == Window():
                linear = layers.half_linear if self.is_half and not op.precise else _float_linear
                product = linear(x, op.weight[:, :, 0])
                return product + op.bias if op.bias.any() else product
            case graph.Conv():
                return _convolve(self._operand(x, op.precise), op, name, steps)
            case graph.ConvTranspose(weight, bias, stride, (0, cut)) if (
                weight.shape[2] == stride + cut and cut % stride == 0
            ):
                x = self._operand(x, op.precise)
                return layers.causal_upsample(x, name, steps, weight, bias, 1 + cut // stride)
            case graph.DepthwiseConv():
                return layers.depthwise_conv(x, name, steps, op.weight, op.bias)
            case graph.GroupedUpsample():
                return layers.grouped_upsample(x, name, steps, op.weight, op.bias)
            case graph.Attention() if self.attend:
                return self.attend(self._operand(x, precise=False), op.layer)
            case graph.CrossAttention() if self.attend_memory:
                return self.attend_memory(x, others[0] if others else None, op.layer)
        raise ValueError(f"ONNX Runtime has no stepping form of {type(op).__name__} for {tensor}")

    def _operand(self, x: Value, precise: bool) -> Value:
        return x.to(HALF if self.is_half and not precise else FLOAT)


def _float_linear(x: Value, weight: Floats) -> Value:
    return layers.linear(x.to(FLOAT), weight)


def _convolve(x: Value, op: graph.Conv, name: str, steps: int) -> Value:
    outputs, inputs, taps = op.weight.shape
    if op.stride > 1:
        if (taps, op.dilation, op.padding) != (2 * op.stride, 1, (op.stride, 0)):
            raise ValueError("a strided convolution that steps needs a kernel of twice its stride")
        return layers.causal_downsample(x, name, steps, op.weight, op.bias)
    if op.dilation > 1 and x.dtype == HALF:
        windows = layers.with_history(x, name, steps, inputs, taps, op.dilation)
        return layers.linear(windows, op.weight.transpose(0, 2, 1).reshape(outputs, -1), op.bias)
    if op.dilation > 1 or (taps > 3 and outputs > 1 and x.dtype == FLOAT):
        return fourier.causal_conv(x, name, steps, op.weight, op.bias, op.dilation)
    return layers.causal_conv(x, name, steps, op.weight, op.bias)
