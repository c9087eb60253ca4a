"""Run our NanoCodec decoder, to compare it with NeMo's, live or recorded."""

from pathlib import Path

import numpy as np

from mynah_cluster.engines.magpie import codec
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import layers as onnx_layers

RECORDING = Path(__file__).with_name("small_nanocodec_audio.npy")
RECORDED_FRAMES = 10  # enough to fill the longest history, of 50 tokens at 8 a frame
LEAST_DB = 100
LEAST_KERNELS_DB = 50


def codes(frames, seed=0):
    """Draw codes of shape [frames, codebooks], with the first and the last code among them."""
    drawn = np.random.RandomState(seed).randint(2016, size=(frames, 8)).astype(np.int64)
    drawn[0, :2] = 0, 2015
    return drawn


def compiled(folder, tensors, config, frames=2, precision="f32"):
    graph = codec.waveform(tensors, config)
    backend.compiler(precision).compile_stepper(graph, folder / "codec", frames)
    return precision, folder / "codec", codec.codebook(config)


class Decoder:
    """A compiled codec's stepper and its codebook."""

    def __init__(self, precision, stem, codebook, threads):
        self.stepper, self._codebook = backend.load_stepper(precision, stem, 4, threads), codebook

    def run(self, slots, codes):
        latents = self._codebook[codes].reshape(codes.shape[0] * codes.shape[1], -1)
        return self.stepper.run(slots, {"latent": latents})["audio"].reshape(len(slots), -1)


def opened(graph, threads=1):
    return Decoder(*graph, threads)


def stream(session, codes, frames=2, slot=0):
    session.stepper.start(slot)
    calls = codes.reshape(-1, 1, frames, codes.shape[1])
    return np.concatenate([session.run([slot], each)[0] for each in calls])


def stream_together(session, utterances, slots):
    """Decode utterances that start one call apart, so that the batch grows and shrinks."""
    calls = [each.reshape(-1, 2, each.shape[1]) for each in utterances]
    heard = [[] for _ in calls]
    for slot in slots:
        session.stepper.start(slot)
    for now in range(max(start + len(each) for start, each in enumerate(calls))):
        rows = [start for start, each in enumerate(calls) if 0 <= now - start < len(each)]
        feed = np.stack([calls[row][now - row] for row in rows])
        for row, audio in zip(rows, session.run([slots[r] for r in rows], feed), strict=True):
            heard[row].append(audio)
    return [np.concatenate(each) for each in heard]


def _lose_one_history(patch):
    """Zero the last stage's widest history at the start of every call."""
    original = onnx_layers.after_history

    def after_history(x, name, steps, channels, length):
        joined = original(x, name, steps, channels, length)
        kept = (np.arange(length + steps) >= length).astype(np.float32)[:, None]
        return joined * kept if (steps, length >= 50) == (2048, True) else joined

    patch.setattr(onnx_layers, "after_history", after_history)


def _unnormalised(patch):
    def read(layer):
        stored = layer / "conv.parametrizations.weight"
        length, direction = stored["original0"], stored["original1"]
        mean_norm = np.linalg.norm(direction) / len(direction) ** 0.5
        return length * direction / mean_norm, layer["conv.bias"]

    patch.setattr(codec, "_normalised", read)


def _ungrouped_in_halves(patch):
    original = onnx_layers.grouped_upsample

    def upsample(x, name, steps, weight, bias):
        order = np.arange(len(weight)).reshape(2, -1).T.ravel()
        return original(x.take(order, axis=1), name, steps, weight[order], bias)

    patch.setattr(onnx_layers, "grouped_upsample", upsample)


# Each plants one mistake that a port could make.
BUGS = {
    "no leak": lambda p: p.setattr(codec, "_LEAK", 0.0),
    "a norm's epsilon in Snake": lambda p: p.setattr(codec, "_SNAKE_EPSILON", 1e-4),
    "dilations in reverse": lambda p: p.setattr(codec, "_DILATIONS", (5, 3, 1)),
    "one history lost between calls": _lose_one_history,
    "weight norm right only on average": _unnormalised,
    "upsampling that pairs the two halves": _ungrouped_in_halves,
}
