"""Magpie's generator: its layers, its graphs and its precomputed tables.

Classifier-free guidance gives each request two adjacent rows in every graph: first the conditional
one, with the text and the voice, and then the unconditional one.
"""

import functools
from dataclasses import dataclass

import numpy as np

from mynah_cluster.engines.magpie.settings import SLICE_TOKENS, STEP_CODES, Config, Decoding
from mynah_cluster.engines.magpie.text import MAX_TOKENS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime.onnx import layers
from mynah_cluster.runtime.onnx.attention import Attend, Attention, CachedAttention, Heads
from mynah_cluster.runtime.onnx.builder import Graph, Value
from mynah_cluster.runtime.onnx.layers import Linear
from mynah_cluster.runtime.onnx.sampling import GraphSampler

_EPSILON = 1e-5


@dataclass(frozen=True)
class Generator:
    """Builds the generator's graphs. Callers add position embeddings to the input `embedded`."""

    weights: Tensors
    config: Config
    linear: Linear  # for the transformers' own matrices and the local heads; the rest stay in float

    def encoder(self, graph: Graph) -> None:
        """Build the graph from a slice of text to each decoder layer's keys and values for it."""
        net = self.weights / "encoder"
        attend = CachedAttention(graph, self._heads(net, self.config.encoder.heads))
        x = _norm(self._transformer(self._embedded(graph), net, attend), net / "norm_out")
        first, *rest = (
            layers.linear(_norm(x, each / "norm_xattn_memory"), each[_TextAttention.MEMORY])
            for each in (self.weights / "decoder.layers").numbered()
        )
        graph.output("memory", first.op("Concat", *rest, axis=1))

    def decoder(self, graph: Graph) -> None:
        """Build the graph from a slice of a voice's prefix, or a step's codes, to hidden states."""
        net = self.weights / "decoder"
        attend = CachedAttention(graph, self._heads(net, self.config.decoder.heads))
        text = _TextAttention(graph, self.config.decoding)
        x = self._transformer(self._embedded(graph), net, attend, text)
        graph.output("hidden", _norm(x, net / "norm_out"))
        graph.output("alignment", text.alignment())

    def parallel_head(self, graph: Graph) -> None:
        """Build the head that predicts all of a step's codes at once. It only decides the stop."""
        head = self.weights / "final_proj"
        x = self._guided(graph.input("hidden", ["tokens", self._width]))
        logits = layers.linear(x, head["weight"], head["bias"])
        graph.output("logits", logits.reshape(-1, STEP_CODES, self._vocabulary))

    def depth_step(self, graph: Graph) -> None:
        """Build the graph for one code's logits. `head_rows` sends all rows to its head."""
        net = self.weights / "local_transformer"
        attend = CachedAttention(graph, self._heads(net, self.config.local_heads))
        x = self._guided(self._transformer(self._embedded(graph), net, attend))
        head_rows = graph.input("head_rows", [STEP_CODES], np.int64)
        shares = graph.node("Split", [x, head_rows], outputs=STEP_CODES)
        first, *rest = (self._local_head(share, number) for number, share in enumerate(shares))
        graph.output("logits", first.op("Concat", *rest, axis=0))

    def fused_depth(self, graph: Graph) -> None:
        """Build an unrolled graph that samples all of a step's codes, one after another.

        The embeddings are an input, because the host has them mapped for the decoder already.
        """
        net, vocabulary = self.weights / "local_transformer", self._vocabulary
        x = graph.input("hidden", ["tokens", self._width])
        embeddings = graph.input("embeddings", [STEP_CODES * vocabulary, self._width])
        attend = _UnrolledAttention(x, self._heads(net, self.config.local_heads))
        sampler, codes = GraphSampler(graph, STEP_CODES, vocabulary), list[Value]()
        for number, position in enumerate(net["position_embeddings.weight"][:STEP_CODES]):
            if codes:
                for_both_rows = codes[-1] + np.full(2, (number - 1) * vocabulary)
                x = embeddings.take(for_both_rows.reshape(-1))
            x = self._transformer(x + position, net, functools.partial(attend, number))
            codes.append(sampler.sample(self._local_head(self._guided(x), number), number))
        graph.output("codes", codes[0].op("Concat", *codes[1:], axis=1))

    def _transformer(
        self, x: Value, net: Tensors, attend: Attend, text: "_TextAttention | None" = None
    ) -> Value:
        for number, layer in enumerate((net / "layers").numbered()):
            qkv = self.linear(_norm(x, layer / "norm_self"), layer["self_attention.qkv_net.weight"])
            x = x + self.linear(attend(qkv, number), layer["self_attention.o_net.weight"])
            if text:
                x = x + text(_norm(x, layer / "norm_xattn_query"), layer, number)
            inner = self._conv(
                _norm(x, layer / "norm_pos_ff"), layer / "pos_ff.proj", f"in.{number}"
            )
            x = x + self._conv(layers.gelu_tanh(inner), layer / "pos_ff.o_net", f"out.{number}")
        return x

    def _conv(self, x: Value, layer: Tensors, history: str) -> Value:
        """Apply a causal convolution. Only the encoder's kernels are wider than one token."""
        weight = layer["conv.weight"]
        outputs, channels, kernel = weight.shape
        if kernel > 1:
            x = layers.with_history(x, history, SLICE_TOKENS, channels, kernel)
        return self.linear(x, weight.transpose(0, 2, 1).reshape(outputs, -1))

    def _guided(self, x: Value) -> Value:
        """Apply guidance before a linear head. That equals NeMo's mix of logits, and is cheaper."""
        scale = self.config.decoding.guidance
        conditional, unconditional = x.reshape(-1, 2 * self._width).split(2)
        return conditional * scale + unconditional * (1 - scale)

    def _local_head(self, x: Value, number: int) -> Value:
        head = self.weights / "local_transformer_out_projections" / number
        return self.linear(x, head["weight"]) + head["bias"]

    def _embedded(self, graph: Graph) -> Value:
        return graph.input("embedded", ["tokens", self._width])

    def _heads(self, net: Tensors, count: int) -> Heads:
        return Heads(count, self._width // count, net.shape("position_embeddings.weight")[0])

    @property
    def _width(self) -> int:
        return self.weights.shape("audio_embeddings.0.weight")[1]

    @property
    def _vocabulary(self) -> int:
        return self.weights.shape("audio_embeddings.0.weight")[0]


class _TextAttention:
    """One-head cross-attention to a request's text. It decides the alignment, so it stays float.

    Every text is padded to the same length, so that no sum depends on the rest of the batch.
    """

    MEMORY = "cross_attention.kv_net.weight"

    def __init__(self, graph: Graph, decoding: Decoding) -> None:
        self._decoding = decoding
        self._texts = graph.input("texts", ["rows"], np.int64)
        # Logarithms of weights, with minus infinity for the padding.
        self._padding = graph.input("padding", ["rows", 1, MAX_TOKENS])
        self._prior = graph.input("prior", ["rows", 1, MAX_TOKENS])
        # An unconditional row's text is zeros. No layer has a bias, so its output is zeros too.
        self._has_text = graph.input("has_text", ["tokens", 1])
        self._rows = self._texts.op("Shape")
        self._aligning: list[Value] = []

    def __call__(self, x: Value, layer: Tensors, number: int) -> Value:
        size = layer.shape("cross_attention.q_net.weight")[0]
        keys, values = (
            x.graph.input(f"text_{kind}.{number}", ["texts", MAX_TOKENS, size]).take(self._texts)
            for kind in ("keys", "values")
        )
        queries = layers.linear(x, layer["cross_attention.q_net.weight"])
        queries = queries.op("Reshape", self._rows.op("Concat", np.array([-1, size]), axis=0))
        scores = queries.op("com.microsoft.FusedMatMul", keys, transB=1, alpha=size**-0.5)
        has_prior = _is_among(number, self._decoding.prior_layers)
        attention = (scores + (self._prior if has_prior else self._padding)).op("Softmax")
        if _is_among(number, self._decoding.aligning_layers):
            self._aligning.append(attention)
        # With `attention @ values`, the summation order would depend on the batch and threads.
        attended = values.op("com.microsoft.FusedMatMul", attention, transA=1, transB=1)
        attended = attended.op("Transpose", perm=[0, 2, 1]).reshape(-1, size) * self._has_text
        return layers.linear(attended, layer["cross_attention.o_net.weight"])

    def alignment(self) -> Value:
        """Return the attention weights, averaged over layers, as [rows, tokens per row, text]."""
        return self._aligning[0].op("Mean", *self._aligning[1:])


class _UnrolledAttention:
    """Self-attention whose KV cache starts empty and is passed along inside one graph."""

    def __init__(self, x: Value, heads: Heads) -> None:
        zero, self._bound = np.zeros(1, np.int32), np.array(STEP_CODES, np.int32)
        self._zeros = x.graph.constant(zero).op("Expand", x.op("Shape", end=1, dtype=np.int64))
        self._ones, self._heads = self._zeros + (zero + 1), heads
        empty = np.zeros((1, heads.count, STEP_CODES, heads.size), np.float32)
        self._empty = [x.graph.constant(empty).take(self._zeros)] * 2
        self._caches: dict[int, list[Value]] = {}

    def __call__(self, position: int, qkv: Value, layer: int) -> Value:
        last_index = self._zeros + np.array(position, np.int32)
        attention = Attention(self._heads, last_index, self._ones, self._bound, np.float32)
        by_row = qkv.reshape(-1, 1, 3 * self._heads.count * self._heads.size)
        past = self._caches.get(layer, self._empty)
        attended, self._caches[layer] = attention.attend(by_row, layer, past)
        return attended


def _is_among(number: int, chosen: list[int] | None) -> bool:
    return chosen is None or number in chosen


def _norm(x: Value, norm: Tensors) -> Value:
    return layers.layer_norm(x, norm["weight"], None, _EPSILON)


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
        "depth_positions": weights["local_transformer.position_embeddings.weight"],
    }
