"""Pocket in layers, for every back end, and its precomputed tables."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    ENCODER_FRAMES,
    FRAME_SAMPLES,
    MAX_FRAMES,
    MAX_TOKENS,
    MAX_VOICE_POSITIONS,
    Attention,
    Flow,
)
from mynah_cluster.engines.seam import MAX_FLOW_STEPS, Floats
from mynah_cluster.engines.seanet import seanet
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Graph, Heads, Operand, Tensor
from mynah_cluster.runtime.layers import silu

_HEAD_SIZE = 64
_EPSILON = 1e-5
_FLOW_EPSILON = 1e-6
_MAX_CLIP_FRAMES = MAX_VOICE_POSITIONS + ENCODER_FRAMES  # a clip is padded to whole slices


def backbone(lm: Tensors, heads: Heads, int8: bool = False) -> Graph:
    """Build the graph from embeddings of text, or of the last frame, to hidden states."""
    x = layers.sequence("embedded", len(lm["out_norm.weight"]))
    return Graph(hidden=hidden_states(x, lm, heads, int8))


def flow_head(lm: Tensors, flow: Flow) -> Graph:
    """Build one solver step from noise to a latent, with its embedding and the stop logit."""
    width, hidden_size = lm.shape("flow_net.cond_embed.weight")
    hidden = layers.sequence("hidden", hidden_size)
    start = layers.sequence("start", len(lm["bos_emb"]))
    time, steps = layers.sequence("time", width), layers.sequence("steps", 1)
    latent = FlowHead(lm, flow).step(hidden, start, time, steps)
    return Graph(latent=latent, embedded=embedded(latent, lm), stop=stop_logit(hidden, lm))


def codec(lm: Tensors, mimi: Tensors, shape: Attention) -> Graph:
    """Build Mimi's decoder, which turns each latent into a frame of audio."""
    latent = layers.sequence("latent", len(lm["emb_std"]))
    return Graph(audio=waveform(latent, lm, mimi, codec_heads(mimi, shape)))


def encoder(mimi: Tensors, shape: Attention) -> Graph:
    """Build Mimi's encoder, without its last downsampling."""
    x = seanet(layers.sequence("audio", 1, FRAME_SAMPLES), mimi / "encoder.model", CODEC_STEPS)
    net = mimi / "encoder_transformer.transformer"
    return Graph(encoded=_transformer(x, net, _heads(net, shape, CODEC_STEPS * _MAX_CLIP_FRAMES)))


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


def embedded(latent: Tensor, lm: Tensors) -> Tensor:
    return layers.linear(latent, lm["input_linear.weight"], precise=True)


def hidden_states(x: Tensor, lm: Tensors, heads: Heads, int8: bool = False) -> Tensor:
    hidden = _norm(_transformer(x, lm / "transformer", heads, int8), lm / "out_norm")
    return layers.linear(hidden, lm["z_proj.weight"], precise=True) if "z_proj" in lm else hidden


def stop_logit(hidden: Tensor, lm: Tensors) -> Tensor:
    return layers.linear(hidden, lm["out_eos.weight"], lm["out_eos.bias"], precise=True)


@dataclass(frozen=True)
class FlowHead:
    """The network that turns noise into a latent, given the backbone's hidden state."""

    lm: Tensors
    flow: Flow
    precise: bool = False

    def step(self, hidden: Tensor, start: Tensor, time: Operand, steps: Operand) -> Tensor:
        """Take one of `steps` steps from the point `start`. Only "lsd" has a time and steps."""
        condition = self._dense(hidden, "cond_embed")
        if self.flow == "lsd":
            return start + self._network(silu(condition + time), start) / steps
        result = self._network(silu(condition), start)
        return result if self.flow == "drifting" else start + result

    def _network(self, condition: Tensor, start: Tensor) -> Tensor:
        net, x = self.lm / "flow_net", self._dense(start, "input_proj")
        for number, block in enumerate((net / "res_blocks").numbered()):
            name, width = f"res_blocks.{number}", x.channels
            adaptive = self._dense(condition, f"{name}.adaLN_modulation.1")
            shift, scale, gate = (adaptive[n * width : (n + 1) * width] for n in range(3))
            modulated = _norm(x, block / "in_ln", _FLOW_EPSILON) * (scale + 1.0) + shift
            x += gate * self._dense(silu(self._dense(modulated, f"{name}.mlp.0")), f"{name}.mlp.2")
        shift, scale = layers.halves(self._dense(condition, "final_layer.adaLN_modulation.1"))
        x = layers.layer_norm(x, epsilon=_FLOW_EPSILON)
        return self._dense(x * (scale + 1.0) + shift, "final_layer.linear")

    def _dense(self, x: Tensor, name: str) -> Tensor:
        layer = self.lm / "flow_net" / name
        return layers.linear(x, layer["weight"], layer["bias"], self.precise)


def waveform(latent: Tensor, lm: Tensors, mimi: Tensors, heads: Heads) -> Tensor:
    latent = latent * lm["emb_std"] + lm["emb_mean"]
    x = layers.linear(latent, mimi["quantizer.output_proj.weight"][..., 0], precise=True)
    kernel = mimi["upsample.convtr.convtr.weight"]
    x = layers.grouped_upsample(x, kernel, np.zeros(x.channels, np.float32))
    if x.rate != CODEC_STEPS:
        raise ValueError(f"its codec takes {x.rate} positions a frame, not {CODEC_STEPS}")
    x = _transformer(x, mimi / "decoder_transformer.transformer", heads)
    return seanet(x, mimi / "decoder.model", FRAME_SAMPLES)


def _heads(net: Tensors, shape: Attention, positions: int) -> Heads:
    attention = net / "layers.0.self_attn"
    queries, packed = attention.shape("out_proj.weight")[1], attention.shape("in_proj.weight")[0]
    count = shape.num_heads or max(1, queries // _HEAD_SIZE)
    group = max(1, 2 * queries // max(1, packed - queries))
    return Heads(count, queries // count, positions, shape.max_period, shape.context, group=group)


def _transformer(x: Tensor, net: Tensors, heads: Heads, int8: bool = False) -> Tensor:
    linear = partial(layers.linear, int8=int8)
    for number, layer in enumerate((net / "layers").numbered()):
        qkv = linear(_norm(x, layer / "norm1"), layer["self_attn.in_proj.weight"])
        x += linear(layers.attention(qkv, heads, number), _scaled(layer, "self_attn.out_proj", 1))
        inner = layers.gelu(linear(_norm(x, layer / "norm2"), layer["linear1.weight"]))
        x += linear(inner, _scaled(layer, "linear2", 2))
    return x


def _norm(x: Tensor, norm: Tensors, epsilon: float = _EPSILON) -> Tensor:
    return layers.layer_norm(x, norm["weight"], norm["bias"], epsilon)


def _scaled(layer: Tensors, name: str, branch: int) -> Floats:
    """Return a residual branch's last weight, with the codec's layer scale folded in."""
    weight, scale = layer[f"{name}.weight"], f"layer_scale_{branch}.scale"
    return weight * layer[scale][:, None] if scale in layer else weight


def tables(lm: Tensors) -> dict[str, Floats]:
    return {
        "tokens": token_embeddings(lm),
        "first_frame": lm["input_linear.weight"] @ lm["bos_emb"],
        "times": solver_times(lm),
    }


def token_embeddings(lm: Tensors) -> Floats:
    """Return the text's embedding table, multiplied out if it is stored in low rank."""
    table = lm["conditioner.embed.weight"]
    return table @ lm["conditioner.proj.weight"].T if "conditioner.proj" in lm else table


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
    if "flow_net.time_embed" not in lm:  # a head of one step
        return np.zeros((1, 1, len(lm["flow_net.cond_embed.bias"])), np.float32)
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
