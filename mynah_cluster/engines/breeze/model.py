"""Breeze's generator in layers, for every back end, and its tables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mynah_cluster.engines.breeze import transformer
from mynah_cluster.engines.breeze.config import Config
from mynah_cluster.engines.breeze.settings import MAX_PIECE_TOKENS, MAX_POSITIONS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.depth import DepthModel, guided
from mynah_cluster.runtime.graph import Graph, Tensor

# Tensors that speech never reads. The last is for an image's end, which no prompt can hold.
UNUSED = ("codec_model.", "embed_text_tokens.", "text_encoder.embed_tokens.eoi_embedding")


@dataclass(frozen=True)
class Generator:
    """Builds the graphs that turn text into frames of codes."""

    weights: Tensors
    config: Config
    int8: bool = False  # for the transformers' layers, but not the projections and heads

    def text_encoder(self) -> Graph:
        """Build the graph from a whole piece of text, `embedded`, to the backbone's `prompt`."""
        net, stack = self.weights / "text_encoder", self.config.text_encoder
        epsilon, window = stack.rms_norm_eps, stack.sliding_window
        # The layers divide scores by the root of the head size, and this model by another root.
        query_gain = math.sqrt(stack.head_size / stack.query_pre_attn_scalar)

        def norm(x: Tensor, own: Tensors) -> Tensor:
            return layers.rms_norm(x, 1 + own["weight"], epsilon)

        x = layers.sequence("embedded", stack.width) * math.sqrt(stack.width)
        blocks = transformer.blocks(net, stack, self.int8)
        for block, kind in zip(blocks, stack.layer_types, strict=True):
            own = block.weights
            frequencies = stack.rope_parameters[kind].frequencies(stack.head_size)
            heads = transformer.heads_of(stack, frequencies, MAX_PIECE_TOKENS)
            reach = ((window - 1) // 2, window // 2) if kind == "sliding_attention" else None
            of_queries, of_keys = (1 + own[f"self_attn.{name}_norm.weight"] for name in "qk")

            qkv = block.qkv(norm(x, own / "pre_self_attn_layernorm"))
            qkv = block.qk_normed(qkv, of_queries * query_gain, of_keys, epsilon)
            attended = layers.bidirectional_attention(qkv, heads, reach)
            x += norm(block.linear(attended, "self_attn.o_proj"), own / "post_self_attn_layernorm")
            inner = block.gated(norm(x, own / "pre_feedforward_layernorm"), layers.gelu)
            x += norm(inner, own / "post_feedforward_layernorm")
        projection = self.weights["text_encoder_proj.weight"]
        return Graph(prompt=layers.linear(norm(x, net / "norm"), projection))

    def backbone(self) -> Graph:
        """Build the graph from a slice of a prompt, or the sum of a frame's codes, to `hidden`."""
        net, stack = self.weights / "backbone_model", self.config.backbone
        x = layers.sequence("embedded", stack.width)
        return Graph(hidden=transformer.decoder(x, net, stack, MAX_POSITIONS, int8=self.int8))

    def head(self) -> Graph:
        """Build the head of a frame's first code. Its last logit is the stop's."""
        logits = layers.linear(guided(self.config.backbone.width), self.weights["lm_head.weight"])
        if logits.channels != self.config.vocabulary + 1:
            raise ValueError(f"its head does not have {self.config.vocabulary + 1} logits")
        return Graph(logits=logits)

    def depth(self) -> DepthModel:
        """Build the depth decoder, whose prompt is the backbone's state and the first code."""
        net, config = self.weights / "depth_decoder.model", self.config
        x = layers.sequence("embedded", config.backbone.width)
        x = layers.linear(x, net["inputs_embeds_projector.weight"])
        body = transformer.decoder(x, net, config.depth, config.codebooks, int8=self.int8)
        heads = self.weights["depth_decoder.codebooks_head.weight"]
        return DepthModel(
            Graph(hidden=body),
            lambda number: Graph(logits=layers.linear(guided(body.channels), heads[number].T)),
            codes=config.codebooks - 1,
            vocabulary=config.vocabulary,
            prompt=2,
        )

    def tables(self) -> Iterator[tuple[str, Floats]]:
        """Yield the text's table, and the audio's, which the backbone and depth decoder share."""
        config, text = self.config, self.weights / "text_encoder.embed_tokens"
        yield "tokens", text["weight"].reshape(text.shape("weight")[0], config.text_encoder.width)
        shape = config.codebooks, config.vocabulary, config.backbone.width
        yield "codes", self.weights["depth_decoder.model.embed_tokens.weight"].reshape(shape)
