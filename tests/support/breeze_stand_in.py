"""Write a Breeze folder in the published layout, with seeded weights. Its audio is noise.

python -m tests.support.breeze_stand_in FOLDER [small|wide|full]
"""

import json
import string
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer, models, normalizers, processors

from mynah_cluster.qualify import bank
from tests.support import breeze_weights

_SHARDS = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
_STACK_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "head_dim"),
)


@dataclass(frozen=True)
class Size:
    """Each transformer is its width, inner width, layers, heads, heads of keys, and head size."""

    text: tuple[int, ...] = (1152, 6912, 26, 4, 1, 256)
    backbone: tuple[int, ...] = (2048, 6144, 28, 16, 8, 128)
    depth: tuple[int, ...] = (1024, 8192, 12, 8, 2, 128)
    decoder: tuple[int, ...] = (512, 1024, 8, 16, 16, 64)
    encoder: tuple[int, ...] = (512, 2048, 8, 8, 8, 64)
    windows: tuple[int, int, int] = (512, 72, 250)  # of the text, the decoder and the encoder
    global_every: int = 6
    query_scalar: int = 256
    tokens: int = 262_158
    codes: int = 2048
    code_width: int = 256
    latent: int = 1024
    channels: int = 1536
    filters: int = 64
    stages: int = 25  # a segment has at least this many frames, and about twice as many
    words: str = " ".join(bank.TEXTS)  # each of these is one token after a space


FULL = Size()
# The released widths, heads and codec, with few enough layers for the references to run in f32.
WIDE = replace(
    FULL,
    text=(1152, 6912, 2, 4, 1, 256),
    backbone=(2048, 6144, 2, 16, 8, 128),
    depth=(1024, 8192, 1, 8, 2, 128),
    global_every=2,
    tokens=20_000,
    stages=3,
)
SMALL = Size(
    *((48, 80, 3, 4, 1, 16), (64, 96, 2, 4, 2, 32), (32, 64, 2, 2, 1, 16)),
    *((24, 40, 2, 2, 2, 16), (32, 48, 2, 2, 2, 16)),
    windows=(8, 3, 9),
    global_every=3,
    query_scalar=24,
    tokens=600,
    codes=64,
    code_width=8,
    latent=24,
    channels=64,
    filters=4,
    stages=4,
    words="the ferry was is late harbour wall dark and we it there on go six quiet slowly",
)


def write(folder, size=SMALL, stops=True):
    (codec := Path(folder) / "audio_tokenizer").mkdir(parents=True, exist_ok=True)
    folder, own_config, codec_config = codec.parent, config(size), _codec_config(size)
    weights, where = breeze_weights.generator(own_config, size.codes, size.stages, stops), {}
    for number, shard in enumerate(_SHARDS):
        names = sorted(weights)[number::2]
        save_file({name: weights[name] for name in names}, folder / shard, {"format": "pt"})
        where |= dict.fromkeys(names, shard)
    save_file(breeze_weights.codec(codec_config), codec / "model.safetensors", {"format": "pt"})
    _tokenizer(size).save(str(folder / "tokenizer.json"))
    for path, document in {
        folder / "config.json": own_config,
        folder / "model.safetensors.index.json": {"metadata": {}, "weight_map": where},
        folder / "tokenizer_config.json": {"bos_token": "<bos>", "eos_token": "<eos>"},
        codec / "config.json": codec_config,
    }.items():
        path.write_text(json.dumps(document, indent=2))
    (folder / "STAND-IN").write_text("These weights are random, and make noise.\n")
    return folder


def _stack(sizes, **more):
    return dict(zip(_STACK_KEYS, sizes, strict=True)) | more


def config(size):
    is_global = ((n + 1) % size.global_every == 0 for n in range(size.text[2]))
    llama3 = {"rope_type": "llama3", "factor": 32.0, "original_max_position_embeddings": 16}
    llama3 |= {"low_freq_factor": 1 / 512, "high_freq_factor": 1 / 128}
    return {
        "model_type": "breeze",
        "audio_num_codebooks": 16,
        "audio_vocab_size": size.codes + 3,
        "text_vocab_size": size.tokens,
        "codebook_eos_token_id": 0,
        "codec_config": {"codebook_size": size.codes},
        # As in the release, these are not the backbone's.
        "rms_norm_eps": 1e-5,
        "rope_theta": 500_000,
        "backbone_config": _stack(
            size.backbone, rms_norm_eps=1e-6, rope_theta=1_000_000, rope_scaling=None
        ),
        "depth_decoder_config": _stack(
            size.depth, rms_norm_eps=1e-5, rope_theta=500_000, rope_scaling=llama3
        ),
        "text_encoder_config": _stack(
            size.text,
            vocab_size=size.tokens,
            rms_norm_eps=1e-6,
            query_pre_attn_scalar=size.query_scalar,
            sliding_window=size.windows[0],
            layer_types=["full_attention" if each else "sliding_attention" for each in is_global],
            rope_parameters={
                "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1_000_000},
                "sliding_attention": {"rope_type": "default", "rope_theta": 10_000},
            },
        ),
    }


def _codec_config(size):
    shared = {"codebook_size": size.codes, "rope_theta": 10_000}
    return {
        "model_type": "qwen3_tts_tokenizer_12hz",
        "decoder_config": _stack(
            size.decoder,
            **shared,
            rms_norm_eps=1e-5,
            sliding_window=size.windows[1],
            codebook_dim=2 * size.code_width,
            latent_dim=size.latent,
            decoder_dim=size.channels,
            num_quantizers=16,
            upsampling_ratios=[2, 2],
            upsample_rates=[8, 5, 4, 3],
        ),
        "encoder_config": _stack(
            size.encoder,
            **shared,
            sliding_window=size.windows[2],
            codebook_dim=size.code_width,
            vector_quantization_hidden_dimension=size.code_width,
            num_filters=size.filters,
            num_quantizers=32,
            upsample_groups=size.encoder[0],
            upsampling_ratios=[8, 6, 5, 4],
        ),
    }


def _tokenizer(size):
    """A BPE of Gemma's kind: spaces are marked, and unknown characters fall back to bytes."""
    words = sorted({f"▁{word.strip(string.punctuation)}" for word in size.words.split()})
    merges = sorted({(w[:n], w[n]) for w in words for n in range(1, len(w))})
    specials = ["<pad>", "<eos>", "<bos>"]
    pieces = [*specials, *(f"<0x{n:02X}>" for n in range(256)), *string.printable[:94], "▁"]
    pieces += [each for pair in merges for each in (pair[1], "".join(pair))]
    vocabulary = {piece: n for n, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", None, [("<bos>", 2)])
    tokenizer.add_special_tokens([*specials, "<|AUDIO|>", "<|audio_eos|>"])
    # Whether the release marks these as special is not known, so here they are not.
    controls = [*(f"[S{n}]" for n in range(10)), "<ins_bos>", "<ins_eos>"]
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in controls])
    return tokenizer


if __name__ == "__main__":
    write(sys.argv[1], {"small": SMALL, "wide": WIDE, "full": FULL}[[*sys.argv, "full"][2]])
