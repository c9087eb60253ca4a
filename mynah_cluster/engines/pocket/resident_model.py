"""Pocket's GPU graphs: one that generates a frame for every row, and those that prefill new rows.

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
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.cuda import compiler
from mynah_cluster.runtime.cuda.attention import PagedAttention
from mynah_cluster.runtime.cuda.resident_layers import (
    PrefixAttention,
    StepAttention,
    StepGraph,
    begin_rows,
)
from mynah_cluster.runtime.graph import Graph as Layers
from mynah_cluster.runtime.graph import Heads
from mynah_cluster.runtime.onnx.attention import Attend
from mynah_cluster.runtime.onnx.builder import Graph, Value, Weights
from mynah_cluster.runtime.onnx.token_lowering import TokenLowering

_WORKSPACE_BYTES_PER_ROW = 2 << 20  # what ONNX Runtime's arena grows to, on the released shapes


def graphs(
    folder: Path,
    weights: Tensors,
    config: Config,
    heads: Heads,
    flow_steps: int,
    is_paged: bool = False,
) -> list[Graph]:
    """Build the step's graph, and those that start a row. `heads` are the backbone's."""
    lm, shared = weights / "flow_lm", Weights(folder / "resident.weights")
    step = StepGraph(folder / "step.onnx", shared, columns=[1, 1, len(lm["bos_emb"])])
    length, frame, noise = step.columns

    last = step.input("latent", ["slots", 1, len(lm["bos_emb"])])
    step.states["latent"] = lm["bos_emb"][None]
    attend: Attend = (
        PagedAttention.uploaded(step, heads, "slots")
        if is_paged
        else StepAttention(step, "backbone", heads, 1, length)
    )
    sampled = TokenLowering(attend=attend, is_half=True).apply(
        _next_latent(lm, config, heads, flow_steps),
        {"last": last.reshape(-1, len(lm["bos_emb"])), "noise": noise},
    )
    step.carry(last, sampled["latent"].reshape(-1, 1, len(lm["bos_emb"])))

    codec_heads = model.codec_heads(weights / "mimi", config.codec)
    attention = StepAttention(step, "codec", codec_heads, CODEC_STEPS, frame * float(CODEC_STEPS))
    codec = model.codec(lm, weights / "mimi", config.codec)
    audio = TokenLowering(attend=attention, is_half=True).apply(codec, sampled)["audio"]
    audio = audio.reshape(-1, FRAME_SAMPLES).to(np.float32)
    stops = sampled["stop"].op("Greater", config.stop_threshold, dtype=bool)
    step.output("download", _download(audio, frame, stops))
    step.describe(f"slots*{_WORKSPACE_BYTES_PER_ROW}")

    prefill = Graph(folder / "prefill.onnx", shared)
    if not is_paged:
        return [step, _prefill(prefill, step, lm, heads)]
    begin = Graph(folder / "begin.onnx", shared)
    begin_rows(begin.input("slots", ["rows"], np.int32), step.states, {})
    return [step, begin, _paged_prefill(prefill, lm, heads)]


def _next_latent(lm: Tensors, config: Config, heads: Heads, flow_steps: int) -> Layers:
    """Build the backbone and every step of the flow head as one graph of layers."""
    last, latent = (layers.sequence(name, len(lm["bos_emb"])) for name in ("last", "noise"))
    hidden = model.hidden_states(model.embedded(last, lm), lm, heads)
    for time in model.solver_times(lm)[flow_steps - 1, :flow_steps]:
        latent = model.FlowHead(lm, config.flow, precise=True).step(
            hidden, latent, time, flow_steps
        )
    return Layers(latent=latent, stop=model.stop_logit(hidden, lm))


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


def _paged_prefill(graph: Graph, lm: Tensors, heads: Heads) -> Graph:
    """Build the graph that writes the keys and values of `tokens`, which may be of any rows."""
    tokens, backbone = graph.input("tokens", ["rows"], np.int32), model.backbone(lm, heads)
    x = graph.constant(model.token_embeddings(lm)).take(tokens)
    lowering = TokenLowering(attend=PagedAttention.uploaded(graph, heads, "rows"), is_half=True)
    hidden = lowering.apply(backbone, {"embedded": x})["hidden"]
    graph.output("unused.result", hidden.channels(0, 1), ["rows", 1])  # a graph needs an output
    graph.describe(f"rows*{compiler.workspace(backbone)}")
    return graph


def _prefill(graph: Graph, step: StepGraph, lm: Tensors, heads: Heads) -> Graph:
    """Build the prefill. An `upload` row is: slot, voice, voice length, token count, tokens."""
    upload = graph.input("upload", ["rows", 4 + MAX_TOKENS])
    slot, *columns, tokens = upload.split([1, 1, 1, 1, MAX_TOKENS])
    x = graph.constant(model.token_embeddings(lm)).take(tokens.to(np.int32).reshape(-1))
    depth = len((lm / "transformer.layers").numbered())
    attention = PrefixAttention("backbone", heads, depth, MAX_TOKENS, columns)
    TokenLowering(attend=attention, is_half=True).apply(model.backbone(lm, heads), {"embedded": x})
    begin_rows(slot, step.states, attention.caches)
    return graph
