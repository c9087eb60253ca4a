"""The parts that Breeze's five transformers share, in layers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mynah_cluster.engines.breeze.config import Decoder, Stack
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Deferred, Heads, Tensor


@dataclass(frozen=True)
class Block:
    """The weights of one layer."""

    weights: Tensors
    stack: Stack
    int8: bool = False

    def linear(self, x: Tensor, name: str) -> Tensor:
        return layers.linear(x, self.weights.deferred(f"{name}.weight"), int8=self.int8)

    def qkv(self, x: Tensor) -> Tensor:
        """Project to packed queries, keys and values."""
        q, k, v = (self.weights.deferred(f"self_attn.{name}_proj.weight") for name in "qkv")

        def read() -> Floats:
            return np.vstack([self._in_pairs(q.read()), self._in_pairs(k.read()), v.read()])

        shape = sum(each.shape[0] for each in (q, k, v)), q.shape[1]
        return layers.linear(x, Deferred(shape, read), int8=self.int8)

    def qk_normed(self, qkv: Tensor, of_queries: Floats, of_keys: Floats, epsilon: float) -> Tensor:
        """Apply an RMS norm with these scales to each head of queries and of keys."""
        stack = self.stack
        scales = np.concatenate([*[of_queries] * stack.heads, *[of_keys] * stack.kv_heads])
        qk = layers.rms_norm(qkv[: len(scales)], self._in_pairs(scales), epsilon, stack.head_size)
        return layers.concat(qk, qkv[len(scales) :])

    def gated(self, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
        gate = activation(self.linear(x, "mlp.gate_proj"))
        return self.linear(gate * self.linear(x, "mlp.up_proj"), "mlp.down_proj")

    def scaled(self, x: Tensor, branch: str) -> Tensor:
        """Apply a residual branch's layer scale, which only the codec has."""
        name = f"{branch}_layer_scale.scale"
        return x * self.weights[name] if name in self.weights else x

    def _in_pairs(self, rows: Floats) -> Floats:
        """Interleave each head's halves: we rotate adjacent channels, and the model two halves."""
        halves = rows.reshape(-1, 2, self.stack.head_size // 2, *rows.shape[1:])
        return halves.swapaxes(1, 2).reshape(rows.shape)


def blocks(net: Tensors, stack: Stack, int8: bool = False) -> list[Block]:
    return [Block(net / "layers" / number, stack, int8) for number in range(stack.layers)]


def heads_of(
    stack: Stack, frequencies: tuple[float, ...], positions: int, window: int | None = None
) -> Heads:
    shape, group = (stack.heads, stack.head_size, positions), max(1, stack.heads // stack.kv_heads)
    return Heads(*shape, window=window, group=group, frequencies=frequencies)


def decoder(
    x: Tensor,
    net: Tensors,
    stack: Decoder,
    positions: int,
    window: int | None = None,
    int8: bool = False,
) -> Tensor:
    """Apply a Llama, or a Qwen3, which differs only by its norms of queries and keys."""
    heads, epsilon = heads_of(stack, stack.frequencies, positions, window), stack.rms_norm_eps
    for number, block in enumerate(blocks(net, stack, int8)):
        own = block.weights
        qkv = block.qkv(layers.rms_norm(x, own["input_layernorm.weight"], epsilon))
        if "self_attn.q_norm" in own:
            scales = own["self_attn.q_norm.weight"], own["self_attn.k_norm.weight"]
            qkv = block.qk_normed(qkv, *scales, epsilon)
        attended = block.linear(layers.attention(qkv, heads, number), "self_attn.o_proj")
        x += block.scaled(attended, "self_attn")
        normed = layers.rms_norm(x, own["post_attention_layernorm.weight"], epsilon)
        x += block.scaled(block.gated(normed, layers.silu), "mlp")
    return layers.rms_norm(x, net["norm.weight"], epsilon)
