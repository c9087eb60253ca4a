"""A stand-in for MagpieTTS v2607 and NanoCodec: two .nemo archives of seeded weights.

At full size it has the released tensor names, shapes and types, and costs the same to run. Its
audio is noise. No released model_config.yaml was at hand: these follow what NeMo's code reads and
what public ports report.

    python -m tests.support.magpie_stand_in FOLDER [small|full]
"""

import hashlib
import json
import sys
from pathlib import Path

from tests.support import magpie_dictionaries, nemo_file
from tests.support import magpie_weights as weights
from tests.support.magpie_weights import FULL, SMALL

GENERATOR = "magpie_tts_multilingual_357m.nemo"
CODEC = "nemo-nano-codec-22khz-1.89kbps-21.5fps.nemo"
SIZES = {"small": SMALL, "full": FULL}
SPEAKER_MAP = json.dumps({name: index for index, name in enumerate(weights.SPEAKERS)})

_MODULES = "nemo.collections.tts.modules.audio_codec_modules"
_LOSSES = "nemo.collections.tts.losses.audio_codec_loss"


def write(folder, size=SMALL, seed=0, **inference_parameters):
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    config, files = generator_config(size)
    config["inference_parameters"] |= inference_parameters
    nemo_file.write(folder / GENERATOR, config, weights.generator(size, seed), files)
    nemo_file.write(folder / CODEC, codec_config(size), weights.codec(size, seed))
    (folder / "STAND-IN").write_text("Seeded weights. Reports say so, because of this file.\n")
    return folder


def generator_config(size):
    """The config, and the text files that it names."""
    texts, files = magpie_dictionaries.FILES | {"speakers.json": SPEAKER_MAP}, {}

    def packed(name):
        """NeMo puts 32 hexadecimal digits before a file's name."""
        unique = f"{hashlib.sha256(name.encode()).hexdigest()[:32]}_{name}"
        files[unique] = texts[name]
        return f"nemo:{unique}"

    def stack(layers, kernel, **more):
        shape = {"n_layers": layers, "d_model": size.width, "d_ffn": 4 * size.width}
        shape |= {"sa_n_heads": size.heads, "kernel_size": kernel}
        rest = {"p_dropout": 0.1, "p_dropout_out": 0.0, "has_xattn": False, "is_causal": True}
        rest |= {"apply_norm_out": True, "max_length_causal_mask": size.positions}
        return shape | rest | {"use_learnable_pos_emb": True} | more

    cross_attention = {"has_xattn": True, "xa_d_head": size.cross_width, "xa_n_heads": 1}
    cross_attention |= {"xa_d_memory": size.width, "apply_norm_to_cond": True}
    return {
        "model_type": "decoder_ce",
        "use_text_conditioning_encoder": True,
        "text_conditioning_tokenizer_name": "text_ce_tokenizer",
        "context_duration_min": 10.0,
        "context_duration_max": 10.0,
        "prior_scaling_factor": None,
        "prior_end_step": 0,
        "prior_scaledown_start_step": 0,
        "alignment_loss_scale": 0.0,
        "embedding_dim": size.width,
        "codecmodel_path": f"nvidia/{CODEC.removesuffix('.nemo')}",
        "cfg_unconditional_prob": 0.1,
        "local_transformer_type": "autoregressive",
        "local_transformer_n_layers": 2,
        "local_transformer_n_heads": size.heads,
        "local_transformer_hidden_dim": size.width,
        "text_tokenizers": magpie_dictionaries.text_tokenizers(packed),
        "language_to_tokenizer_mapping": magpie_dictionaries.LANGUAGE_TO_TOKENIZER_MAPPING,
        "encoder": stack(size.encoder_layers, 3),
        "context_encoder": stack(1, 3, is_causal=False),
        "decoder": stack(size.decoder_layers, 1, **cross_attention, make_prior_window_strict=False),
        "frame_stacking_factor": weights.STACKED,
        "target": "nemo.collections.tts.models.magpietts.MagpieTTSModel",
        "nemo_version": magpie_dictionaries.NEMO_VERSION,
        "inference_parameters": {
            "max_decoder_steps": 500,
            "temperature": 0.6,
            "topk": 80,
            "cfg_scale": 2.5,
            "apply_attention_prior": True,
            "attention_prior_epsilon": 0.1,
            "attention_prior_lookahead_window": 6,
            "estimate_alignment_from_layers": list(size.aligning_layers),
            "apply_prior_to_layers": list(size.guided_layers),
            "start_prior_after_n_audio_steps": 0,
            "ignore_finished_sentence_tracking": True,
            "eos_detection_method": "argmax_or_multinomial_any",
            # The release has these too, and NeMo 3.0.0 ignores them.
            "attention_sink_threshold": 4,
            "history_len_heuristic": 1,
            "chunked_attention_sink_threshold": 3,
        },
        "speaker_map": packed("speakers.json"),
    }, files


def codec_config(size):
    latent = weights.CODEBOOKS * len(weights.LEVELS)
    config = {
        "sample_rate": 22_050,
        "samples_per_frame": 1024,
        "commit_loss_scale": 0.0,
        "loss_resolutions": [[window, window // 4, window] for window in weights.LOSS_WINDOWS],
        "mel_loss_dims": list(weights.LOSS_WINDOWS.values()),
        "audio_encoder": {
            "_target_": f"{_MODULES}.HiFiGANEncoder",
            "down_sample_rates": list(reversed(weights.RATES)),
            "encoded_dim": latent,
            "base_channels": size.codec_encoder_channels,
            "activation": "lrelu",
            "pad_mode": "replicate",
        },
        "audio_decoder": {
            "_target_": f"{_MODULES}.CausalHiFiGANDecoder",
            "up_sample_rates": list(weights.RATES),
            "input_dim": latent,
            "base_channels": size.codec_channels,
            "activation": "half_snake",
            "output_activation": "clamp",
            "pad_mode": "zeros",
            "n_groups_equal_to_out_channels": True,
        },
        "vector_quantizer": {
            "_target_": f"{_MODULES}.GroupFiniteScalarQuantizer",
            "num_groups": weights.CODEBOOKS,
            "num_levels_per_group": list(weights.LEVELS),
        },
        "generator_loss": {"_target_": f"{_LOSSES}.GeneratorSquaredLoss"},
        "discriminator_loss": {"_target_": f"{_LOSSES}.DiscriminatorSquaredLoss"},
        "target": "nemo.collections.tts.models.audio_codec.AudioCodecModel",
    }
    if size.discriminators:
        spectra = {
            "_target_": f"{_MODULES}.MultiResolutionDiscriminatorSTFT",
            "resolutions": [[512, 128, 512], [1024, 256, 1024]],
            "stft_bands": [[0.0, 0.1], [0.1, 0.25], [0.25, 0.5], [0.5, 0.75], [0.75, 1.0]],
        }
        periods = {"_target_": f"{_MODULES}.MultiPeriodDiscriminator"}
        config["discriminator"] = {
            "_target_": f"{_MODULES}.Discriminator",
            "discriminators": [periods, spectra, {"_target_": f"{_MODULES}.SLMDiscriminator"}],
        }
    return config


if __name__ == "__main__":
    write(sys.argv[1], SIZES[[*sys.argv, "full"][2]])
