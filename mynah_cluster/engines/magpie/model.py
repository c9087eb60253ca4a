"""Magpie's generator in layers, for every back end, and its precomputed tables.

Classifier-free guidance gives each request two adjacent rows: first the conditional one, with the
text and the voice, and then the unconditional one. A head takes the pair's states side by side.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mynah_cluster.engines.magpie.settings import SLICE_TOKENS, STEP_CODES, Config, Decoding
from mynah_cluster.engines.magpie.text import MAX_TOKENS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.depth import DepthModel, guided
from mynah_cluster.runtime.graph import Graph, Heads, Tensor

_EPSILON = 1e-5


@dataclass(frozen=True)
class Generator:
    """Builds the generator's graphs. Callers add position embeddings to the input `embedded`."""

    weights: Tensors
    config: Config
    int8: bool = False  # for the decoder and the local transformer, but not the cross-attention

    def encoder(self) -> Graph:
        """Build the graph from a slice of text to each decoder layer's keys and values for it."""
        net = self.weights / "encoder"
        heads = self._heads(self.config.encoder.heads, MAX_TOKENS + SLICE_TOKENS)
        x = _norm(self._transformer(net, heads, int8=False), net / "norm_out")
        memories = (
            layers.linear(_norm(x, each / "norm_xattn_memory"), each[_TextAttention.MEMORY])
            for each in (self.weights / "decoder.layers").numbered()
        )
        return Graph(memory=layers.concat(*memories))

    def decoder(self) -> Graph:
        """Build the graph from a slice of a voice's prefix, or a step's codes, to hidden states."""
        net, text = self.weights / "decoder", _TextAttention(self.config.decoding)
        longest = int(self.weights["_baked_embedding_T"]) + self.config.decoding.most_steps
        heads = self._heads(self.config.decoder.heads, longest)
        hidden = _norm(self._transformer(net, heads, self.int8, text), net / "norm_out")
        return Graph(hidden=hidden, alignment=text.alignment())

    def parallel_head(self) -> Graph:
        """Build the head that predicts all of a step's codes at once. It only decides the stop."""
        return self._head(self.weights / "final_proj", int8=False)

    def depth(self) -> DepthModel:
        """Build the local transformer, which samples a step's codes one after another."""
        heads = self._heads(self.config.local_heads, STEP_CODES)
        body = self._transformer(self.weights / "local_transformer", heads, self.int8)
        projections = self.weights / "local_transformer_out_projections"
        return DepthModel(
            Graph(hidden=body),
            lambda number: self._head(projections / number, self.int8),
            codes=STEP_CODES,
            vocabulary=self.weights.shape("audio_embeddings.0.weight")[0],
        )

    def _transformer(
        self,
        net: Tensors,
        heads: Heads,
        int8: bool,
        text: Callable[[Tensor, Tensors, int], Tensor] | None = None,
    ) -> Tensor:
        def linear(x: Tensor, weight: Floats) -> Tensor:
            return layers.linear(x, weight, int8=int8)

        def conv(x: Tensor, weight: Floats) -> Tensor:
            """Only the encoder's kernels are wider than one token."""
            return (
                layers.causal_conv(x, weight) if weight.shape[2] > 1 else linear(x, weight[..., 0])
            )

        x = layers.sequence("embedded", self._width)
        for number, layer in enumerate((net / "layers").numbered()):
            qkv = linear(_norm(x, layer / "norm_self"), layer["self_attention.qkv_net.weight"])
            x += linear(layers.attention(qkv, heads, number), layer["self_attention.o_net.weight"])
            if text:
                x += text(_norm(x, layer / "norm_xattn_query"), layer, number)
            inner = conv(_norm(x, layer / "norm_pos_ff"), layer["pos_ff.proj.conv.weight"])
            x += conv(layers.gelu(inner), layer["pos_ff.o_net.conv.weight"])
        return x

    def _head(self, head: Tensors, int8: bool) -> Graph:
        x = guided(self._width)
        return Graph(logits=layers.linear(x, head["weight"], head["bias"], int8=int8))

    def _heads(self, count: int, positions: int) -> Heads:
        return Heads(count, self._width // count, positions)

    @property
    def _width(self) -> int:
        return self.weights.shape("audio_embeddings.0.weight")[1]


class _TextAttention:
    """One-head cross-attention to a request's text, with the input `prior` added to its scores.

    An unconditional row's text is zeros. No layer here has a bias, so its result is zeros too.
    """

    MEMORY = "cross_attention.kv_net.weight"

    def __init__(self, decoding: Decoding) -> None:
        self._decoding, self._prior = decoding, layers.sequence("prior", MAX_TOKENS)
        self._aligning: list[Tensor] = []

    def __call__(self, x: Tensor, layer: Tensors, number: int) -> Tensor:
        queries = layers.linear(x, layer["cross_attention.q_net.weight"])
        prior = self._prior if _is_among(number, self._decoding.prior_layers) else None
        attended, weights = layers.cross_attention(queries, MAX_TOKENS, number, prior)
        if _is_among(number, self._decoding.aligning_layers):
            self._aligning.append(weights)
        return layers.linear(attended, layer["cross_attention.o_net.weight"])

    def alignment(self) -> Tensor:
        """Return the weight of each token of the text, averaged over layers."""
        first, *rest = self._aligning
        return reduce(operator.add, rest, first) / len(self._aligning)


def _is_among(number: int, chosen: list[int] | None) -> bool:
    return chosen is None or number in chosen


def _norm(x: Tensor, norm: Tensors) -> Tensor:
    return layers.layer_norm(x, norm["weight"], epsilon=_EPSILON)


def tables(weights: Tensors) -> dict[str, Floats]:
    speakers, width = weights["baked_context_embedding.weight"], int(weights["_baked_embedding_D"])
    prefixes = speakers.reshape(len(speakers), int(weights["_baked_embedding_T"]), width)
    if (weights["baked_context_embedding_len"] != prefixes.shape[1]).any():
        raise ValueError("its speakers' prefixes differ in length")
    codebooks = (weights / "audio_embeddings").numbered()
    if len(codebooks) != STEP_CODES:
        raise ValueError(f"it makes {len(codebooks)} codes a step, not {STEP_CODES}")
    return {
        "tokens": weights["text_embedding.weight"],
        "codes": np.stack([codebook["weight"] for codebook in codebooks]),
        "prefixes": prefixes,
        "encoder_positions": weights["encoder.position_embeddings.weight"],
        "decoder_positions": weights["decoder.position_embeddings.weight"],
        "depth_positions": weights["local_transformer.position_embeddings.weight"][:STEP_CODES],
    }
