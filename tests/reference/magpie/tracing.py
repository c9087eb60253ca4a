"""Watch NeMo's `infer_batch` from outside, and keep what each stage computed.

To record what `make test` replays:

    python -m tests.reference.magpie.tracing
"""

import dataclasses
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from unittest import mock

import numpy as np

from mynah_cluster.runtime.sampling import Sampling
from tests.reference.magpie import oracle
from tests.reference.magpie.oracle import torch
from tests.support import magpie_parity as parity
from tests.support.magpie_parity import SOME_LOGITS, SOME_POSITIONS, SOME_SAMPLES, VOCABULARY
from tests.support.magpie_weights import PREFIX

_CODES = 16


def trace(model, segment, **parameters):
    """NeMo computes every probability. Only its dice are swapped for the segment's own."""
    sampling = {"temperature": segment.temperature, "topk": segment.top_k} | parameters
    sampling = {name: value for name, value in sampling.items() if value is not None}
    ids, seen = oracle.tokens(model, segment.text, segment.language), defaultdict(list)
    with ExitStack() as stack:
        parameters = dataclasses.replace(model.inference_parameters, **sampling)
        stack.enter_context(mock.patch.object(model, "inference_parameters", parameters))
        _watch(stack, model, seen, Sampling(1, 1, segment.rng()))
        result = oracle.infer(model, ids, segment.voice)

    last = model.decoder.layers[-1]
    own, cross = last.self_attention.cache, last.cross_attention.cache
    cache = torch.stack([own["self_k"], own["self_v"]], dim=1)[:, :, :PREFIX].transpose(2, 3)
    audio = result.predicted_audio[0, : result.predicted_audio_lens[0]].numpy()
    arrays = {name: torch.stack(values).numpy() for name, values in seen.items()}
    return arrays | {
        "tokens": np.array(ids),
        "memory": cross["cross_kv"][0, :, :, 0].transpose(0, 1).numpy(),
        "prefixes": cache[:, :, :, SOME_POSITIONS].numpy(),
        "priors": np.array([np.ones(len(ids), np.float32), *arrays["priors"][:-1]]),
        "parallel": arrays["parallel"].reshape(-1, _CODES, VOCABULARY)[..., SOME_LOGITS],
        "local": arrays["local"].reshape(-1, _CODES, VOCABULARY)[..., SOME_LOGITS],
        "samples": np.array(len(audio)),
        "audio": audio[SOME_SAMPLES],
    }


def _watch(stack, model, seen, sampling):
    def around(owner, name, watcher):
        original = getattr(owner, name)
        stack.enter_context(
            mock.patch.object(owner, name, lambda *a, **k: watcher(original, *a, **k))
        )

    def by_frame(codes):
        return codes[0].T.flatten()

    def parallel_head(original, logits, **options):
        seen["parallel"].append(logits[0].clone())
        seen["likeliest"].append(by_frame(codes := original(logits, **options)))
        return codes

    def local_transformer(original, dec_output, **options):
        seen["hidden"].append(dec_output.clone())
        dice = iter(torch.from_numpy(sampling.noise((_CODES, VOCABULARY))))

        def multinomial(probabilities, _):
            return (probabilities.log() + next(dice)).argmax(dim=1, keepdim=True)

        def clear(logits, *rest, **named):
            seen["local"].append(logits[0, 0].clone())  # guided by now
            return clear_forbidden_logits(logits, *rest, **named)

        from nemo.collections.tts.modules import magpietts_modules as modules

        clear_forbidden_logits = modules.clear_forbidden_logits
        with (
            mock.patch.object(torch, "multinomial", multinomial),
            mock.patch.object(modules, "clear_forbidden_logits", clear),
        ):
            seen["codes"].append(by_frame(codes := original(dec_output, **options)))
        return codes

    def peak(original, **given):
        seen["alignment"].append(given["alignment_attention_scores"][0])
        return original(**given)

    def prior(original, **given):
        seen["priors"].append((result := original(**given))[0][0, 0])
        return result

    around(model, "sample_codes_from_logits", parallel_head)
    around(model._lt_helper, "sample_autoregressive", local_transformer)
    around(model, "get_most_attended_text_timestep", peak)
    around(model, "construct_inference_prior", prior)


def priors(model, attention):
    """NeMo's prior after each step of this attention, and its visits to each token."""
    parameters, lengths = model.inference_parameters, torch.tensor([attention.shape[1]])
    lookahead, floor = (
        parameters.attention_prior_lookahead_window,
        parameters.attention_prior_epsilon,
    )
    peaks, visits, weights = [[1]], [{}], []
    for scores in torch.from_numpy(attention)[:, None]:
        peak, _ = model.get_most_attended_text_timestep(
            scores, peaks, lengths, lookahead, visits, 1
        )
        peaks.append(peak)
        prior, *_ = model.construct_inference_prior(
            floor, scores, lengths, peak, visits, {}, {}, {}, lookahead, 1
        )
        weights.append(prior[0, 0].numpy())
    return np.array(weights), visits[0]


def recording(model):
    parts = {"segment": trace(model, parity.SEGMENT)}
    for number, segment in enumerate(parity.ENDINGS):
        whole = trace(model, segment)
        parts[f"ending {number}"] = {name: whole[name] for name in ("codes", "samples", "audio")}
    parts["priors"] = {
        str(tokens): priors(model, parity.wandering_attention(tokens))[0]
        for tokens in parity.TEXT_LENGTHS
    }
    return {f"{part}/{name}": each for part in parts for name, each in parts[part].items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        np.savez_compressed(parity.RECORDING, **recording(oracle.load(oracle.write(scratch))))
