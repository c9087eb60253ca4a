"""A stand-in for Pocket TTS: the released tensor names, shapes and types, with seeded values.

It costs the same to run as the real model, and its audio is noise. Default initialisation would
hide bugs, so norms, biases and layer scales have real values, and attention is sharp.

    python -m tests.support.stand_in FOLDER [small|full|deep|drifting|18m|7m|2m]
"""

import json
import string
import sys
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import yaml
from safetensors.numpy import load_file, save_file
from sentencepiece import sentencepiece_model_pb2

from mynah_cluster.qualify.bank import TEXTS

PIECES = 4000
LATENT = 32
RATIOS = (6, 5, 4)


@dataclass(frozen=True)
class Slim:
    """What differs in the small releases, besides the sizes of the backbone and the flow head."""

    heads: int
    kv_heads: int
    feedforward: int
    rank: int | None  # of the text's embedding table
    decoder_layers: int
    decoder_filters: int
    decoder_width: int = 128
    decoder_heads: int = 4
    bottleneck: int = 64


@dataclass(frozen=True)
class Size:
    """The dimensions of a stand-in."""

    layers: int
    width: int
    flow_width: int
    flow_depth: int
    codec_width: int
    codec_heads: int
    filters: int
    # Chosen from the stop logits of the text bank's sentences, so that they last 45 frames on
    # average, as spoken ones do.
    stop_bias: float
    flow: str = "lsd"
    slim: Slim | None = None


SMALL = Size(2, 128, 64, 2, 64, 2, 8, stop_bias=-5.875)
FULL = Size(6, 1024, 512, 6, 512, 8, 64, stop_bias=-7.25)
DEEP = Size(24, 1024, 512, 6, 512, 8, 64, stop_bias=-5.625)
SIZES = {
    "small": SMALL,
    "full": FULL,
    "deep": DEEP,
    "drifting": replace(FULL, flow="drifting"),
    "18m": Size(8, 512, 192, 4, 512, 8, 64, -3.0, "drifting", Slim(8, 8, 512, None, 12, 32)),
    "7m": Size(8, 224, 192, 4, 512, 8, 64, -3.0, "drifting", Slim(8, 2, 224, 64, 12, 32)),
    "2m": Size(8, 112, 64, 4, 512, 8, 64, -3.0, "pointwise", Slim(3, 1, 96, 32, 4, 24)),
}
# Every trait of the small releases, at a size for `make test`.
SMALL_SLIM = Size(2, 48, 32, 2, 64, 2, 8, -3.0, "drifting", Slim(4, 2, 40, 8, 2, 8, 32, 2, 16))


class _Weights(dict):
    """Seeded tensors by name."""

    def __init__(self, seed):
        # The legacy generator, whose stream NumPy has frozen: recorded outputs depend on it.
        self.random = np.random.RandomState(seed)

    def draw(self, name, shape, deviation=1.0, mean=0.0):
        self[name] = (self.random.standard_normal(shape) * deviation + mean).astype(np.float32)

    def layer(self, name, *shape, bias=None, fan_in=None, gain=1.0):
        self.draw(f"{name}.weight", shape, gain / np.sqrt(fan_in or np.prod(shape[1:])))
        if bias:
            self.draw(f"{name}.bias", bias, 0.1 * gain)

    def dense(self, name, outputs, inputs, *kernel, gain=1.0):
        self.layer(name, outputs, inputs, *kernel, bias=outputs, gain=gain)

    def norm(self, name, width):
        self.draw(f"{name}.weight", width, 0.1, mean=1)
        self.draw(f"{name}.bias", width, 0.1)

    def transformer(self, name, layers, width, layer_scale=False, shape=None):
        """`shape` is the width of the queries, of the keys and of the feed-forward layer."""
        queries, keys, inner = shape or (width, width, 4 * width)
        for layer in (f"{name}.layers.{n}" for n in range(layers)):
            self.layer(f"{layer}.self_attn.in_proj", queries + 2 * keys, width)
            self[f"{layer}.self_attn.in_proj.weight"][: queries + keys] *= 1.6
            self.layer(f"{layer}.self_attn.out_proj", width, queries)
            self.layer(f"{layer}.linear1", inner, width)
            self.layer(f"{layer}.linear2", width, inner)
            for branch in (1, 2):
                self.norm(f"{layer}.norm{branch}", width)
                if layer_scale:
                    self.draw(f"{layer}.layer_scale_{branch}.scale", width, 0.1, mean=0.5)

    def residual(self, name, channels):
        self.dense(f"{name}.block.1.conv", channels // 2, channels, 3)
        self.dense(f"{name}.block.3.conv", channels, channels // 2, 1)


def _flow_lm(w, size):
    width, flow, slim = size.width, size.flow_width, size.slim
    rank, hidden = slim and slim.rank, slim.bottleneck if slim else width
    w.draw("flow_lm.bos_before_voice", (1, 1, width))
    w.draw("flow_lm.bos_emb", LATENT)
    w.draw("flow_lm.conditioner.embed.weight", (PIECES + 1, rank or width))
    if rank:
        w.layer("flow_lm.conditioner.proj", width, rank)
    w.draw("flow_lm.emb_mean", LATENT, 0.1)
    w.draw("flow_lm.emb_std", LATENT, 0.1, mean=1)
    w.draw("flow_lm.speaker_proj_weight", (width, LATENT), LATENT**-0.5)
    w.layer("flow_lm.input_linear", width, LATENT)
    shape = slim and (64 * slim.heads, 64 * slim.kv_heads, slim.feedforward)
    w.transformer("flow_lm.transformer", size.layers, width, shape=shape)
    w.norm("flow_lm.out_norm", width)
    if slim:
        w.layer("flow_lm.z_proj", hidden, width)
    w.layer("flow_lm.out_eos", 1, hidden)
    w["flow_lm.out_eos.bias"] = np.array([size.stop_bias], np.float32)

    net = "flow_lm.flow_net"
    # At unit gain the loop from latent to latent is chaotic: even the reference then parts from
    # itself within two seconds of a 1e-6 change to its weights.
    w.dense(f"{net}.cond_embed", flow, hidden, gain=0.3)
    w.dense(f"{net}.input_proj", flow, LATENT)
    for embedder in (f"{net}.time_embed.{n}" for n in range(2 * (size.flow == "lsd"))):
        w[f"{embedder}.freqs"] = (10_000.0 ** -(np.arange(128) / 128)).astype(np.float32)
        w.dense(f"{embedder}.mlp.0", flow, 256)
        w.dense(f"{embedder}.mlp.2", flow, flow)
        w.draw(f"{embedder}.mlp.3.alpha", flow, 0.1, mean=1)
    for block in (f"{net}.res_blocks.{n}" for n in range(size.flow_depth)):
        w.norm(f"{block}.in_ln", flow)
        w.dense(f"{block}.mlp.0", flow, flow)
        w.dense(f"{block}.mlp.2", flow, flow)
        w.dense(f"{block}.adaLN_modulation.1", 3 * flow, flow, gain=0.5)
    w.dense(f"{net}.final_layer.adaLN_modulation.1", 2 * flow, flow, gain=0.5)
    w.dense(f"{net}.final_layer.linear", LATENT, flow)


def _mimi(w, size):
    slim = size.slim
    width, layers, filters = size.codec_width, 2, size.filters
    if slim:
        width, layers, filters = slim.decoder_width, slim.decoder_layers, slim.decoder_filters
    channels, shape = 8 * filters, slim and (width, width, 3 * width)
    w.layer("mimi.quantizer.output_proj", width, LATENT, 1)
    w.layer("mimi.upsample.convtr.convtr", width, 1, 32, fan_in=2)
    w.transformer("mimi.decoder_transformer.transformer", layers, width, True, shape)
    # Twelve layers have more than doubled the residual stream.
    gain = (2 / max(2, layers)) ** 0.5
    w.dense("mimi.decoder.model.0.conv", channels, width, 3 if slim else 7, gain=gain)
    for index, ratio in zip((2, 5, 8), RATIOS, strict=True):
        name, half = f"mimi.decoder.model.{index}.convtr", channels // 2
        w.layer(name, channels, half, 2 * ratio, bias=half, fan_in=2 * channels)
        w.residual(f"mimi.decoder.model.{index + 1}", channels := half)
    w.dense("mimi.decoder.model.11.conv", 1, channels, 3, gain=0.1)  # leaves room below clipping

    width, channels = size.codec_width, size.filters
    w.dense("mimi.encoder.model.0.conv", channels, 1, 7)
    for index, ratio in zip((1, 4, 7), reversed(RATIOS), strict=True):
        w.residual(f"mimi.encoder.model.{index}", channels)
        w.dense(f"mimi.encoder.model.{index + 2}.conv", 2 * channels, channels, 2 * ratio)
        channels *= 2
    w.dense("mimi.encoder.model.11.conv", width, channels, 3)
    w.transformer("mimi.encoder_transformer.transformer", 2, width, layer_scale=True)
    w.layer("mimi.downsample.conv.conv", LATENT, width, 32)


def _voice(w, size, length, old_format=False):
    """Draw a voice's cache, whose first position fits these weights, with NaN past its end."""
    shape = (2, 1, length + 3, size.slim.kv_heads if size.slim else size.width // 64, 64)
    layer = "flow_lm.transformer.layers.0"
    bos = w["flow_lm.bos_before_voice"].ravel()
    bos = (bos - bos.mean()) / bos.std() * w[f"{layer}.norm1.weight"] + w[f"{layer}.norm1.bias"]
    opening = w[f"{layer}.self_attn.in_proj.weight"][-2 * 64 * shape[3] :] @ bos
    tensors = {}
    for number in range(size.layers):
        cache = w.random.standard_normal(shape).astype(np.float32)
        cache[:, :, length:] = np.nan
        if number == 0:
            cache[:, 0, 0] = opening.reshape(2, -1, 64)
        prefix = f"transformer.layers.{number}.self_attn"
        tensors[f"{prefix}/cache"] = cache
        if old_format:
            tensors[f"{prefix}/current_end"] = np.zeros(length, np.float32)
        else:
            tensors[f"{prefix}/offset"] = np.array([length])
    return tensors


def _write_tokenizers(folder):
    """Write one unigram vocabulary in both formats, with about the real one's tokens a word."""
    specials = ["<unk>", "<s>", "</s>", "<pad>"]
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    letters = string.ascii_lowercase
    ordinary = [
        *f"▁{string.ascii_letters}{string.digits}.,;:!?'\"-()",
        *(f"▁{word.strip('.,?')[:6]}" for text in TEXTS for word in text.split()),
        *map("".join, product(["", "▁"], letters, letters)),
        *map("".join, product(letters, "aeiou", letters)),
    ]
    ordinary = list(dict.fromkeys(ordinary))[: PIECES - len(specials) - len(fallback)]
    scores = np.random.RandomState(0).uniform(-9, -7, len(ordinary)).astype(np.float32).tolist()
    vocabulary = [*((p, 0.0) for p in specials + fallback), *zip(ordinary, scores, strict=True)]

    proto = sentencepiece_model_pb2.ModelProto()
    kinds = {"<unk>": "UNKNOWN", **dict.fromkeys(specials[1:], "CONTROL")}
    kinds |= dict.fromkeys(fallback, "BYTE")
    for piece, score in vocabulary:
        proto.pieces.add(piece=piece, score=score, type=kinds.get(piece, "NORMAL"))
    proto.trainer_spec.byte_fallback = True
    proto.normalizer_spec.remove_extra_whitespaces = False
    (folder / "tokenizer.model").write_bytes(proto.SerializeToString())

    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    to_marker = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    from_marker = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    document = {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": piece, "special": True, **flags}
            for index, piece in enumerate(specials)
        ],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, to_marker],
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [from_marker, {"type": "ByteFallback"}, {"type": "Fuse"}, strip],
        },
        "model": {"type": "Unigram", "unk_id": 0, "byte_fallback": True, "vocab": vocabulary},
    }
    (folder / "tokenizer.json").write_text(json.dumps(document))


def _config(folder, size):
    """Build Kyutai's config.yaml, complete enough for the reference to load the stand-in."""
    width = size.codec_width
    backbone = {"d_model": size.width, "num_heads": size.width // 64, "num_layers": size.layers}
    table = {"tokenizer": "tokenizers", "tokenizer_path": str(folder / "tokenizer.json")}
    kernels = {"kernel_size": 7, "residual_kernel_size": 3, "last_kernel_size": 3}
    seanet = {"dimension": width, "channels": 1, "n_filters": size.filters, "ratios": list(RATIOS)}
    blocks = {"n_residual_layers": 1, "dilation_base": 2, "pad_mode": "constant", "compress": 2}
    codec = {"d_model": width, "num_heads": size.codec_heads, "num_layers": 2, "context": 250}
    codec_widths = {"input_dimension": width, "output_dimensions": [width]}
    config = {
        "weights_path": str(folder / "model.safetensors"),
        "replace_characters": {"’": "'", "‘": "'"},
        "flow_lm": {
            "dtype": "float32",
            "insert_bos_before_voice": True,
            "flow": {"depth": size.flow_depth, "dim": size.flow_width, "type": size.flow},
            "transformer": backbone | {"hidden_scale": 4, "max_period": 10_000},
            "lookup_table": table | {"dim": size.width, "n_bins": PIECES},
        },
        "mimi": {
            **{"dtype": "float32", "sample_rate": 24_000, "channels": 1, "frame_rate": 12.5},
            **{"inner_dim": LATENT, "outer_dim": width},
            "seanet": seanet | kernels | blocks,
            "transformer": codec
            | codec_widths
            | {"layer_scale": 0.01, "dim_feedforward": 4 * width},
            "quantizer": {"dimension": LATENT, "output_dimension": width},
        },
    }
    if size.slim:
        _make_slim(config, size.slim)
    return config


def _make_slim(config, slim):
    lm, mimi, width = config["flow_lm"], config["mimi"], slim.decoder_width
    config["default_eos_threshold"] = -1.0
    lm["z_dim"], lm["lookup_table"]["rank"] = slim.bottleneck, slim.rank
    lm["transformer"] |= {"num_heads": slim.heads, "num_kv_heads": slim.kv_heads}
    lm["transformer"] |= {"attn_dim": 64 * slim.heads, "dim_feedforward": slim.feedforward}
    mimi["outer_dim"] = mimi["quantizer"]["output_dimension"] = width
    seanet = {"dimension": width, "n_filters": slim.decoder_filters, "kernel_size": 3}
    mimi["decoder_seanet"] = mimi["seanet"] | seanet
    mimi["decoder_transformer"] = mimi["transformer"] | {
        **{"d_model": width, "input_dimension": width, "output_dimensions": [width]},
        **{"num_heads": slim.decoder_heads, "num_layers": slim.decoder_layers},
        **{"context": 50, "dim_feedforward": 3 * width},
    }


def write(folder, size=SMALL, seed=0):
    folder = Path(folder).absolute()
    (folder / "embeddings").mkdir(parents=True, exist_ok=True)
    weights = _Weights(seed)
    _flow_lm(weights, size)
    _mimi(weights, size)
    # The released 24-layer files mix the two types.
    as_float = "flow_lm.transformer" if size.layers == 24 else "no tensor"
    stored = {
        name: tensor if name.startswith(as_float) else tensor.astype(ml_dtypes.bfloat16)
        for name, tensor in weights.items()
    }
    save_file(stored, folder / "model.safetensors")
    for name, length in {"alba": 126, "marius": 76, "jean": 168}.items():
        voice = _voice(weights, size, length, old_format=name == "jean")
        save_file(voice, folder / "embeddings" / f"{name}.safetensors")
    _write_tokenizers(folder)
    (folder / "STAND-IN").write_text("Seeded weights. Reports say so, because of this file.\n")
    (folder / "config.yaml").write_text(yaml.safe_dump(_config(folder, size)))
    return folder


def without_encoder(folder):
    """Zero the encoder's tensors, as they are in Kyutai's ungated files."""
    weights = load_file(folder / "model.safetensors")
    for name in weights:
        if name.startswith("mimi.encoder"):
            weights[name] = np.zeros_like(weights[name])
    save_file(weights, folder / "model.safetensors")
    return folder


def configure(folder, **settings):
    """Change config.yaml. `a__b=1` sets b in the section a."""
    path = folder / "config.yaml"
    document = yaml.safe_load(path.read_text())
    for name, value in settings.items():
        *sections, key = name.split("__")
        reduce(dict.__getitem__, sections, document)[key] = value
    path.write_text(yaml.safe_dump(document))
    return folder


if __name__ == "__main__":
    write(sys.argv[1], SIZES[[*sys.argv, "full"][2]])
