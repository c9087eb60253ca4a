"""NVIDIA's own MagpieTTS and NanoCodec, from `nemo_toolkit`, kept off the network.

Import this before anything from `nemo`. To have NeMo write a stand-in:

    python -m tests.reference.magpie.oracle FOLDER [small|full]
"""

import contextlib
import io
import os
import shutil
import sys
import tempfile
import types
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

from tests.support import magpie_stand_in
from tests.support.magpie_stand_in import CODEC, GENERATOR


def _import_nemo():
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
    from nemo.lightning.base_callback import BaseCallback
    from nemo.utils import logging

    logging.set_verbosity(logging.ERROR)
    # NeMo starts NVIDIA's telemetry on import. With this in its place, none need be installed.
    telemetry = types.ModuleType("nemo.lightning.one_logger_callback")
    telemetry.OneLoggerNeMoCallback = BaseCallback
    sys.modules[telemetry.__name__] = telemetry
    with warnings.catch_warnings(action="ignore"):
        import torch
        from nemo.collections.tts import models

    torch.set_num_threads(1)
    return torch, models.MagpieTTSModel, models.AudioCodecModel


torch, MagpieTTSModel, AudioCodecModel = _import_nemo()


@contextlib.contextmanager
def _without_the_hub():
    """The configs name models on the hub, which speech does not depend on."""
    from transformers import ByT5Tokenizer

    with (
        # google/byt5-small, whose tokenizer has no files.
        mock.patch("transformers.AutoTokenizer.from_pretrained", lambda *_, **__: ByT5Tokenizer()),
        # WavLM, which a discriminator uses in training.
        mock.patch("transformers.AutoModel.from_pretrained", lambda *_: torch.nn.Identity()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def load_codec(folder):
    with _without_the_hub():
        return AudioCodecModel.restore_from(str(Path(folder, CODEC)), map_location="cpu").eval()


def _restore(folder):
    codec = load_codec(folder)
    with _without_the_hub(), mock.patch.object(AudioCodecModel, "from_pretrained", lambda _: codec):
        return MagpieTTSModel.restore_from(str(Path(folder, GENERATOR)), map_location="cpu").eval()


def load(folder):
    """The model with its codec, as a server would run it: cached, and always reading phonemes."""
    model = _restore(folder)
    model.use_kv_cache_for_inference = True
    for tokenizer in model.tokenizer.tokenizers.values():
        if hasattr(getattr(tokenizer, "g2p", None), "phoneme_probability"):
            tokenizer.g2p.phoneme_probability = 1.0
    return model


def tokens(model, text, language="en"):
    """By the checkpoint's own map of languages, which `do_tts` passes over."""
    name = model.cfg.language_to_tokenizer_mapping[language][0]
    return [*model.tokenizer.encode(text, tokenizer_name=name), model.eos_id]


def infer(model, ids, speaker=0):
    """`infer_batch` for one text, guided and sampled by `model.inference_parameters`."""
    batch = {"text": torch.tensor([ids]), "text_lens": torch.tensor([len(ids)])}
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return model.infer_batch(
            batch | {"speaker_indices": speaker},
            use_cfg=True,
            use_local_transformer_for_inference=True,
        )


def decode(codec, codes):
    """The audio of `codes`, which are [frames, codebooks], decoded whole."""
    stacked = torch.from_numpy(np.ascontiguousarray(codes.T))[None]
    with torch.no_grad():
        audio, _ = codec.decode(tokens=stacked, tokens_len=torch.tensor([len(codes)]))
    return audio[0].numpy()


def write(folder, size=magpie_stand_in.SMALL):
    """The stand-in, restored into NeMo's models and written by their `save_to`."""
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        ours = magpie_stand_in.write(scratch, size)
        load_codec(ours).save_to(str(folder / CODEC))
        model = _restore(ours)
        # The model does not register this file itself, and would be saved without it.
        (ours / "speakers.json").write_text(magpie_stand_in.SPEAKER_MAP)
        model.register_artifact("speaker_map", str(ours / "speakers.json"))
        model.save_to(str(folder / GENERATOR))
        shutil.copy(ours / "STAND-IN", folder)
    return folder


if __name__ == "__main__":
    write(sys.argv[1], magpie_stand_in.SIZES[[*sys.argv, "full"][2]])
