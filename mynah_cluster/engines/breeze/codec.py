"""Qwen3-TTS's 12 Hz codec in layers. Its decoder is causal, so it streams a frame at a time."""

import numpy as np

from mynah_cluster.engines.breeze import transformer
from mynah_cluster.engines.breeze.config import CodecDecoder, CodecEncoder, Rope
from mynah_cluster.engines.breeze.settings import FRAME_SAMPLES, MAX_POSITIONS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.seanet import seanet
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Graph, Tensor

ENCODER_RATE = 2  # positions a frame, before the encoder's last downsampling
_DILATIONS = (1, 3, 9)
_SNAKE_EPSILON = 1e-9
_CONVNEXT_EPSILON = 1e-6
_LEAST_USAGE = 1e-5


def decoder(net: Tensors, config: CodecDecoder, codebooks: int) -> Graph:
    """Build the graph to `audio` from `latent`: the vectors of a frame's codes, side by side."""
    names = "rvq_first", *["rvq_rest"] * (codebooks - 1)
    projection = np.hstack([net[f"quantizer.{each}.output_proj.weight"][..., 0] for each in names])
    x = layers.linear(layers.sequence("latent", projection.shape[1]), projection)
    x, own = _conv(x, net / "pre_conv"), net / "pre_transformer"
    x = _linear(x, own / "input_proj")
    x = transformer.decoder(x, own, config, MAX_POSITIONS, config.sliding_window)
    x = _linear(x, own / "output_proj")
    for stage in (net / "upsample").numbered():
        x = _convnext(_upsampled(x, stage / 0, span=1), stage / 1)

    first, *stages, activation, last = (net / "decoder").numbered()
    x = _conv(x, first)
    for stage in stages:
        snake, upsampling, *units = (stage / "block").numbered()
        x = _upsampled(_snake(x, snake), upsampling, span=2)
        for unit, dilation in zip(units, _DILATIONS, strict=True):
            h = _conv(_snake(x, unit / "act1"), unit / "conv1", dilation)
            x += _conv(_snake(h, unit / "act2"), unit / "conv2")
    if x.rate != FRAME_SAMPLES:
        raise ValueError(f"its codec does not have {FRAME_SAMPLES} samples a frame")
    return Graph(audio=layers.clip(_conv(_snake(x, activation), last), -1, 1))


def encoder(net: Tensors, config: CodecEncoder) -> Graph:
    """Build Mimi's encoder, without its last downsampling."""
    audio = layers.sequence("audio", 1, FRAME_SAMPLES)
    x = seanet(audio, net / "encoder.layers", ENCODER_RATE)
    frequencies = Rope().frequencies(config.head_size, config.rope_theta)
    # Its config names a window of 10 s, which neither qwen-tts nor mlx-audio applies.
    heads = transformer.heads_of(config, frequencies, MAX_POSITIONS)
    for number, block in enumerate(transformer.blocks(net / "encoder_transformer", config)):
        qkv = block.qkv(_norm(x, block.weights / "input_layernorm", config.norm_eps))
        attended = block.linear(layers.attention(qkv, heads, number), "self_attn.o_proj")
        x += block.scaled(attended, "self_attn")
        normed = _norm(x, block.weights / "post_attention_layernorm", config.norm_eps)
        inner = layers.exact_gelu(block.linear(normed, "mlp.fc1"))
        x += block.scaled(block.linear(inner, "mlp.fc2"), "mlp")
    return Graph(encoded=x)


def tables(codec: Tensors, codebooks: int) -> dict[str, Floats]:
    """Return each half's codebooks, and the matrix from two encoded frames to both quantizers."""
    decoding = [codec / "decoder.quantizer" / name / "vq" for name in ("rvq_first", "rvq_rest")]
    kinds = "semantic", "acoustic"
    encoding = [codec / f"encoder.quantizer.{kind}_residual_vector_quantizer" for kind in kinds]

    def vectors(quantizers: list[Tensors], name: str, total: str) -> Floats:
        """A codebook is stored as each code's sum of vectors, and their count."""
        first, rest = (each / "layers" for each in quantizers)
        books = (layer / name for layer in (first / 0, *(rest / n for n in range(codebooks - 1))))
        return np.stack([b[total] / b["cluster_usage"].clip(_LEAST_USAGE)[:, None] for b in books])

    projection = np.vstack([each["input_proj.weight"][..., 0] for each in encoding])
    downsample = np.einsum("lo,oit->til", projection, codec["encoder.downsample.conv.weight"])
    return {
        "decoder_codebooks": vectors(decoding, "_codebook", "embedding_sum"),
        "encoder_codebooks": vectors(encoding, "codebook", "embed_sum"),
        "downsample": downsample.reshape(-1, len(projection)),
    }


def _convnext(x: Tensor, block: Tensors) -> Tensor:
    h = layers.depthwise_conv(x, block["dwconv.conv.weight"], block["dwconv.conv.bias"])
    h = _linear(_norm(h, block / "norm", _CONVNEXT_EPSILON), block / "pwconv1")
    return x + _linear(layers.exact_gelu(h), block / "pwconv2") * block["gamma"]


def _upsampled(x: Tensor, layer: Tensors, span: int) -> Tensor:
    """Apply a causal transposed convolution whose kernel is `span` times its stride."""
    weight, bias = layer["conv.weight"], layer["conv.bias"]
    stride = weight.shape[2] // span
    return layers.conv_transpose(x, weight, bias, stride=stride, padding=(0, (span - 1) * stride))


def _snake(x: Tensor, layer: Tensors) -> Tensor:
    return layers.snake(
        x, np.exp(layer["alpha"]), np.exp(layer["beta"]) + np.float32(_SNAKE_EPSILON)
    )


def _conv(x: Tensor, layer: Tensors, dilation: int = 1) -> Tensor:
    return layers.causal_conv(x, layer["conv.weight"], layer["conv.bias"], dilation)


def _linear(x: Tensor, layer: Tensors) -> Tensor:
    return layers.linear(x, layer["weight"], layer["bias"])


def _norm(x: Tensor, layer: Tensors, epsilon: float) -> Tensor:
    return layers.layer_norm(x, layer["weight"], layer["bias"], epsilon)
