"""Compare our Pocket engine with a trace of the reference, live or recorded."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mynah_cluster.engines.pocket import cloning, cpu_engine, model
from mynah_cluster.engines.seam import Segment
from mynah_cluster.runtime.onnx import layers
from tests.support import stand_in
from tests.support.speech import learn, prefilled, run_segment, snr

RECORDINGS = {
    stand_in.SMALL: Path(__file__).with_name("small_stand_in_trace.npz"),
    stand_in.SMALL_SLIM: Path(__file__).with_name("small_slim_stand_in_trace.npz"),
}
# Long enough for two slices of prefill.
SENTENCE = (
    "the quiet ferry was late, so we’ll wait by the mossy harbour wall "
    "until the squall over the quay is gone"
)
STAGE_DB = 90
UTTERANCE_DB = 65


def recording_of_a_voice(seconds=2.53, silence=0.5):
    """Make seeded noise that is longer than the encoder's window, and ends in mid-frame."""
    random = np.random.RandomState(0)
    sound = random.normal(0, 0.1, round(seconds * 24_000))
    sound *= 0.2 + np.sin(np.arange(len(sound)) / 2000) ** 2
    hiss = random.normal(0, 0.0005, round(silence * 24_000))
    return np.concatenate([sound, hiss]).astype(np.float32)


def cloned_cache(engine, clip):
    """Return the last layer's keys and values, as [2, heads, positions, head size]."""
    shape = engine.backbone.signature.cache
    state = np.frombuffer(learn(engine, clip).state, np.float32)
    return state.reshape(shape.of_length(-1))[-1]


def compare(engine, trace, text=SENTENCE, voice=0):
    """Return the SNR of each stage, fed the reference's inputs, and of the whole utterance."""
    assert engine.tokens(text) == trace["tokens"].tolist()
    segment = Segment(text, voice, seed=0, temperature=0)
    row = prefilled(engine, segment)
    slot = [row.slot]
    # The prefill ends with the first frame's position.
    cache = engine.backbone.cache(row.slot)[-1, :, :, -len(trace["tokens"]) - 1 : -1].copy()
    hidden = [engine.hidden[row.slot].copy()]
    for x in trace["embedded"][1:]:
        hidden.append(engine.backbone.run(slot, {"embedded": x[None]})["hidden"][0])
    latents, _, stops = engine.sample(trace["hidden"], trace["noise"])
    frames = [engine.decode(slot, latent[None])[0] for latent in trace["latents"]]
    engine.close(row)
    faded = 120
    cloned = cloned_cache(engine, recording_of_a_voice())
    return {
        "cloning": snr(cloned, trace["cloned"]),
        "prefill": snr(cache, trace["prefilled"]),
        "step": snr(np.array(hidden), trace["hidden"]),
        "flow head": snr(latents, trace["sampled"]),
        "step and flow head": snr(
            engine.sample(np.array(hidden), trace["noise"])[0], trace["sampled"]
        ),
        "stop": snr(stops, trace["stops"]),
        "codec": snr(np.concatenate(frames)[faded:], trace["audio"][faded:]),
        "utterance": snr(run_segment(engine, segment), trace["audio"]),
    }


def failing(results, precision="f32"):
    least = {
        "f32": dict.fromkeys(results, STAGE_DB) | {"utterance": UTTERANCE_DB},
        # A free run is left out: its stop may come a frame apart.
        "mixed": dict.fromkeys(results, 50) | {"utterance": -np.inf},
        "int8": dict.fromkeys(results, 30) | {"flow head": 55, "codec": 55, "utterance": -np.inf},
    }[precision]
    return {stage for stage, decibels in results.items() if not decibels >= least[stage]}


def _narrower_window(patch):
    original = model.codec_heads

    def heads(*arguments):
        right = original(*arguments)
        return replace(right, window=right.window - 1)

    patch.setattr(model, "codec_heads", heads)


def _biased_time_variance(patch):
    original = model._time_embedding

    def embedding(time, net):
        x = original(time, net)
        return x * np.float32(np.sqrt(x.shape[-1] / (x.shape[-1] - 1)))

    patch.setattr(model, "_time_embedding", embedding)


# Each plants one mistake that a port could make, and names the stage that must notice it.
BUGS = {
    "erf GELU": ("step", lambda p: p.setattr(layers, "gelu_tanh", lambda x: x.op("Gelu"))),
    "codec window off by one": ("codec", _narrower_window),
    "biased variance in the time embedding": ("flow head", _biased_time_variance),
    "a prompt that ends anywhere": (
        "cloning",
        lambda p: p.setattr(cloning, "ended_on_a_pause", lambda clip: clip),
    ),
    "no fade-in": ("utterance", lambda p: p.setattr(cpu_engine, "FADE_IN", np.ones(1))),
    "one frame too many": (
        "utterance",
        lambda p: p.setattr(
            "mynah_cluster.engines.pocket.prompt.TextRules.frames_after_stop", lambda *_: 4
        ),
    ),
}
