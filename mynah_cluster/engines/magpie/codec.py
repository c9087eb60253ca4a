"""NanoCodec's decoder: a causal HiFi-GAN that turns a frame of eight codes into 1024 samples.

Every convolution carries its history from call to call, so no frame is decoded twice. It runs
in f32 at any precision: 8 bits in its widest stage saved under a tenth of its time, and left a
stand-in's audio 15 dB above the noise.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime.onnx import fourier, layers
from mynah_cluster.runtime.onnx.builder import Graph, Value

_LEAK = 0.01
_SNAKE_EPSILON = 1e-9
_DILATIONS = (1, 3, 5)  # NeMo's default, which the release does not repeat
# Config values that this graph assumes, and that the tensors do not reveal.
_REQUIRED = {"_target_": "CausalHiFiGANDecoder", "output_activation": "clamp"}


def decoder(graph: Graph, tensors: Tensors, config: Mapping[str, Any], frames: int = 2) -> None:
    """Build the graph from `codes` [rows, frames, codebooks] to `audio` [rows, samples]."""
    net, decoder_config = tensors / "audio_decoder", config["audio_decoder"]
    _check(decoder_config, tensors)
    dilations = decoder_config.get("resblock_dilation_sizes", _DILATIONS)

    steps = frames
    x = _latents(graph, frames, config["vector_quantizer"])
    x = fourier.causal_conv(x, "pre", steps, *_Conv.read(net / "pre_conv"))
    for stage, layer in enumerate((net / "res_layers").numbered()):
        weight, bias = _Conv.read(net / "up_sample_conv_layers" / stage)
        snake = _HalfSnake.read(net / "activations" / stage, len(weight))
        x = snake(x, steps)
        x = layers.grouped_upsample(x, f"up.{stage}", steps, (weight.T / snake.gains).T, bias)
        steps *= weight.shape[2] // 2
        first, *others = (
            _chain(x, f"res.{stage}.{number}", steps, chain, dilations)
            for number, chain in enumerate((layer / "res_blocks").numbered())
        )
        x = first.op("Sum", *others) * (1 / (1 + len(others)))
    post = _Conv.read(net / "post_conv")
    snake = _HalfSnake.read(net / "post_activation", post.channels)
    x = layers.causal_conv(snake(x, steps), "post", steps, *post.after(snake))
    graph.output("audio", x.op("Clip", -1.0, 1.0).reshape(-1, steps))


def _latents(graph: Graph, frames: int, quantiser: Mapping[str, Any]) -> Value:
    """Decode finite scalar quantisation: a code's mixed-radix digits are its latent's levels."""
    groups, levels = quantiser["num_groups"], np.array(quantiser["num_levels_per_group"])
    digits = np.transpose(np.unravel_index(np.arange(levels.prod()), levels, order="F"))
    codebook = graph.constant((digits / (levels // 2) - 1).astype(np.float32))
    codes = graph.input("codes", ["rows", frames, groups], np.int64)
    return codebook.take(codes).reshape(-1, groups * len(levels))


def _chain(x: Value, name: str, steps: int, chain: Tensors, dilations: Sequence[int]) -> Value:
    """Apply residual blocks of one kernel size, with increasing dilation."""
    blocks = (chain / "res_blocks").numbered()
    for number, (block, dilation) in enumerate(zip(blocks, dilations, strict=True)):
        dilated, plain = _Conv.read(block / "input_conv"), _Conv.read(block / "skip_conv")
        outer = _HalfSnake.read(block / "input_activation", dilated.channels)
        inner = _HalfSnake.read(block / "skip_activation", plain.channels)
        dilated, plain = dilated.after(outer).before(inner), plain.after(inner)
        h = fourier.causal_conv(outer(x, steps), f"{name}.{number}.in", steps, *dilated, dilation)
        x += fourier.causal_conv(inner.of_scaled(h), f"{name}.{number}.skip", steps, *plain)
    return x


@dataclass(frozen=True)
class _HalfSnake:
    """Snake, `x + sin(ax)² / a`, on the first half of the channels, and a leaky ReLU on the rest.

    With y = ax, Snake is `(y + sin(y)²) / a`. Both scalings are folded into the weights of the
    neighbouring convolutions, where there are any.
    """

    gains: Floats  # each channel's a, which is 1 in the second half

    @classmethod
    def read(cls, activation: Tensors, channels: int) -> _HalfSnake:
        gains = np.ones(channels, np.float32)
        gains[: channels // 2] = activation["activation.snake_act.alpha"].ravel() + _SNAKE_EPSILON
        return cls(gains)

    def __call__(self, x: Value, steps: int) -> Value:
        """Apply the activation. The result is still multiplied by `gains`."""
        snake_half, relu_half = self._halves(x)
        alphas = self.gains[: len(self.gains) // 2]
        return self._joined(layers.per_channel(snake_half, "Mul", alphas, steps), relu_half)

    def of_scaled(self, y: Value) -> Value:
        """Apply the activation to an input that is already multiplied by `gains`."""
        return self._joined(*self._halves(y))

    def _halves(self, x: Value) -> list[Value]:
        half = len(self.gains) // 2
        sizes = np.array([half, len(self.gains) - half])
        return x.graph.node("Split", [x, sizes], outputs=2, axis=1)

    @staticmethod
    def _joined(snake_half: Value, relu_half: Value) -> Value:
        sine = snake_half.op("Sin")
        return (snake_half + sine * sine).op(
            "Concat", relu_half.op("LeakyRelu", alpha=_LEAK), axis=1
        )


class _Conv(NamedTuple):
    """A convolution's weight and bias, into which a Snake's gains can be folded."""

    weight: Floats
    bias: Floats

    @classmethod
    def read(cls, layer: Tensors) -> _Conv:
        """Read a layer, and fold its weight normalisation (a length and a direction)."""
        stored = layer / "conv.parametrizations.weight"
        length, direction = stored["original0"], stored["original1"]
        norm = np.sqrt(np.square(direction).sum(axis=(1, 2), keepdims=True, dtype=np.float64))
        return cls(direction * (length / norm).astype(np.float32), layer["conv.bias"])

    @property
    def channels(self) -> int:
        return int(self.weight.shape[1])

    def before(self, snake: _HalfSnake) -> _Conv:
        return _Conv(self.weight * snake.gains[:, None, None], self.bias * snake.gains)

    def after(self, snake: _HalfSnake) -> _Conv:
        return _Conv(self.weight / snake.gains[:, None], self.bias)


def _check(decoder_config: Mapping[str, Any], tensors: Tensors) -> None:
    for key, ours in _REQUIRED.items():
        if (theirs := str(decoder_config.get(key)).rpartition(".")[2]) != ours:
            raise ModelError(
                f"{tensors.path} is not the NanoCodec that Magpie speaks through: "
                f"its decoder's {key} is {theirs}, not {ours}"
            )
