"""Pocket's GPU graphs: one that generates a frame for every row, and one that prefills new rows.

Matmuls, attention and convolutions are in half precision. The residual stream, the norms, the flow
head and the stop head stay in float, since their errors feed back into every later frame.
"""

from pathlib import Path

import numpy as np

from mynah_cluster.audio.pcm import FULL_SCALE
from mynah_cluster.engines.pocket import model
from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    FADE_IN,
    FRAME_SAMPLES,
    MAX_TOKENS,
    Config,
    Signal,
)
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.runtime.onnx import layers
from mynah_cluster.runtime.onnx.attention import Heads
from mynah_cluster.runtime.onnx.builder import HALF, Graph, Value, Weights
from mynah_cluster.runtime.onnx.resident_layers import (
    PrefixAttention,
    StepAttention,
    StepGraph,
    begin_rows,
)


def graphs(
    folder: Path, weights: Tensors, config: Config, heads: Heads, flow_steps: int
) -> list[Graph]:
    """Build the step graph and the prefill graph. `heads` describes the backbone's attention."""
    lm, shared = weights / "flow_lm", Weights(folder / "resident.weights")
    step = StepGraph(folder / "step.onnx", shared, columns=[1, 1, len(lm["bos_emb"])])
    length, frame, noise = step.columns

    last = step.input("latent", ["slots", 1, len(lm["bos_emb"])])
    step.states["latent"] = lm["bos_emb"][None]
    x = layers.linear(last.reshape(-1, len(lm["bos_emb"])), lm["input_linear.weight"])
    attention = StepAttention(step, "backbone", heads, 1, length)
    hidden = model.hidden_states(x, lm, attention, layers.half_linear)
    latent = noise
    for time in model.solver_times(lm)[flow_steps - 1, :flow_steps]:
        latent = latent + model.velocity(hidden, latent, time, lm) / float(flow_steps)
    step.carry(last, latent.reshape(-1, 1, len(lm["bos_emb"])))

    codec_heads = model.codec_heads(weights / "mimi", config.codec)
    attention = StepAttention(step, "codec", codec_heads, CODEC_STEPS, frame * float(CODEC_STEPS))
    x = model.decoder_input(latent, lm, weights / "mimi", attention, layers.half_linear)
    audio = model.waveform(x.to(HALF), weights / "mimi").to(np.float32)
    stops = model.stop_logit(hidden, lm).op("Greater", config.stop_threshold, dtype=bool)
    step.output("download", _download(audio, frame, stops))

    return [step, _prefill(Graph(folder / "prefill.onnx", shared), step, lm, heads)]


def _download(audio: Value, frame: Value, stops: Value) -> Value:
    """Build the step's only output: each row's PCM, followed by its `Signal`."""
    fade = np.ones((2, FRAME_SAMPLES), np.float32)
    fade[0, : len(FADE_IN)] = FADE_IN
    gain = audio.graph.constant(fade).take(frame.op("Min", 1.0).to(np.int32).reshape(-1))
    pcm = ((audio * gain).op("Clip", -1.0, 1.0) * float(FULL_SCALE)).op("Round")
    # A product with zeros is NaN exactly when some sample is not finite.
    is_broken = (audio @ np.zeros((FRAME_SAMPLES, 1), np.float32)).op("IsNaN", dtype=bool)
    broken = audio.graph.constant(np.array(Signal.BROKEN, np.float32))
    signal = broken.where(is_broken, stops.to(np.float32) * float(Signal.STOP))
    return pcm.op("Concat", signal, axis=1).to(np.int16)


def _prefill(graph: Graph, step: StepGraph, lm: Tensors, heads: Heads) -> Graph:
    """Build the prefill. An `upload` row is: slot, voice, voice length, token count, tokens."""
    upload = graph.input("upload", ["rows", 4 + MAX_TOKENS])
    slot, *columns, tokens = upload.split([1, 1, 1, 1, MAX_TOKENS])
    x = graph.constant(lm["conditioner.embed.weight"]).take(tokens.to(np.int32).reshape(-1))
    depth = len((lm / "transformer.layers").numbered())
    attention = PrefixAttention("backbone", heads, depth, MAX_TOKENS, columns)
    model.hidden_states(x, lm, attention, layers.half_linear)
    begin_rows(slot, step.states, attention.caches)
    return graph
