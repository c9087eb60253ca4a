"""Seeded tensors under the names that MagpieTTS v2607 and NanoCodec are released with.

Default initialisation would hide bugs, so norms, biases, Snake's alphas and the gains of weight
norm have real values, and attention is sharp.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

TEXT_IDS = 3359
SPEAKERS = ("Aria", "Jason", "John", "Leo", "Sofia")
PREFIX = 217
CODEBOOKS, STACKED, AUDIO_IDS, AUDIO_END = 8, 2, 2024, 2017
LEVELS = (8, 7, 6, 6)
RATES = (8, 8, 4, 2, 2)
KERNELS, DILATIONS = (3, 7, 11), (1, 3, 5)
LOSS_WINDOWS = {32: 5, 64: 10, 128: 20, 256: 40, 512: 80, 1024: 160}  # and their mel bands

# Fifteen tokens a second, about the pace of speech written in IPA.
STEPS_PER_TOKEN = 0.7
# Channels that no layer writes to, except as `_plant_a_stop` says.
_KEPT = _ZERO, _CLOCK, _FLAG, _DONE = range(4)


@dataclass(frozen=True)
class Size:
    """The dimensions of a stand-in."""

    width: int
    heads: int
    cross_width: int
    positions: int
    encoder_layers: int
    decoder_layers: int
    guided_layers: tuple[int, ...]  # the attention prior applies to these
    aligning_layers: tuple[int, ...]  # and follows these
    codec_channels: int
    codec_encoder_channels: int
    discriminators: bool


SMALL = Size(64, 2, 32, 512, 2, 5, (1, 2, 3), (2, 3), 96, 1, discriminators=False)
FULL = Size(768, 12, 128, 2048, 6, 12, tuple(range(2, 11)), (4, 5, 8, 9), 864, 24, True)


class _Weights(dict):
    """Seeded tensors by name."""

    def __init__(self, seed):
        # The legacy generator, whose stream NumPy has frozen: recorded outputs depend on it.
        self.random = np.random.RandomState(seed)

    def draw(self, name, shape, deviation=1.0, mean=0.0):
        self[name] = (self.random.standard_normal(shape) * deviation + mean).astype(np.float32)
        return self[name]

    def layer(self, name, *shape, gain=1.0):
        return self.draw(f"{name}.weight", shape, gain / np.sqrt(np.prod(shape[1:])))

    def norm(self, name, width):
        self.draw(f"{name}.weight", width, 0.1, mean=1)

    def normed_conv(self, name, *shape, gain=1.0, outputs=None):
        """The direction's own length is far from one, so that leaving it in is noticed."""
        self.draw(f"{name}.bias", outputs or shape[0], 0.1 * gain)
        lengths = (shape[0], *[1] * (len(shape) - 1))
        self.draw(f"{name}.parametrizations.weight.original0", lengths, 0.2 * gain, mean=gain)
        self.draw(f"{name}.parametrizations.weight.original1", shape, 0.3)

    def snake(self, name, channels):
        alpha = self.draw(f"{name}.activation.snake_act.alpha", (1, channels // 2, 1), 0.5)
        alpha[:] = 0.1 + (alpha + 1) ** 2


def generator(size, seed=0):
    w, width, tables = _Weights(seed), size.width, range(CODEBOOKS * STACKED)
    w["_baked_embedding_T"], w["_baked_embedding_D"] = np.array(PREFIX), np.array(width)
    w["baked_context_embedding_len"] = np.full(len(SPEAKERS), PREFIX)
    for table in tables:
        w.draw(f"audio_embeddings.{table}.weight", (AUDIO_IDS, width), 2)[:, _KEPT] = 0
    w.draw("text_embedding.weight", (TEXT_IDS, width))[:, _KEPT] = 0
    _transformer(w, "encoder", size, size.encoder_layers, size.positions, kernel=3)
    _transformer(w, "decoder", size, size.decoder_layers, size.positions, reads_text=True)
    _transformer(w, "local_transformer", size, 2, len(tables) + 2)
    for stack in ("encoder", "decoder"):
        w.norm(f"{stack}.norm_out", width)
    w.layer("final_proj", len(tables) * AUDIO_IDS, width)
    w.draw("final_proj.bias", len(tables) * AUDIO_IDS, 0.3)
    for head in (f"local_transformer_out_projections.{table}" for table in tables):
        w.layer(head, AUDIO_IDS, width, gain=0.5)
        w.draw(f"{head}.bias", AUDIO_IDS, 0.3)
    prefixes = w.draw("baked_context_embedding.weight", (len(SPEAKERS), PREFIX * width))
    prefixes.reshape(-1, width)[:, _KEPT] = 0
    _plant_a_stop(w, size)
    return dict(w)


def _transformer(w, name, size, layers, positions, kernel=1, reads_text=False):
    width, cross = size.width, size.cross_width
    branch = 1.5 / np.sqrt(layers)  # so that a stack's output is as large at any depth
    mask = np.tri(positions, dtype=np.float32)[None, None]
    for layer in (f"{name}.layers.{n}" for n in range(layers)):
        w.norm(f"{layer}.norm_self", width)
        w[f"{layer}.self_attention.causal_mask"] = mask
        w.layer(f"{layer}.self_attention.o_net", width, width, gain=branch)[_KEPT, :] = 0
        w.layer(f"{layer}.self_attention.qkv_net", 3 * width, width)[: 2 * width] *= 1.4
        if reads_text:
            w.norm(f"{layer}.norm_xattn_query", width)
            w.layer(f"{layer}.cross_attention.o_net", width, cross, gain=branch)[_KEPT, :] = 0
            w.layer(f"{layer}.cross_attention.q_net", cross, width, gain=1.4)
            w.layer(f"{layer}.cross_attention.kv_net", 2 * cross, width)[:cross] *= 1.4
            w.norm(f"{layer}.norm_xattn_memory", width)
        w.norm(f"{layer}.norm_pos_ff", width)
        w.layer(f"{layer}.pos_ff.proj.conv", 4 * width, width, kernel)
        w.layer(f"{layer}.pos_ff.o_net.conv", width, 4 * width, kernel, gain=branch)[_KEPT, :] = 0
    w.draw(f"{name}.position_embeddings.weight", (positions, width), 0.5)[:, _KEPT] = 0


def _plant_a_stop(w, size):
    """Random weights would stop at random. These stop after about `STEPS_PER_TOKEN` a token.

    Both stacks count their positions in _CLOCK, and _FLAG marks the text's last token. The last
    decoder layer scores a token as `steps * flag - STEPS_PER_TOKEN * position`, so it attends to
    the start of the text until the time is up, and then to the end. That sets _DONE, which raises
    the end code in the parallel head and in the local transformer. Either may be first to stop.
    """
    tick, positions = 1 / 64, np.arange(size.positions)
    w["text_embedding.weight"][-1, _FLAG] = 2
    w["encoder.position_embeddings.weight"][:, _CLOCK] = positions * tick
    w["decoder.position_embeddings.weight"][:, _CLOCK] = (positions - PREFIX).clip(0) * tick
    w["decoder.position_embeddings.weight"][:, _FLAG] = 2

    def reading(channel, norm):
        """The row that reads a channel through a norm. _ZERO cancels the mean that it takes."""
        row = np.zeros(size.width)
        row[[channel, _ZERO]] = np.array([1, -1]) / w[f"{norm}.weight"][[channel, _ZERO]]
        return row

    w["encoder.norm_out.weight"][_KEPT,] = w["decoder.norm_out.weight"][_KEPT,] = 1
    last, cross = f"decoder.layers.{size.decoder_layers - 1}", size.cross_width
    steps, one = (reading(each, f"{last}.norm_xattn_query") for each in (_CLOCK, _FLAG))
    position, flag = (reading(each, f"{last}.norm_xattn_memory") for each in (_CLOCK, _FLAG))
    queries, memory, out = (
        w[f"{last}.cross_attention.{net}_net.weight"] for net in ("q", "kv", "o")
    )
    # Spread over a quarter of the head, so that no entry is large enough to trouble 8 bits.
    share = cross // 8
    gain = np.sqrt(np.sqrt(cross) / (share * tick))
    queries[:share], memory[:share] = gain * steps, gain * flag
    queries[share : 2 * share] = -gain * STEPS_PER_TOKEN * one
    memory[share : 2 * share] = gain * position
    memory[cross], out[_DONE, 0] = flag, 3

    # Only the local transformer's first position sees the decoder, so its attention relays _DONE.
    first, width = "local_transformer.layers.0", size.width
    w[f"{first}.self_attention.qkv_net.weight"][2 * width] = reading(_DONE, f"{first}.norm_self")
    w[f"{first}.self_attention.o_net.weight"][_DONE, 0] = 1.5

    parallel = w["final_proj.weight"].reshape(-1, AUDIO_IDS, width)
    for table, head in enumerate(parallel):
        local = w[f"local_transformer_out_projections.{table}.weight"]
        for row, gain in ((head[AUDIO_END], 1.0 + table / 20), (local[AUDIO_END], 0.7)):
            row *= 0.3
            row[_KEPT,] = -gain, 0, 0, gain


def codec(size, seed=0):
    w = _Weights(seed + 1)
    _codec_decoder(w, size.codec_channels)
    for group in (f"vector_quantizer.fsqs.{n}" for n in range(CODEBOOKS)):
        w[f"{group}.dim_base_index"] = np.cumprod([1, *LEVELS[:-1]], dtype=np.int32)[None, :, None]
        w[f"{group}.num_levels"] = np.array(LEVELS, np.int32)[None, :, None]
    # Speech needs none of the rest, but a reader has to find its way past it.
    _codec_encoder(w, size.codec_encoder_channels)
    if size.discriminators:
        _discriminators(w)
    for number, (window, bands) in enumerate(LOSS_WINDOWS.items()):
        w.draw(f"mel_loss_fn.mel_features.{number}.window", window)
        w.draw(f"mel_loss_fn.mel_features.{number}.fb", (1, bands, window // 2 + 1))
        w.draw(f"stft_loss_fn.loss_fns.{number}.window", window)
    return dict(w)


def _residual_blocks(stage):
    for (chain, kernel), block in product(enumerate(KERNELS), range(len(DILATIONS))):
        yield f"{stage}.res_blocks.{chain}.res_blocks.{block}", kernel


def _codec_decoder(w, channels):
    net = "audio_decoder"
    w.normed_conv(f"{net}.pre_conv.conv", channels, CODEBOOKS * len(LEVELS), 7, gain=1.5)
    for stage, rate in enumerate(RATES):
        w.snake(f"{net}.activations.{stage}", channels)
        name, gain = f"{net}.up_sample_conv_layers.{stage}.conv", 0.7 * np.sqrt(rate)
        w.normed_conv(name, channels, 1, 2 * rate, gain=gain, outputs=channels // 2)
        channels //= 2
        for block, kernel in _residual_blocks(f"{net}.res_layers.{stage}"):
            for half, gain in {"input": 1.0, "skip": 0.6}.items():
                w.snake(f"{block}.{half}_activation", channels)
                w.normed_conv(f"{block}.{half}_conv.conv", channels, channels, kernel, gain=gain)
    w.snake(f"{net}.post_activation", channels)
    w.normed_conv(f"{net}.post_conv.conv", 1, channels, 3, gain=0.1)  # leaves room below clipping
    # The activations' mean would otherwise be most of the audio, and flatter every comparison.
    direction = w[f"{net}.post_conv.conv.parametrizations.weight.original1"]
    direction -= direction.mean(axis=2, keepdims=True)


def _codec_encoder(w, channels):
    net = "audio_encoder"
    w.normed_conv(f"{net}.pre_conv.conv", channels, 1, 7)
    for stage, rate in enumerate(reversed(RATES)):
        for block, kernel in _residual_blocks(f"{net}.res_layers.{stage}"):
            for half in ("input", "skip"):
                w.normed_conv(f"{block}.{half}_conv.conv", channels, channels, kernel)
        name = f"{net}.down_sample_conv_layers.{stage}.conv"
        w.normed_conv(name, 2 * channels, channels, 2 * rate)
        channels *= 2
    w.normed_conv(f"{net}.post_conv.conv", CODEBOOKS * len(LEVELS), channels, 7)


def _discriminators(w):
    periods, spectra, speech = (f"discriminator.discriminators.{n}" for n in range(3))
    for net in (f"{periods}.discriminators.{n}" for n in range(5)):
        for layer, (inputs, outputs) in enumerate(pairwise((1, 32, 128, 512, 1024, 1024))):
            w.normed_conv(f"{net}.conv_layers.{layer}.conv", outputs, inputs, 5, 1)
        w.normed_conv(f"{net}.conv_post.conv", 1, 1024, 3, 1)
    for resolution, band in product(range(2), range(5)):
        net = f"{spectra}.discriminators.{resolution}.discriminators.{band}"
        for layer, (inputs, kernel) in enumerate([(2, 9), (32, 9), (32, 9), (32, 9), (32, 3)]):
            w.normed_conv(f"{net}.conv_layers.{layer}.conv", 32, inputs, 3, kernel)
        w.normed_conv(f"{net}.conv_post.conv", 1, 32, 3, 3)
    for resolution, window in enumerate((512, 1024)):
        w.draw(f"{spectra}.discriminators.{resolution}.window", window)
    w.draw(f"{speech}.resample.kernel", (320, 1, 459))
    w.normed_conv(f"{speech}.pre", 64, 9984, 1)
    for layer, (inputs, outputs) in enumerate(pairwise((64, 128, 256, 256))):
        w.normed_conv(f"{speech}.convs.{layer}", outputs, inputs, 5)
    w.normed_conv(f"{speech}.conv_post", 1, 256, 3)
