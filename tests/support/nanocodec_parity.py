"""Run our NanoCodec decoder, to compare it with NeMo's, live or recorded."""

from pathlib import Path

import numpy as np

from mynah_cluster.engines.magpie import codec
from mynah_cluster.runtime.onnx import layers, sessions
from mynah_cluster.runtime.onnx.builder import Graph
from mynah_cluster.runtime.onnx.slots import SlottedSession

RECORDING = Path(__file__).with_name("small_nanocodec_audio.npy")
RECORDED_FRAMES = 10  # enough to fill the longest history, of 50 tokens at 8 a frame
LEAST_DB = 100


def codes(frames, seed=0):
    """Draw codes of shape [frames, codebooks], with the first and the last code among them."""
    drawn = np.random.RandomState(seed).randint(2016, size=(frames, 8)).astype(np.int64)
    drawn[0, :2] = 0, 2015
    return drawn


def compiled(folder, tensors, config, frames=2):
    graph = Graph(folder / "codec.source")
    codec.decoder(graph, tensors, config, frames)
    sessions.compile_built(graph)
    return folder / "codec.onnx"


def opened(graph, threads=1):
    return SlottedSession(sessions.open_session(graph, threads), slots=4, output="audio")


def stream(session, codes, frames=2, slot=0):
    session.reset(slot)
    calls = codes.reshape(-1, 1, frames, codes.shape[1])
    return np.concatenate([session.run([slot], frames, {"codes": each})[0] for each in calls])


def stream_together(session, utterances, slots):
    """Decode utterances that start one call apart, so that the batch grows and shrinks."""
    calls = [each.reshape(-1, 2, each.shape[1]) for each in utterances]
    heard = [[] for _ in calls]
    for slot in slots:
        session.reset(slot)
    for now in range(max(start + len(each) for start, each in enumerate(calls))):
        rows = [start for start, each in enumerate(calls) if 0 <= now - start < len(each)]
        feed = {"codes": np.stack([calls[row][now - row] for row in rows])}
        for row, audio in zip(rows, session.run([slots[r] for r in rows], 2, feed), strict=True):
            heard[row].append(audio)
    return [np.concatenate(each) for each in heard]


def _lose_one_history(patch):
    """Zero the last stage's widest history at the start of every call."""
    original = layers.after_history

    def after_history(x, name, steps, channels, length):
        joined = original(x, name, steps, channels, length)
        kept = (np.arange(length + steps) >= length).astype(np.float32)[:, None]
        return joined * kept if name == "res.4.2.2.in" else joined

    patch.setattr(layers, "after_history", after_history)


def _unnormalised(patch):
    def read(layer):
        stored = layer / "conv.parametrizations.weight"
        length, direction = stored["original0"], stored["original1"]
        mean_norm = np.linalg.norm(direction) / len(direction) ** 0.5
        return codec._Conv(length * direction / mean_norm, layer["conv.bias"])

    patch.setattr(codec._Conv, "read", read)


def _ungrouped_in_halves(patch):
    original = layers.grouped_upsample

    def upsample(x, name, steps, weight, bias):
        order = np.arange(len(weight)).reshape(2, -1).T.ravel()
        return original(x.take(order, axis=1), name, steps, weight[order], bias)

    patch.setattr(layers, "grouped_upsample", upsample)


# Each plants one mistake that a port could make.
BUGS = {
    "no leak": lambda p: p.setattr(codec, "_LEAK", 0.0),
    "a norm's epsilon in Snake": lambda p: p.setattr(codec, "_SNAKE_EPSILON", 1e-4),
    "dilations in reverse": lambda p: p.setattr(codec, "_DILATIONS", (5, 3, 1)),
    "one history lost between calls": _lose_one_history,
    "weight norm right only on average": _unnormalised,
    "upsampling that pairs the two halves": _ungrouped_in_halves,
}
