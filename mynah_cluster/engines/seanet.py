"""SEANet, the convolutional part of the Mimi codec, in layers."""

from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Tensor
from mynah_cluster.runtime.layers import elu


def seanet(x: Tensor, net: Tensors, rate: int) -> Tensor:
    """Apply a SEANet stack, which must end with `rate` positions a frame."""

    def conv(x: Tensor, layer: Tensors) -> Tensor:
        return layers.causal_conv(x, layer["conv.weight"], layer["conv.bias"])

    first, *rest = net.numbered()
    x = conv(x, first)
    for layer in rest:
        if "block" in layer:
            x += conv(elu(conv(elu(x), layer / "block.1")), layer / "block.3")
        elif "convtr" in layer:
            weight, bias = layer["convtr.weight"], layer["convtr.bias"]
            stride = weight.shape[2] // 2
            x = layers.conv_transpose(elu(x), weight, bias, stride=stride, padding=(0, stride))
        elif layer is not rest[-1]:
            weight, bias = layer["conv.weight"], layer["conv.bias"]
            stride = weight.shape[2] // 2
            x = layers.conv(elu(x), weight, bias, stride=stride, padding=(stride, 0))
        else:
            x = conv(elu(x), layer)
    if x.rate != rate:
        raise ValueError("its codec does not have 80 ms in a frame")
    return x
