"""Kokoro's decoder, in layers: StyleTTS 2's decoder blocks, and an iSTFTNet generator."""

import math

import numpy as np

from mynah_cluster.engines.kokoro.settings import FRAME_SAMPLES, STFT_HOP, STFT_SIZE, STYLE_SIZE
from mynah_cluster.engines.kokoro.surgery import Weights
from mynah_cluster.engines.seam import Floats
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Graph, Tensor

_TEXT_CHANNELS = 512
_DILATIONS = (1, 3, 5)
_BLOCKS_PER_STAGE = 3


def decoder(weights: Weights) -> Graph:
    style = layers.vector("style", STYLE_SIZE)
    text = layers.sequence("text", _TEXT_CHANNELS)
    pitch, energy = (
        layers.conv(layers.sequence(name, 1, rate=2), *weights[node], stride=2, precise=True)
        for name, node in {"pitch": "F0_conv/Conv", "energy": "N_conv/Conv"}.items()
    )
    # The magnitudes and phases of the harmonic source.
    spectrum = layers.sequence("spectrum", STFT_SIZE + 2, FRAME_SAMPLES // STFT_HOP, extra=1)

    x = _decoder_block(layers.concat(text, pitch, energy), style, weights / "encode")
    short_text = layers.conv(text, *weights["asr_res/asr_res.0/Conv"])
    for number in range(4):
        joined = layers.concat(x, short_text, pitch, energy)
        x = _decoder_block(joined, style, weights / f"decode.{number}")
    return Graph(audio=_generator(x, spectrum, style, weights / "generator"))


def _decoder_block(x: Tensor, style: Tensor, weights: Weights) -> Tensor:
    h = layers.leaky_relu(_adaptive_norm(x, style, weights / "norm1"), 0.2)
    projection, _ = weights["conv1x1/Conv"]
    if "pool/ConvTranspose" in weights:
        depthwise, bias = weights["pool/ConvTranspose"]
        h = layers.conv_transpose(h, _diagonal(depthwise), bias, stride=2, padding=(1, 0))
        # Repeating each position and projecting it is one transposed convolution.
        shortcut = layers.conv_transpose(x, projection.swapaxes(0, 1).repeat(2, axis=2), stride=2)
    else:
        shortcut = layers.conv(x, projection)
    h = layers.conv(h, *weights["conv1/Conv"])
    h = layers.leaky_relu(_adaptive_norm(h, style, weights / "norm2"), 0.2)
    return (layers.conv(h, *weights["conv2/Conv"]) + shortcut) * math.sqrt(0.5)


def _generator(x: Tensor, spectrum: Tensor, style: Tensor, weights: Weights) -> Tensor:
    for stage in range(2):
        x = _upsample(layers.leaky_relu(x, 0.1), *weights[f"ups.{stage}/ConvTranspose"])
        stride = spectrum.rate // x.rate
        if stride == 1:
            x = layers.reflect(x)
        weight, bias = weights[f"noise_convs.{stage}/Conv"]
        source = layers.conv(spectrum, weight, bias, stride=stride, padding=(stride // 2,) * 2)
        x += _residual_block(source, style, weights / f"noise_res.{stage}")

        first = stage * _BLOCKS_PER_STAGE
        total = _residual_block(x, style, weights / f"resblocks.{first}")
        for number in range(first + 1, first + _BLOCKS_PER_STAGE):
            total += _residual_block(x, style, weights / f"resblocks.{number}")
        x = total * (1 / _BLOCKS_PER_STAGE)

    # An error in a logarithm or a phase is a relative error in the audio, so these stay floats.
    x = layers.conv(layers.leaky_relu(x, 0.01), *weights["conv_post/Conv"], precise=True)
    logarithm, angle = layers.halves(x)
    magnitude, phase = layers.exp(logarithm), layers.sin(angle)
    parts = layers.concat(magnitude * layers.cos(phase), magnitude * layers.sin(phase))
    basis = weights["istft/stft/ConvTranspose"][0] * (STFT_SIZE / STFT_HOP)
    padding = STFT_SIZE // 2, STFT_SIZE // 2
    return layers.conv_transpose(parts, basis, stride=STFT_HOP, padding=padding, precise=True)


def _residual_block(x: Tensor, style: Tensor, weights: Weights) -> Tensor:
    for number, dilation in enumerate(_DILATIONS):
        h = x
        for half, spacing in ((1, dilation), (2, 1)):
            h = _adaptive_norm(h, style, weights / f"adain{half}.{number}")
            h = layers.snake(h, weights.parameter(f"alpha{half}.{number}"))
            h = layers.conv(h, *weights[f"convs{half}.{number}/Conv"], dilation=spacing)
        x += h
    return x


def _adaptive_norm(x: Tensor, style: Tensor, weights: Weights) -> Tensor:
    scale, shift = layers.halves(layers.linear(style, *weights["fc/Gemm"]))
    return layers.instance_norm(x, scale + 1, shift)


def _upsample(x: Tensor, weight: Floats, bias: Floats | None) -> Tensor:
    stride = weight.shape[2] // 2
    return layers.conv_transpose(x, weight, bias, stride=stride, padding=(stride // 2,) * 2)


def _diagonal(depthwise: Floats) -> Floats:
    return np.eye(len(depthwise), dtype=np.float32)[:, :, None] * depthwise
