"""Magpie's constants and configuration."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from mynah_cluster.engines.magpie.text import TextSettings

SAMPLE_RATE = 22_050
FRAME_SAMPLES = 1_024
STEP_FRAMES = 2  # frames per decoder step
CODEBOOKS = 8
STEP_CODES = STEP_FRAMES * CODEBOOKS
SLICE_TOKENS = 32  # tokens of the text, or of a voice's prefix, per prefill slice
# Each codebook ends with special tokens, so these count from its end.
SPECIAL_TOKENS = 8
START, STOP = -8, -7

_Positive = Annotated[int, Meta(gt=0)]
_Layers = Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)]


class Decoding(Struct, frozen=True):
    """The archive's `inference_parameters`, with NeMo's defaults."""

    temperature: Annotated[float, Meta(ge=0)] = 0.7
    top_k: _Positive = field(default=80, name="topk")
    guidance: float = field(default=2.5, name="cfg_scale")
    fewest_frames: _Positive = field(default=4, name="min_generated_frames")
    most_frames: Annotated[int, Meta(ge=STEP_FRAMES)] = field(default=500, name="max_decoder_steps")
    prior_floor: Annotated[float, Meta(gt=0)] = field(default=0.1, name="attention_prior_epsilon")
    lookahead: _Positive = field(default=5, name="attention_prior_lookahead_window")
    # Indices of decoder layers. None means all of them.
    aligning_layers: _Layers | None = field(default=None, name="estimate_alignment_from_layers")
    prior_layers: _Layers | None = field(default=None, name="apply_prior_to_layers")
    # NeMo allows other values here. The release does not use them, and we reject them.
    apply_attention_prior: bool = True
    start_prior_after_n_audio_steps: Literal[0] = 0
    ignore_finished_sentence_tracking: bool = True
    eos_detection_method: Literal["argmax_or_multinomial_any"] = "argmax_or_multinomial_any"

    def __post_init__(self) -> None:
        if not (self.apply_attention_prior and self.ignore_finished_sentence_tracking):
            raise ValueError("it decodes without the attention prior, or tracks finished sentences")

    @property
    def most_steps(self) -> int:
        return self.most_frames // STEP_FRAMES


class Stack(Struct, frozen=True):
    """The settings of a transformer that cannot be inferred from the weights' shapes."""

    heads: _Positive = field(name="sa_n_heads")
    is_causal: bool = True
    xa_n_heads: Literal[1] | None = None

    def __post_init__(self) -> None:
        if not self.is_causal:
            raise ValueError("its attention is not causal")


class Config(Struct, frozen=True):
    """The fields that we read from the archive's model_config.yaml."""

    encoder: Stack
    decoder: Stack
    local_transformer_type: Literal["autoregressive"]
    local_heads: _Positive = field(default=1, name="local_transformer_n_heads")
    decoding: Decoding = field(default=Decoding(), name="inference_parameters")


class Settings(Struct, frozen=True):
    """The converted model's files and options, passed in `PreparedModel.settings`."""

    decoding: Decoding
    text: TextSettings
    graphs: str  # the folder of the generator's graphs and tables
    codec: str  # the folder of the codec's
    fused_depth: str | None = None  # the files of the fused depth loop, if it is to be used
