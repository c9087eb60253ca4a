"""Pocket's graphs, and the tables that need no graph."""

import numpy as np

from mynah_cluster.engines.graphs import layers
from mynah_cluster.engines.graphs.builder import Graph, Value
from mynah_cluster.engines.graphs.layers import Linear, elu, silu
from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    ENCODER_FRAMES,
    FRAME_SAMPLES,
    MAX_FRAMES,
    MAX_TOKENS,
    MAX_VOICE_POSITIONS,
    Attention,
)
from mynah_cluster.engines.pocket.tensors import Tensors
from mynah_cluster.engines.seam import MAX_FLOW_STEPS, Floats

_HEAD_SIZE = 64
_EPSILON = 1e-5
_FLOW_EPSILON = 1e-6


def backbone(graph: Graph, lm: Tensors, shape: Attention, linear: Linear) -> None:
    """Embeddings of text or of the last frame in, hidden states out."""
    x = graph.input("embedded", ["tokens", len(lm["out_norm.weight"])])
    positions = MAX_VOICE_POSITIONS + MAX_TOKENS + MAX_FRAMES
    x = _transformer(x, lm / "transformer", shape, positions, linear)
    graph.output("hidden", _norm(x, lm / "out_norm"))


def flow_head(graph: Graph, lm: Tensors) -> None:
    """One solver step from noise toward a frame's latent, and what follows from the last step."""
    flow = lm / "flow_net"
    width, hidden_size = flow["cond_embed.weight"].shape
    hidden = graph.input("hidden", ["rows", hidden_size])
    start = graph.input("start", ["rows", len(lm["bos_emb"])])
    condition = silu(_dense(hidden, flow / "cond_embed") + graph.input("time", [width]))

    x = _dense(start, flow / "input_proj")
    for block in (flow / "res_blocks").numbered():
        shift, scale, gate = _dense(condition, block / "adaLN_modulation.1").split(3)
        modulated = _norm(x, block / "in_ln", _FLOW_EPSILON) * (scale + 1.0) + shift
        x = x + gate * _dense(silu(_dense(modulated, block / "mlp.0")), block / "mlp.2")
    shift, scale = _dense(condition, flow / "final_layer.adaLN_modulation.1").split(2)
    x = layers.layer_norm(x, np.ones(width, np.float32), None, _FLOW_EPSILON)
    velocity = _dense(x * (scale + 1.0) + shift, flow / "final_layer.linear")

    latent = start + velocity / graph.input("steps", [])
    graph.output("embedded", layers.linear(latent, lm["input_linear.weight"]))
    graph.output("stop", _dense(hidden, lm / "out_eos"))
    graph.output("latent", latent)


def codec(graph: Graph, lm: Tensors, mimi: Tensors, shape: Attention, linear: Linear) -> None:
    """Mimi's decoder: one latent in, one frame of audio out, for each row."""
    latent = graph.input("latent", ["rows", len(lm["emb_std"])]) * lm["emb_std"] + lm["emb_mean"]
    x = layers.linear(latent, mimi["quantizer.output_proj.weight"][..., 0])

    # A transposed convolution per channel, from the frame rate to the transformer's.
    kernel = mimi["upsample.convtr.convtr.weight"][:, 0].T
    steps, width = len(kernel) // 2, kernel.shape[1]
    last, this = layers.with_history(x, "upsample", 1, width, kernel=2).split(2)
    x = this.reshape(-1, 1, width) * kernel[:steps] + last.reshape(-1, 1, width) * kernel[steps:]

    transformer = mimi / "decoder_transformer.transformer"
    x = _transformer(x.reshape(-1, width), transformer, shape, steps * MAX_FRAMES, linear)
    audio = _seanet(x, mimi / "decoder.model", steps, FRAME_SAMPLES)
    graph.output("audio", audio.reshape(-1, FRAME_SAMPLES))


def encoder(graph: Graph, mimi: Tensors, shape: Attention) -> None:
    """Mimi's encoder, up to the step down to the frame rate. It runs once a voice, so in f32."""
    samples, steps = ENCODER_FRAMES * FRAME_SAMPLES, ENCODER_FRAMES * CODEC_STEPS
    x = graph.input("audio", ["rows", samples]).reshape(-1, 1)
    x = _seanet(x, mimi / "encoder.model", samples, steps, downsamples=True)
    transformer, positions = mimi / "encoder_transformer.transformer", MAX_VOICE_POSITIONS
    graph.output(
        "encoded", _transformer(x, transformer, shape, CODEC_STEPS * positions, layers.linear)
    )


def has_encoder(mimi: Tensors) -> bool:
    """Kyutai's open files keep the encoder's tensors, as zeros."""
    first = "encoder.model.0.conv.weight"
    return first in mimi and bool(mimi[first].any())


def _transformer(x: Value, net: Tensors, shape: Attention, positions: int, linear: Linear) -> Value:
    width = len(net["layers.0.norm1.weight"])
    heads = head_count(shape, width)
    attention = layers.CachedAttention(
        x.graph,
        heads=heads,
        head_size=width // heads,
        positions=positions,
        max_period=shape.max_period,
        window=shape.context,
    )
    for number, layer in enumerate((net / "layers").numbered()):
        qkv = linear(_norm(x, layer / "norm1"), layer["self_attn.in_proj.weight"])
        x = x + linear(attention(qkv, number), _scaled(layer, "self_attn.out_proj", 1))
        inner = layers.gelu_tanh(linear(_norm(x, layer / "norm2"), layer["linear1.weight"]))
        x = x + linear(inner, _scaled(layer, "linear2", 2))
    return x


def _seanet(x: Value, net: Tensors, steps: int, wanted: int, downsamples: bool = False) -> Value:
    """From `steps` tokens a row to `wanted`."""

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


def head_count(shape: Attention, width: int) -> int:
    return shape.num_heads or max(1, width // _HEAD_SIZE)


def _dense(x: Value, layer: Tensors) -> Value:
    return layers.linear(x, layer["weight"], layer["bias"])


def _norm(x: Value, norm: Tensors, epsilon: float = _EPSILON) -> Value:
    return layers.layer_norm(x, norm["weight"], norm["bias"], epsilon)


def _scaled(layer: Tensors, name: str, branch: int) -> Floats:
    """A branch's last weight, with the codec's layer scale folded in."""
    weight, scale = layer[f"{name}.weight"], f"layer_scale_{branch}.scale"
    return weight * layer[scale][:, None] if scale in layer else weight


def tables(lm: Tensors) -> dict[str, Floats]:
    return {
        "tokens": lm["conditioner.embed.weight"],
        "first_frame": lm["input_linear.weight"] @ lm["bos_emb"],
        "times": _solver_times(lm / "flow_net.time_embed"),
    }


def cloning_tables(lm: Tensors, mimi: Tensors) -> dict[str, Floats]:
    downsample, projection = mimi["downsample.conv.conv.weight"], lm["speaker_proj_weight"]
    before_voice = lm["bos_before_voice"] if "bos_before_voice" in lm else projection.T[:0]
    return {
        "downsample": downsample.transpose(2, 1, 0).reshape(-1, len(downsample)),
        "speaker": projection.T,
        "before_voice": before_voice.reshape(-1, len(projection)),
    }


def _solver_times(embedders: Tensors) -> Floats:
    """[n - 1, i] is the embedding of step i of n: the mean of those of its start and its end."""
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
