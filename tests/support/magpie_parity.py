"""Compare our Magpie engine with a trace of NeMo, live or recorded.

tests/reference/magpie/tracing.py makes the traces.
"""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.engines import registry
from mynah_cluster.engines.magpie import decoder, model, prior, stopping
from mynah_cluster.engines.magpie.settings import START, STEP_CODES
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.runtime import depth, sampling
from mynah_cluster.runtime.backend import finished
from mynah_cluster.runtime.onnx import layers
from tests.support.speech import prefilled, snr

RECORDING = Path(__file__).with_name("small_magpie_trace.npz")
# French is read as bytes, so no dictionary decides these tokens. They need two slices of prefill.
SEGMENT = Segment("Le bac est en retard, ce soir encore.", 3, 0, language="fr", temperature=0)
# Between them, each head is the first to stop, and a stop falls on either frame of a step.
ENDINGS = [
    Segment("Oui.", 0, seed=0, language="fr"),
    Segment("Non.", 2, seed=2, language="fr", temperature=1.3, top_k=5),
    Segment("Bon.", 0, seed=0, language="fr", temperature=0),
    Segment("Ah !", 2, seed=2, language="fr", temperature=2.0, top_k=2024),
]
# A trace keeps a part of what is large. These logits include the stop's.
SOME_LOGITS, SOME_POSITIONS, SOME_SAMPLES = np.s_[1::96], np.s_[::12], np.s_[::7]
STAGE_DB = 90
VOCABULARY = 2024


def load_with(folder, **inference_parameters):
    prepared = registry.prepare(str(folder), ModelOptions("f32"))
    prepared.settings["decoding"] |= inference_parameters
    return registry.load(prepared, slots=1, threads=1)


def run(engine, segment):
    """Return every step's codes, and the audio."""
    row, codes, outputs = prefilled(engine, segment), [], []
    while not (outputs and outputs[-1].finished):
        outputs += engine.step([row])
        codes.append(row.codes)
    engine.close(row)
    return np.array(codes), np.concatenate([output.audio for output in outputs])


def teacher_forced(engine, trace):
    """Return the SNR of each stage, fed NeMo's codes, priors and hidden states."""
    tokens = len(trace["tokens"])
    assert engine.tokens(SEGMENT.text, SEGMENT.language) == trace["tokens"].tolist()
    row = prefilled(engine, SEGMENT)
    reading, stepper = row.reading, engine.decoder.stepper
    prefixes = [stepper.cache(2 * row.slot + n)[-1, :, :, SOME_POSITIONS].copy() for n in (0, 1)]
    steps, local, previous = [], [], np.full(STEP_CODES, VOCABULARY + START)
    for codes, weights, hidden in zip(
        trace["codes"], trace["priors"], trace["hidden"], strict=True
    ):
        reading.prior.weights[:] = weights
        steps.append(engine.decoder.step([reading], engine.embed(previous[None])))
        inputs = [
            hidden,
            *(engine.embeddings[n, [code, code]] for n, code in enumerate(codes[:-1])),
        ]
        local.append([engine.depth.logits(x, number)[0] for number, x in enumerate(inputs)])
        previous = codes
    memory = finished(engine.encoder.encode(row.slot, trace["tokens"].tolist()))
    last_layer = memory.reshape(tokens, -1, trace["memory"].shape[2])[:, -2:].swapaxes(0, 1)
    engine.close(row)
    hidden, alignment = map(np.array, zip(*steps, strict=True))
    parallel = engine.parallel_logits(np.concatenate(trace["hidden"]))
    local = np.array(local)[..., SOME_LOGITS]
    return {
        "encoder": snr(last_layer, trace["memory"]),
        "prefix": snr(prefixes[0], trace["prefixes"][0]),
        "unconditional prefix": snr(prefixes[1], trace["prefixes"][1]),
        "decoder": snr(hidden, trace["hidden"]),
        "alignment": snr(alignment[:, 0, :tokens], trace["alignment"]),
        "parallel head": snr(parallel[..., SOME_LOGITS], trace["parallel"]),
        "worst local step": min(snr(local[:, n], trace["local"][:, n]) for n in range(STEP_CODES)),
    }


def whole_run(engine, segment, trace):
    """Return the SNR of the audio, or -inf unless every code is NeMo's."""
    codes, audio = run(engine, segment)
    if not np.array_equal(codes, trace["codes"]) or len(audio) != trace["samples"]:
        return -np.inf
    return snr(audio[SOME_SAMPLES], trace["audio"])


def compare(engine, trace, endings):
    return teacher_forced(engine, trace) | {
        "greedy run": whole_run(engine, SEGMENT, trace),
        "endings": min(whole_run(engine, *each) for each in zip(ENDINGS, endings, strict=True)),
    }


def failing(results):
    return {stage for stage, decibels in results.items() if not decibels >= STAGE_DB}


def recorded():
    """Load the traces of `SEGMENT` and `ENDINGS`, and NeMo's priors for `wandering_attention`."""
    parts = {}
    for key, array in np.load(RECORDING).items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = array
    return parts["segment"], [parts[f"ending {n}"] for n in range(len(ENDINGS))], parts["priors"]


TEXT_LENGTHS = (1, 2, 3, 4, 5, 6, 7, 12, 40, 150)


def wandering_attention(tokens, steps=250):
    """Draw seeded attention, which a few tokens hold until the prior forces it on."""
    random = np.random.RandomState(tokens)
    appeal = np.where(random.rand(tokens) < 0.15, 30, 1)
    attention = random.rand(steps, tokens) * appeal
    attention[::9] = attention[::9].round()  # so that some peaks are ties
    return attention.astype(np.float32)


def priors(attention):
    """Return the prior after each step, with the release's floor and lookahead."""
    ours, weights = prior.AttentionPrior(attention.shape[1], floor=0.1, lookahead=6), []
    for each in attention:
        ours.follow(each)
        weights.append(ours.weights.copy())
    return np.array(weights)


def assert_the_same_bits(stepwise, fused):
    """Check the fused graph's logits against the stepwise ones, bit for bit.

    The noise cancels the stepwise logits, so that the last bit of a fused one decides the sample.
    """
    rng, (_, vocabulary, width) = np.random.default_rng(0), stepwise.embeddings.shape
    for rows in (1, 3):
        samplings = [sampling.Sampling(0.6 + row, vocabulary, rng) for row in range(rows)]
        draws = sampling.Draws.of(samplings, stopping.banned([True] * rows, vocabulary), STEP_CODES)
        x = hidden = rng.standard_normal((2 * rows, width), np.float32)
        winners = 5 * np.arange(STEP_CODES) + np.arange(rows)[:, None]
        for number, codes in enumerate(winners.T):
            is_tied = np.arange(vocabulary) >= codes[:, None]
            scores = stepwise.depth.logits(x, number) / draws.temperature
            draws.noise[number] = np.where(is_tied, -scores, -np.inf)
            x = stepwise.embeddings[number, codes.repeat(2)]
        assert np.array_equal(stepwise.depth.sample(hidden, draws), winners)
        assert np.array_equal(fused.depth.sample(hidden, draws), winners)


def _changing(owner, name, change):
    """Return a bug that changes a function's arguments."""

    def plant(patch):
        original = getattr(owner, name)
        patch.setattr(owner, name, lambda *given: original(*change(*given)))

    return plant


def _with_decoding(**changes):
    def change(text, decoding):
        return text, msgspec.structs.replace(decoding, **changes)

    return _changing(model._TextAttention, "__init__", change)


def _backward_unconditional_prefix(patch):
    def prefix(*arguments):
        right = original(*arguments)
        return replace(right, packed=right.packed[..., ::-1, :])

    original = decoder.unconditional_prefix
    patch.setattr(decoder, "unconditional_prefix", prefix)


def _no_guidance(patch):
    patch.setattr(depth.DepthTables, "all_guided", lambda _, n: depth.Guidance.of([1] * (n // 2)))


# Each plants one mistake that a port could make, and names the stage that must notice it.
GRAPH_BUGS = {
    "erf GELU": ("encoder", lambda p: p.setattr(layers, "gelu_tanh", lambda x: x.op("Gelu"))),
    "the prior in every layer": ("decoder", _with_decoding(prior_layers=None)),
    "alignment from every layer": ("alignment", _with_decoding(aligning_layers=None)),
    "a backward unconditional prefix": ("unconditional prefix", _backward_unconditional_prefix),
    "no guidance": ("worst local step", _no_guidance),
}
HOST_BUGS = {
    "a prior that never moves": (
        "greedy run",
        lambda p: p.setattr(prior.AttentionPrior, "follow", lambda *_: None),
    ),
    "only the sampled codes stop": (
        "endings",
        _changing(
            stopping, "frames_before_stop", lambda sampled, _, size: (sampled, sampled, size)
        ),
    ),
    "only the parallel head stops": (
        "endings",
        _changing(stopping, "frames_before_stop", lambda _, best, size: (best, best, size)),
    ),
    "top-k one too wide": (
        "endings",
        _changing(
            sampling.Draws,
            "sample",
            lambda draws, *rest: (replace(draws, top_k=(draws.top_k + 1).clip(max=2024)), *rest),
        ),
    ),
}
