"""NanoCodec's decoder: a causal HiFi-GAN that turns a frame of eight codes into 1024 samples.

Every convolution carries its history from run to run, so no frame is decoded twice.
"""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mynah_cluster.engines.magpie.settings import CODEBOOKS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Graph, Tensor

_LEAK = 0.01
_SNAKE_EPSILON = 1e-9
_DILATIONS = (1, 3, 5)  # NeMo's default, which the release does not repeat
# Config values that this graph assumes, and that the tensors do not reveal.
_REQUIRED = {"_target_": "CausalHiFiGANDecoder", "output_activation": "clamp"}


def codebook(config: Mapping[str, Any]) -> Floats:
    """Decode finite scalar quantisation: a code's mixed-radix digits are its latent's levels."""
    levels = np.array(config["vector_quantizer"]["num_levels_per_group"])
    digits = np.transpose(np.unravel_index(np.arange(levels.prod()), levels, order="F"))
    return np.asarray(digits / (levels // 2) - 1, np.float32)


def waveform(tensors: Tensors, config: Mapping[str, Any]) -> Graph:
    """Build the graph to `audio` from `latent`: the codebook's entries for each frame's codes."""
    net, decoder_config = tensors / "audio_decoder", config["audio_decoder"]
    _check(decoder_config, tensors)
    dilations = decoder_config.get("resblock_dilation_sizes", _DILATIONS)

    x = layers.sequence("latent", CODEBOOKS * codebook(config).shape[1])
    x = layers.causal_conv(x, *_normalised(net / "pre_conv"))
    for stage, layer in enumerate((net / "res_layers").numbered()):
        x = _half_snake(x, net / "activations" / stage)
        x = layers.grouped_upsample(x, *_normalised(net / "up_sample_conv_layers" / stage))
        chains = [_chain(x, each, dilations) for each in (layer / "res_blocks").numbered()]
        x = reduce(operator.add, chains) * (1 / len(chains))
    x = layers.causal_conv(_half_snake(x, net / "post_activation"), *_normalised(net / "post_conv"))
    return Graph(audio=layers.clip(x, -1, 1))


def _chain(x: Tensor, chain: Tensors, dilations: Sequence[int]) -> Tensor:
    """Apply residual blocks of one kernel size, with increasing dilation."""
    for block, dilation in zip((chain / "res_blocks").numbered(), dilations, strict=True):
        h = _half_snake(x, block / "input_activation")
        h = layers.causal_conv(h, *_normalised(block / "input_conv"), dilation)
        h = _half_snake(h, block / "skip_activation")
        x += layers.causal_conv(h, *_normalised(block / "skip_conv"))
    return x


def _half_snake(x: Tensor, activation: Tensors) -> Tensor:
    """Apply Snake to the first half of the channels, and a leaky ReLU to the rest."""
    alpha = activation["activation.snake_act.alpha"].ravel() + np.float32(_SNAKE_EPSILON)
    first, second = layers.halves(x)
    return layers.concat(layers.snake(first, alpha), layers.leaky_relu(second, _LEAK))


def _normalised(layer: Tensors) -> tuple[Floats, Floats]:
    """Read a convolution's weight, which is stored as a length and a direction, and its bias."""
    stored = layer / "conv.parametrizations.weight"
    length, direction = stored["original0"], stored["original1"]
    norm = np.sqrt(np.square(direction).sum(axis=(1, 2), keepdims=True, dtype=np.float64))
    return direction * (length / norm).astype(np.float32), layer["conv.bias"]


def _check(decoder_config: Mapping[str, Any], tensors: Tensors) -> None:
    for key, ours in _REQUIRED.items():
        if (theirs := str(decoder_config.get(key)).rpartition(".")[2]) != ours:
            raise ModelError(
                f"{tensors.path} is not the NanoCodec that Magpie speaks through: "
                f"its decoder's {key} is {theirs}, not {ours}"
            )
