"""Trace `pocket-tts` through one utterance. As a script, it records the trace for `make test`.

.venv-reference/bin/python -m tests.reference.oracle
"""

import copy
import tempfile
from functools import partial

import numpy as np
import torch
from pocket_tts import TTSModel
from pocket_tts.models import flow_lm

from tests.support import stand_in
from tests.support.parity import RECORDINGS, SENTENCE, recording_of_a_voice


def load(folder, flow_steps=1):
    return TTSModel.load_model(
        config=folder / "config.yaml", temp=0.0, sampler_decode_steps=flow_steps
    )


@torch.no_grad()
def cloned_cache(model, clip):
    state = model.get_state_for_audio_prompt(torch.from_numpy(clip)[None])
    last_layer = state[f"transformer.layers.{len(model.flow_lm.transformer.layers) - 1}.self_attn"]
    return last_layer["cache"][:, 0, : int(last_layer["offset"])].transpose(1, 2)


@torch.no_grad()
def trace(folder, text=SENTENCE, voice="alba", flow_steps=1):
    model = load(folder, flow_steps)
    lm, cloned = model.flow_lm, cloned_cache(model, recording_of_a_voice())
    state = copy.deepcopy(
        model.get_state_for_audio_prompt(folder / "embeddings" / f"{voice}.safetensors")
    )
    last_layer = state[f"transformer.layers.{len(lm.transformer.layers) - 1}.self_attn"]
    start = int(last_layer["offset"])

    calls = {name: [] for name in ("conditioner", "input_linear", "out_eos")}
    for name, seen in calls.items():
        getattr(lm, name).register_forward_hook(lambda _, x, y, seen=seen: seen.append((x[0], y)))
    audio = model.generate_audio(state, text, copy_state=False)
    assert sum(len(tokens[0]) > 0 for tokens, _ in calls["conditioner"]) == 1, "not one segment"

    def steps(name, which):  # the first call is the prefill
        return torch.cat([call[which].reshape(1, -1) for call in calls[name][1:]])

    decode = getattr(flow_lm, f"{lm.flow_type}_decode")
    tokens = calls["conditioner"][0][0][0]
    hidden = steps("out_eos", 0)
    noise = torch.from_numpy(np.random.RandomState(0).standard_normal((len(hidden), 32))).float()
    silent = decode(partial(lm.flow_net, hidden), torch.zeros_like(noise), flow_steps)
    # The latents that were fed back, and the last, which a run that hits the cap never feeds.
    latents = torch.cat([steps("input_linear", 0)[1:], silent[-1:]])[: len(audio) // 1920]
    result = {
        "cloned": cloned,
        "tokens": tokens,
        "prefilled": last_layer["cache"][:, 0, start : start + len(tokens)].transpose(1, 2),
        "embedded": steps("input_linear", 1),
        "hidden": hidden,
        "stops": steps("out_eos", 1)[:, 0],
        "noise": noise,
        "sampled": decode(partial(lm.flow_net, hidden), noise, flow_steps),
        "latents": latents,
        "audio": audio,
    }
    return {name: np.ascontiguousarray(tensor.numpy()) for name, tensor in result.items()}


def make_it_stop(folder):
    """With no noise a stand-in runs to the length cap. Lower its threshold to its highest logit."""
    logits = trace(folder)["stops"][6:]
    threshold = float(logits.max() + logits[: logits.argmax()].max()) / 2
    stand_in.configure(folder, default_eos_threshold=threshold)
    return threshold


def recording(scratch, size=stand_in.SMALL):
    folder = stand_in.write(scratch, size)
    return {"threshold": np.array(make_it_stop(folder)), **trace(folder)}


if __name__ == "__main__":
    for size, path in RECORDINGS.items():
        with tempfile.TemporaryDirectory() as scratch:
            np.savez_compressed(path, **recording(scratch, size))
