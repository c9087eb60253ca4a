"""Pocket's layers, its CPU graphs, and its precomputed tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    ENCODER_FRAMES,
    FRAME_SAMPLES,
    MAX_FRAMES,
    MAX_TOKENS,
    MAX_VOICE_POSITIONS,
    Attention,
    Config,
)
from mynah_cluster.engines.seam import MAX_FLOW_STEPS, Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime.onnx import layers
from mynah_cluster.runtime.onnx.attention import Attend, CachedAttention, Heads
from mynah_cluster.runtime.onnx.builder import Graph, Value
from mynah_cluster.runtime.onnx.layers import Linear, elu, silu

_HEAD_SIZE = 64
_EPSILON = 1e-5
_FLOW_EPSILON = 1e-6


def cpu_graphs(
    folder: Path,
    weights: Tensors,
    config: Config,
    precision: str,
    scales: Floats | None = None,
) -> list[Graph]:
    """Build the backbone, flow head and codec graphs. `scales` are those of an int8 KV cache."""
    lm, linear = weights / "flow_lm", layers.int8_linear if precision == "int8" else layers.linear
    graphs = [Graph(folder / f"{name}.source") for name in ("backbone", "head", "codec")]
    backbone(graphs[0], lm, replace(backbone_heads(lm, config.backbone), scales=scales), linear)
    flow_head(graphs[1], lm)
    codec(graphs[2], lm, weights / "mimi", config.codec, linear)
    return graphs


def backbone(graph: Graph, lm: Tensors, heads: Heads, linear: Linear) -> None:
    """Build the graph from embeddings of text, or of the last frame, to hidden states."""
    x = graph.input("embedded", ["tokens", len(lm["out_norm.weight"])])
    graph.output("hidden", hidden_states(x, lm, CachedAttention(graph, heads), linear))


def flow_head(graph: Graph, lm: Tensors) -> None:
    """Build one solver step from noise to a latent, with its embedding and the stop logit."""
    width, hidden_size = lm["flow_net.cond_embed.weight"].shape
    hidden = graph.input("hidden", ["rows", hidden_size])
    start = graph.input("start", ["rows", len(lm["bos_emb"])])
    time = graph.input("time", [width])
    latent = start + velocity(hidden, start, time, lm) / graph.input("steps", [])
    graph.output("embedded", layers.linear(latent, lm["input_linear.weight"]))
    graph.output("stop", stop_logit(hidden, lm))
    graph.output("latent", latent)


def codec(graph: Graph, lm: Tensors, mimi: Tensors, shape: Attention, linear: Linear) -> None:
    """Build Mimi's decoder, which turns one latent into one frame of audio for each row."""
    latent = graph.input("latent", ["rows", len(lm["emb_std"])])
    x = decoder_input(latent, lm, mimi, CachedAttention(graph, codec_heads(mimi, shape)), linear)
    graph.output("audio", waveform(x, mimi))


def encoder(graph: Graph, mimi: Tensors, shape: Attention) -> None:
    """Build Mimi's encoder, without its last downsampling. It runs once per voice, so in f32."""
    samples, steps = ENCODER_FRAMES * FRAME_SAMPLES, ENCODER_FRAMES * CODEC_STEPS
    x = graph.input("audio", ["rows", samples]).reshape(-1, 1)
    x = _seanet(x, mimi / "encoder.model", samples, steps, downsamples=True)
    net = mimi / "encoder_transformer.transformer"
    attention = CachedAttention(graph, _heads(net, shape, CODEC_STEPS * MAX_VOICE_POSITIONS))
    graph.output("encoded", _transformer(x, net, attention, layers.linear))


def has_encoder(mimi: Tensors) -> bool:
    """Return whether the weights can clone. In Kyutai's open files the encoder is all zeros."""
    first = "encoder.model.0.conv.weight"
    return first in mimi and bool(mimi[first].any())


def backbone_heads(
    lm: Tensors, shape: Attention, longest_voice: int = MAX_VOICE_POSITIONS
) -> Heads:
    return _heads(lm / "transformer", shape, longest_voice + MAX_TOKENS + MAX_FRAMES)


def codec_heads(mimi: Tensors, shape: Attention) -> Heads:
    return _heads(mimi / "decoder_transformer.transformer", shape, CODEC_STEPS * MAX_FRAMES)


def hidden_states(x: Value, lm: Tensors, attend: Attend, linear: Linear) -> Value:
    return _norm(_transformer(x, lm / "transformer", attend, linear), lm / "out_norm")


def velocity(hidden: Value, start: Value, time: Value | Floats, lm: Tensors) -> Value:
    """Apply the flow network, which predicts the velocity at the point `start`."""
    flow = lm / "flow_net"
    condition = silu(_dense(hidden, flow / "cond_embed") + time)
    x = _dense(start, flow / "input_proj")
    for block in (flow / "res_blocks").numbered():
        shift, scale, gate = _dense(condition, block / "adaLN_modulation.1").split(3)
        modulated = _norm(x, block / "in_ln", _FLOW_EPSILON) * (scale + 1.0) + shift
        x = x + gate * _dense(silu(_dense(modulated, block / "mlp.0")), block / "mlp.2")
    shift, scale = _dense(condition, flow / "final_layer.adaLN_modulation.1").split(2)
    x = layers.layer_norm(x, np.ones_like(flow["cond_embed.bias"]), None, _FLOW_EPSILON)
    return _dense(x * (scale + 1.0) + shift, flow / "final_layer.linear")


def stop_logit(hidden: Value, lm: Tensors) -> Value:
    return _dense(hidden, lm / "out_eos")


def decoder_input(
    latent: Value, lm: Tensors, mimi: Tensors, attend: Attend, linear: Linear
) -> Value:
    """Upsample latents, and apply the codec's transformer."""
    latent = latent * lm["emb_std"] + lm["emb_mean"]
    x = layers.linear(latent, mimi["quantizer.output_proj.weight"][..., 0])

    # A transposed convolution per channel, from the frame rate to the transformer's.
    kernel = mimi["upsample.convtr.convtr.weight"][:, 0].T
    steps, width = len(kernel) // 2, kernel.shape[1]
    if steps != CODEC_STEPS:
        raise ValueError(f"its codec takes {steps} positions a frame, not {CODEC_STEPS}")
    last, this = layers.with_history(x, "upsample", 1, width, kernel=2).split(2)
    x = this.reshape(-1, 1, width) * kernel[:steps] + last.reshape(-1, 1, width) * kernel[steps:]
    return _transformer(
        x.reshape(-1, width), mimi / "decoder_transformer.transformer", attend, linear
    )


def waveform(x: Value, mimi: Tensors) -> Value:
    audio = _seanet(x, mimi / "decoder.model", CODEC_STEPS, FRAME_SAMPLES)
    return audio.reshape(-1, FRAME_SAMPLES)


def _heads(net: Tensors, shape: Attention, positions: int) -> Heads:
    width = len(net["layers.0.norm1.weight"])
    count = shape.num_heads or max(1, width // _HEAD_SIZE)
    return Heads(count, width // count, positions, shape.max_period, shape.context)


def _transformer(x: Value, net: Tensors, attend: Attend, linear: Linear) -> Value:
    for number, layer in enumerate((net / "layers").numbered()):
        qkv = linear(_norm(x, layer / "norm1"), layer["self_attn.in_proj.weight"])
        x = x + linear(attend(qkv, number), _scaled(layer, "self_attn.out_proj", 1))
        inner = layers.gelu_tanh(linear(_norm(x, layer / "norm2"), layer["linear1.weight"]))
        x = x + linear(inner, _scaled(layer, "linear2", 2))
    return x


def _seanet(x: Value, net: Tensors, steps: int, wanted: int, downsamples: bool = False) -> Value:
    """Apply a SEANet stack, which takes `steps` tokens per row and must produce `wanted`."""

    def conv(x: Value, name: str, weights: Tensors) -> Value:
        return layers.causal_conv(x, name, steps, weights["conv.weight"], weights["conv.bias"])

    first, *rest = net.numbered()
    x = conv(x, "seanet", first)
    for number, layer in enumerate(rest):
        name = f"seanet.{number}"
        if "convtr" in layer:
            weight = layer["convtr.weight"]
            x = layers.causal_upsample(elu(x), name, steps, weight, layer["convtr.bias"])
            steps *= weight.shape[2] // 2
        elif "block" in layer:
            inner = conv(elu(x), name, layer / "block.1")
            x = x + conv(elu(inner), f"{name}.out", layer / "block.3")
        elif downsamples and layer is not rest[-1]:
            weight = layer["conv.weight"]
            x = layers.causal_downsample(elu(x), name, steps, weight, layer["conv.bias"])
            steps //= weight.shape[2] // 2
        else:
            x = conv(elu(x), name, layer)
    if steps != wanted:
        raise ValueError(f"its codec does not have {FRAME_SAMPLES} samples a frame")
    return x


def _dense(x: Value, layer: Tensors) -> Value:
    return layers.linear(x, layer["weight"], layer["bias"])


def _norm(x: Value, norm: Tensors, epsilon: float = _EPSILON) -> Value:
    return layers.layer_norm(x, norm["weight"], norm["bias"], epsilon)


def _scaled(layer: Tensors, name: str, branch: int) -> Floats:
    """Return a residual branch's last weight, with the codec's layer scale folded in."""
    weight, scale = layer[f"{name}.weight"], f"layer_scale_{branch}.scale"
    return weight * layer[scale][:, None] if scale in layer else weight


def tables(lm: Tensors) -> dict[str, Floats]:
    return {
        "tokens": lm["conditioner.embed.weight"],
        "first_frame": lm["input_linear.weight"] @ lm["bos_emb"],
        "times": solver_times(lm),
    }


def cloning_tables(lm: Tensors, mimi: Tensors) -> dict[str, Floats]:
    downsample, projection = mimi["downsample.conv.conv.weight"], lm["speaker_proj_weight"]
    before_voice = lm["bos_before_voice"] if "bos_before_voice" in lm else projection.T[:0]
    return {
        "downsample": downsample.transpose(2, 1, 0).reshape(-1, len(downsample)),
        "speaker": projection.T,
        "before_voice": before_voice.reshape(-1, len(projection)),
    }


def solver_times(lm: Tensors) -> Floats:
    """Return time embeddings. [n - 1, i] is for step i of n: the mean of its start's and end's."""
    embedders = lm / "flow_net.time_embed"
    steps = np.arange(1, MAX_FLOW_STEPS + 1, dtype=np.float32)[:, None, None]
    step = np.arange(MAX_FLOW_STEPS, dtype=np.float32)[:, None]
    start = _time_embedding(step / steps, embedders / 0)
    return (start + _time_embedding((step + 1) / steps, embedders / 1)) / np.float32(2)


def _time_embedding(time: Floats, net: Tensors) -> Floats:
    angles = time * net["freqs"]
    x = np.concatenate([np.cos(angles), np.sin(angles)], axis=-1)
    x = x @ net["mlp.0.weight"].T + net["mlp.0.bias"]
    x = (x * (1 + np.tanh(x / 2)) / 2) @ net["mlp.2.weight"].T + net["mlp.2.bias"]  # SiLU first
    # The model calls this an RMS norm, but divides by the unbiased deviation.
    deviation = np.sqrt(x.var(axis=-1, ddof=1, keepdims=True) + _EPSILON)
    return np.asarray(x * net["mlp.3.alpha"] / deviation, np.float32)
