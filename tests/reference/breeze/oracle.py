"""Trace Breeze in code that is not ours: mlx-audio's generator, and qwen-tts's codec.

    .venv-breeze/bin/python oracle.py MODEL_FOLDER CASES.json TRACE.npz

This imports nothing of ours. mlx-audio's own `generate` runs each case, and is only watched.
"""

import importlib.util
import json
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from unittest import mock

import mlx.core as mx
import numpy as np
import torch
import transformers
from mlx_audio.lm import sample_utils
from mlx_audio.tts.models.breeze_tts import Model, ModelConfig


def load_codec(folder):
    """Import qwen-tts's 12 Hz files without their package, whose other parts need much more."""
    (root,) = importlib.util.find_spec("qwen_tts").submodule_search_locations
    package = sys.modules["twelve_hertz"] = ModuleType("twelve_hertz")
    package.__path__ = [f"{root}/core/tokenizer_12hz"]
    module = importlib.import_module("twelve_hertz.modeling_qwen3_tts_tokenizer_v2")
    codec, report = module.Qwen3TTSTokenizerV2Model.from_pretrained(
        folder / "audio_tokenizer", output_loading_info=True
    )
    assert not any(report.values()), report
    return codec.eval()


def load_generator(folder):
    model = Model(ModelConfig.from_dict(json.loads((folder / "config.json").read_text())))
    weights = {k: v for path in folder.glob("*.safetensors") for k, v in mx.load(str(path)).items()}
    model.load_weights(list(Model.sanitize(weights).items()), strict=True)
    model.set_dtype(mx.float32)
    with mock.patch.object(Model, "_load_audio_tokenizer"):
        return Model.post_load_hook(model, folder)


class Codec:
    """qwen-tts's codec, in the place of mlx-audio's port of it."""

    decode_upsample_rate = 1920

    def __init__(self, codec, seen, reference=None):
        self._codec, self._seen, self._reference = codec, seen, reference

    def encode(self, audio):
        if self._reference is None:
            clip = torch.tensor(np.array(audio))[0]
            quantizer = self._codec.encoder.quantizer
            hooks = [
                each.input_proj.register_forward_hook(self._keep_latents)
                for each in quantizer.children()
            ]
            self._seen["clip latents"].clear()  # a guided case encodes its clip twice
            (codes,) = self._codec.encode(clip, torch.ones_like(clip, dtype=int)).audio_codes
            self._seen["clip codes"] = codes.numpy()
            for hook in hooks:
                hook.remove()
        codes = self._seen["clip codes"] if self._reference is None else self._reference
        return mx.array(codes.T[None].astype(np.int32))

    def decode(self, codes):
        """Decode in one pass, since the stock chunks forget their context."""
        self._seen["codes"] = np.array(codes)[0]
        return mx.array(
            self._codec.decoder(torch.tensor(self._seen["codes"]).T[None].long()).numpy()
        )

    def _keep_latents(self, module, inputs, result):
        self._seen["clip latents"].append(result[0].T.numpy())


class Watched:
    """Stands for a module, and keeps a part of each result."""

    def __init__(self, module, keep):
        self._module, self._keep = module, keep

    def __getattr__(self, name):
        return getattr(self._module, name)

    def __call__(self, *arguments, **named):
        self._keep(np.array(result := self._module(*arguments, **named))[0])
        return result


def trace(model, codec, case, earlier):
    seen, rng = defaultdict(list), np.random.default_rng([case["seed"], case["number"]])
    model.audio_tokenizer = Codec(codec, seen, earlier.get(f"{case.get('follows')}/codes"))
    text_ids, sample = model._text_ids, model._sample_array

    def watched_ids(text):
        seen["tokens"] += (ids := text_ids(text)).tolist()
        return ids

    def watched_sample(logits, **options):
        seen["first logits" if options.get("allow_eos") else "depth logits"] += [
            np.array(logits)[0]
        ]
        return sample(logits, **options)

    def with_our_dice(logits, temperature):
        exponentials = rng.standard_exponential(logits.shape, np.float32)
        return mx.argmax(logits / temperature - mx.array(np.log(exponentials)), axis=-1)

    def states(hidden):
        seen["backbone"].append(hidden[-1])

    originals = {name: model[name] for name in ("text_encoder_proj", "backbone_model")}
    model["text_encoder_proj"] = Watched(model.text_encoder_proj, seen["text encoder"].extend)
    model["backbone_model"] = Watched(model.backbone_model, states)
    options = case["options"]
    if "ref_audio" in options:
        options["ref_audio"] = mx.array(options["ref_audio"])
    with (
        mock.patch.object(Model, "_text_ids", staticmethod(watched_ids)),
        mock.patch.object(Model, "_sample_array", staticmethod(watched_sample)),
        mock.patch.object(sample_utils, "categorical_sampling", with_our_dice),
    ):
        (result,) = model.generate(**options)
    dict.update(model, originals)
    return {name: np.array(values) for name, values in seen.items()} | {"audio": result.audio}


def nucleus():
    """Record which tokens transformers keeps, in the order of the publisher's own sampler."""
    rng, kept = np.random.default_rng(0), []
    logits = 3 * rng.standard_normal((40, 67), np.float32)
    settings = np.array([rng.choice(x, 40) for x in ([0.5, 0.9, 2], [3, 20, 67], [0.1, 0.6, 0.95])])
    for row, temperature, top_k, top_p in zip(torch.tensor(logits), *settings, strict=True):
        warpers = transformers.LogitsProcessorList()
        warpers += [transformers.TemperatureLogitsWarper(float(temperature))]
        warpers += [transformers.TopKLogitsWarper(int(top_k)), transformers.TopPLogitsWarper(top_p)]
        kept.append(warpers(None, row[None])[0].isfinite().numpy())
    return {"nucleus/logits": logits, "nucleus/settings": settings, "nucleus/kept": np.array(kept)}


def main(folder, cases, target):
    mx.disable_compile()  # which needs a C++ compiler
    torch.set_grad_enabled(False)
    model, codec, arrays = load_generator(folder), load_codec(folder), nucleus()
    for name, case in json.loads(cases.read_text()).items():
        arrays |= {f"{name}/{k}": np.array(v) for k, v in trace(model, codec, case, arrays).items()}
    np.savez(target, **arrays)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
