"""Compare our Breeze engine with a trace of code that is not ours, live or recorded.

`python -m tests.support.breeze_parity` records the small stand-in again, and needs the environment
that `make test-reference-breeze` creates.
"""

import json
import os
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np

from mynah_cluster.engines.breeze import codec, config, model, transformer
from mynah_cluster.engines.breeze.backbone import Backbone
from mynah_cluster.engines.breeze.reference import Reference
from mynah_cluster.engines.seam import Clone, Segment
from mynah_cluster.runtime import depth, frames, layers
from mynah_cluster.runtime.backend import finished
from mynah_cluster.runtime.sampling import Draws
from tests.support import breeze_stand_in
from tests.support.speech import prefilled, run_segment, snr

STAGE_DB = 90
RECORDING = Path(__file__).with_name("small_breeze_trace.npz")
_ROOT = Path(__file__).parents[2]
_SOME_SAMPLES = slice(None, None, 11)

CLIP = 0.1 * np.random.default_rng(0).standard_normal(13 * 1920, np.float32)
TRANSCRIPT = "We waited by the harbour wall."
_PLAIN = Segment("(sigh) The ferry is late.", 0, seed=0, temperature=0)
_GUIDED = replace(_PLAIN, instructions="Speak slowly, 轻声.", guidance_scale=4)


@dataclass(frozen=True)
class Case:
    segment: Segment
    is_cloned: bool = False
    follows: str | None = None  # the case that is its text's first segment


CASES = {
    "plain": Case(_PLAIN),
    "instructed": Case(replace(_GUIDED, guidance_scale=None)),
    "guided": Case(_GUIDED),
    "cloned": Case(_PLAIN, is_cloned=True),
    "cloned and guided": Case(replace(_GUIDED, text="[笑] 你好。"), is_cloned=True),
    "second segment": Case(replace(_PLAIN, text="It is dark.", number=1), follows="plain"),
    "sampled": Case(replace(_GUIDED, seed=5, temperature=None, top_k=9, repetition_penalty=1.3)),
}


def live(folder, cases=CASES):
    """Run the oracle on a folder, and return each case's trace."""
    python = _ROOT / os.environ.get("BREEZE_VENV", ".venv-breeze") / "bin/python"
    with tempfile.TemporaryDirectory() as scratch:
        job, target = Path(scratch, "cases.json"), Path(scratch, "trace.npz")
        job.write_text(json.dumps({name: _for_the_oracle(case) for name, case in cases.items()}))
        oracle = _ROOT / "tests/reference/breeze/oracle.py"
        subprocess.run([python, oracle, folder, job, target], check=True)
        traces = recorded(target)
    for name in cases:
        traces[name]["audio"] = traces[name]["audio"][_SOME_SAMPLES]
    return traces


def recorded(path=RECORDING):
    traces = defaultdict(dict)
    for key, array in np.load(path).items():
        name, _, stage = key.partition("/")
        traces[name][stage] = array
    return dict(traces)


def _for_the_oracle(case):
    segment = case.segment
    options = {
        "text": segment.text,
        "instruct": segment.instructions,
        "cfg_scale": segment.guidance_scale,
        "temperature": segment.temperature,
        "top_k": segment.top_k,
        "repetition_penalty": segment.repetition_penalty or 1.1,
    }
    if case.is_cloned or case.follows:
        transcript = CASES[case.follows].segment.text if case.follows else TRANSCRIPT
        options |= {"ref_audio": CLIP.tolist(), "ref_text": transcript}
    options = {name: value for name, value in options.items() if value is not None}
    place = {"seed": segment.seed, "number": segment.number, "follows": case.follows}
    return place | {"options": options}


def segment_of(engine, case, traces):
    """Return a case's segment, with its clone or its text's reference."""
    if case.is_cloned:
        state = finished(engine.learn_transcribed(CLIP.tobytes(), TRANSCRIPT)).state
        return replace(case.segment, clone=Clone("clip", state))
    if case.follows:
        first = CASES[case.follows].segment
        *_, last = _forced(engine, first, traces[case.follows], defaultdict(list))
        return replace(case.segment, reference=last.reference)
    return case.segment


def _forced(engine, segment, trace, seen):
    """Yield a segment's outputs, with the trace's codes in place of those that it samples."""
    codes, sample = (
        iter([*trace["codes"].ravel(), trace["first logits"].shape[1] - 1]),
        Draws.sample,
    )

    def forced(draws, logits, draw):
        seen["first logits" if len(draws.noise) == 1 else "depth logits"].append(logits[0])
        seen["agrees"].append(sample(draws, logits, draw)[0] == (code := next(codes)))
        return np.array([code])

    def watched(batch, step=engine._frames.step):
        seen["backbone"].extend((made := step(batch)).outputs["hidden"])
        return made

    with (
        mock.patch.object(Draws, "sample", forced),
        mock.patch.object(engine._frames, "step", watched),
    ):
        row, output = prefilled(engine, segment), None
        while not (output and output.finished):
            (output,) = engine.step([row])
            yield output
    engine.close(row)


def teacher_forced(engine, case, traces, name):
    """Return each stage's SNR in dB, and the share of the trace's codes that we would sample."""
    trace, seen, segment = traces[name], defaultdict(list), segment_of(engine, case, traces)
    audio = np.concatenate([each.audio for each in _forced(engine, segment, trace, seen)])
    results = {"backbone": snr(np.array(seen["backbone"]), trace["backbone"])}
    for stage in ("first logits", "depth logits"):
        codes = np.isfinite(trace[stage][0])  # the oracle has masked the reserved ids by now
        results[stage] = snr(np.array(seen[stage])[:, codes], trace[stage][:, codes])
    results["codec"] = snr(audio[_SOME_SAMPLES], trace["audio"])

    pieces = _pieces(engine, segment)
    assert [token for piece in pieces for token in piece] == trace["tokens"].tolist()
    prompts = np.concatenate(finished(engine.backbone.encode(pieces)))
    results["text encoder"] = snr(prompts, trace["text encoder"])
    if case.is_cloned:
        latents = finished(engine.clip_encoder.latents(CLIP))
        results["clip encoder"] = snr(latents, np.hstack(trace["clip latents"]))
        seen["agrees"] += (Reference.decode(segment.clone.state).codes == trace["clip codes"]).flat
    return results, np.mean(seen["agrees"])


def _pieces(engine, segment):
    """The pieces of text in the oracle's order. It encodes a transcript again for guidance."""
    tokenizer, reference = engine.tokenizer, segment.clone.state if segment.clone else None
    transcript = Reference.decode(reference or segment.reference).transcript
    before = [tokenizer.piece(list(transcript))] * bool(transcript)
    text, instructions = map(tokenizer.tokens, (segment.text, segment.instructions))
    pieces = [*before, tokenizer.piece(text, instructions)]
    return [*pieces, *before, tokenizer.piece(text)] if segment.guidance_scale else pieces


def free_run(engine, segment, trace):
    """Return the SNR of a whole segment, which is minus infinity if it has another length."""
    return snr(run_segment(engine, segment)[_SOME_SAMPLES], trace["audio"])


def _changing(owner, name, change):
    """Return a bug that changes a function's arguments."""

    def plant(patch):
        original = getattr(owner, name)
        patch.setattr(owner, name, lambda *given, **named: original(*change(*given), **named))

    return plant


def _replacing(owner, name, value):
    return lambda patch: patch.setattr(owner, name, value)


def _without_scaling(rope, *rest):
    return config.Rope(rope_theta=rope.rope_theta), *rest


def _other_branch(block, x, branch):
    return block, x, "self_attn" if branch == "mlp" else "mlp"


def _wider(qkv, heads, reach):
    return qkv, heads, reach and (reach[0] + 1, reach[1])


def _longer(stack, frequencies, positions, window=None):
    return stack, frequencies, positions, window and window + 1


# Each plants one mistake that a port could make, and names the stages that must notice it.
GRAPH_BUGS = {
    "rotary pairs taken as they lie": (
        ["text encoder", "backbone", "depth logits", "codec", "clip encoder"],
        _replacing(transformer.Block, "_in_pairs", lambda _, rows: rows),
    ),
    "no scaling of rotary frequencies": (
        ["text encoder", "depth logits"],
        _changing(config.Rope, "frequencies", _without_scaling),
    ),
    "no QK norm": (
        ["text encoder", "backbone"],
        _replacing(transformer.Block, "qk_normed", lambda _, qkv, *rest: qkv),
    ),
    "a symmetric window": (["text encoder"], _changing(layers, "bidirectional_attention", _wider)),
    "a window too long": (["codec"], _changing(transformer, "heads_of", _longer)),
    "tanh GELU in the codec": (
        ["codec", "clip encoder"],
        _replacing(layers, "exact_gelu", layers.gelu),
    ),
    "Snake without its beta": (["codec"], _changing(layers, "snake", lambda x, a, _: (x, a))),
    "layer scales swapped": (["codec"], _changing(transformer.Block, "scaled", _other_branch)),
    "a codebook's sums undivided": (["codec"], _replacing(codec, "_LEAST_USAGE", 3.0)),
    "no guidance in the heads": (
        ["first logits", "depth logits"],
        _replacing(model, "guided", lambda width: _conditional_only(width)),
    ),
}
HOST_BUGS = {
    "no repetition penalty": (
        ["first logits"],
        _replacing(frames, "penalised", lambda logits, *_: logits),
    ),
    "no guidance in the depth decoder": (
        ["depth logits"],
        _changing(
            depth.StepwiseDepth,
            "sample",
            lambda *given: (*given[:3], replace(given[3], scale=np.ones_like(given[3].scale))),
        ),
    ),
    "a prompt that loses a position": (
        ["backbone"],
        _changing(Backbone, "_feed", lambda own, slot, prompt: (own, slot, prompt[:-1])),
    ),
    "reserved ids not masked": (
        ["codes"],
        _changing(Draws, "of", lambda rows, banned, draws: (rows, np.zeros_like(banned), draws)),
    ),
}


def _conditional_only(width):
    conditional, _ = layers.halves(layers.sequence("pair", 2 * width))
    return conditional + layers.sequence("scale", 1) * 0


def stages_that_fail(engine, traces, name="cloned and guided"):
    results, agreeing = teacher_forced(engine, CASES[name], traces, name)
    failing = {stage for stage, db in results.items() if db < STAGE_DB}
    return failing if agreeing == 1 else failing | {"codes"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        traces = live(breeze_stand_in.write(folder))
    arrays = {f"{name}/{stage}": x for name in traces for stage, x in traces[name].items()}
    np.savez_compressed(RECORDING, **arrays)
