"""The fields that we read from Breeze's two config.json files, under their own names."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, field

_Count = Annotated[int, Meta(gt=0)]
_Positive = Annotated[float, Meta(gt=0)]


class Rope(Struct, frozen=True):
    """The settings of a rotary position embedding."""

    rope_type: Literal["default", "linear", "llama3"] = "default"
    rope_theta: _Positive = 10_000
    factor: _Positive = 1
    low_freq_factor: _Positive = 1
    high_freq_factor: _Positive = 4
    original_max_position_embeddings: _Count = 8192

    def frequencies(self, head_size: int, theta: float | None = None) -> tuple[float, ...]:
        """Compute each pair's radians a position in float32, as training did."""
        exponents = np.arange(0, head_size, 2, dtype=np.float32) / head_size
        plain = 1 / np.float32(theta or self.rope_theta) ** exponents
        # The share of each frequency that is kept. The rest of it is slowed by `factor`.
        kept = np.full_like(plain, self.rope_type == "default")
        if self.rope_type == "llama3":
            turns = self.original_max_position_embeddings * plain / (2 * math.pi)
            band = self.high_freq_factor - self.low_freq_factor
            kept = ((turns - self.low_freq_factor) / band).clip(0, 1)
        return tuple((kept * plain + (1 - kept) * plain / self.factor).tolist())


class Stack(Struct, frozen=True, kw_only=True):
    """The sizes of a transformer."""

    width: _Count = field(name="hidden_size")
    inner_width: _Count = field(name="intermediate_size")
    layers: _Count = field(name="num_hidden_layers")
    heads: _Count = field(name="num_attention_heads")
    kv_heads: _Count = field(name="num_key_value_heads")
    head_size: _Count = field(name="head_dim")

    @property
    def weights(self) -> int:
        """The number of weights in its layers' matrices."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.layers * self.width * (attention + 3 * self.inner_width)


class Decoder(Stack, frozen=True, kw_only=True):
    """A causal transformer of Llama's kind."""

    rms_norm_eps: _Positive
    rope_theta: _Positive
    rope_scaling: Rope | None = None
    hidden_act: Literal["silu"] = "silu"

    @property
    def frequencies(self) -> tuple[float, ...]:
        return (self.rope_scaling or Rope()).frequencies(self.head_size, self.rope_theta)


_LayerType = Literal["sliding_attention", "full_attention"]


class TextEncoder(Stack, frozen=True, kw_only=True):
    """T5Gemma2's encoder."""

    rms_norm_eps: _Positive
    query_pre_attn_scalar: _Positive
    sliding_window: _Count
    layer_types: list[_LayerType]
    rope_parameters: dict[_LayerType, Rope]
    hidden_activation: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"


class Config(Struct, frozen=True, kw_only=True):
    """The generator's config. The transformer settings at its top level are not the backbone's."""

    model_type: Literal["breeze"]
    text_encoder: TextEncoder = field(name="text_encoder_config")
    backbone: Decoder = field(name="backbone_config")
    depth: Decoder = field(name="depth_decoder_config")
    codebooks: Annotated[int, Meta(ge=2)] = field(name="audio_num_codebooks")
    vocabulary: _Count = field(name="audio_vocab_size")  # a codebook's codes, then reserved ids
    end_code: Annotated[int, Meta(ge=0)] = field(default=0, name="codebook_eos_token_id")
    text_encoder_proj_type: Literal["linear"] = "linear"

    def __post_init__(self) -> None:
        if self.end_code >= self.vocabulary:
            raise ValueError("codebook_eos_token_id is not a code")


class CodecDecoder(Decoder, frozen=True, kw_only=True):
    """The transformer in the codec's decoder, and the size of a codebook."""

    sliding_window: _Count
    codebook_size: _Count


class CodecEncoder(Stack, frozen=True, kw_only=True):
    """The transformer in the codec's encoder, which is a Mimi."""

    norm_eps: _Positive = 1e-5
    rope_theta: _Positive = 10_000
    hidden_act: Literal["gelu"] = "gelu"
    pad_mode: Literal["constant"] = "constant"
    num_residual_layers: Literal[1] = 1


class CodecConfig(Struct, frozen=True, kw_only=True):
    """The codec's config."""

    decoder: CodecDecoder = field(name="decoder_config")
    encoder: CodecEncoder = field(name="encoder_config")
    input_sample_rate: Literal[24_000] = 24_000
    output_sample_rate: Literal[24_000] = 24_000
