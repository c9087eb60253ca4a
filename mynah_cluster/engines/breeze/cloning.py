"""Encode an audio clip as frames of codes."""

from pathlib import Path

import numpy as np

from mynah_cluster.engines.breeze.codec import ENCODER_RATE
from mynah_cluster.engines.breeze.settings import CLIP_SLICE_FRAMES, FRAME_SAMPLES
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Sliced
from mynah_cluster.runtime.sampling import Tokens


class ClipEncoder:
    """The codec's encoder and its quantizers. They run in f32, since a near tie decides a code."""

    def __init__(self, codec: Path, threads: int) -> None:
        self._stepper = backend.load_stepper("f32", codec / "encoder", 1, threads)
        self._downsample = mapped(codec / "downsample.npy")
        self._codebooks = mapped(codec / "encoder_codebooks.npy")

    def codes(self, clip: Floats) -> Sliced[Tokens]:
        """Return a clip's codes, as [frames, codebooks]. Silence completes its last frame."""
        first, rest = np.hsplit((yield from self.latents(clip)), 2)
        codes = []
        for number, book in enumerate(self._codebooks):
            yield
            residual = rest if number else first
            # einsum avoids BLAS, whose rounding depends on its number of threads.
            distances = np.square(book).sum(axis=1) - 2 * np.einsum("fl,cl->fc", residual, book)
            codes.append(distances.argmin(axis=1))
            residual -= book[codes[-1]]
        return np.stack(codes, axis=1)

    def latents(self, clip: Floats) -> Sliced[Floats]:
        """Return each frame's input to the first codebook, and then its input to the others."""
        frames, size = -(-len(clip) // FRAME_SAMPLES), CLIP_SLICE_FRAMES * FRAME_SAMPLES
        encoded = []
        self._stepper.start(0)
        for audio in np.pad(clip, (0, -len(clip) % size)).reshape(-1, size, 1):
            encoded.append(self._stepper.run([0], {"audio": audio})["encoded"])
            yield
        # A frame also sees the one before it, and the first is edge-padded.
        current = np.concatenate(encoded).reshape(len(encoded) * CLIP_SLICE_FRAMES, -1)[:frames]
        previous = np.vstack([np.tile(encoded[0][0], ENCODER_RATE), current[:-1]])
        latents: Floats = np.einsum("fi,il->fl", np.hstack([previous, current]), self._downsample)
        return latents
