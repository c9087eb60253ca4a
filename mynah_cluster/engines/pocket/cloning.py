"""Turn an audio clip into the backbone's prompt, or an exported voice file into a voice state."""

import math
from collections.abc import Generator
from pathlib import Path

import numpy as np

from mynah_cluster.engines.pocket import voices
from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    ENCODER_FRAMES,
    FRAME_SAMPLES,
    SAMPLE_RATE,
    Attention,
)
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors, mapped
from mynah_cluster.errors import ModelError, RequestError
from mynah_cluster.runtime.onnx.sessions import open_session
from mynah_cluster.runtime.onnx.slots import SlottedSession

_BLOCK = SAMPLE_RATE // 50
_SILENT_BELOW_LOUDEST = 10 ** (-35 / 20)


def ended_on_a_pause(clip: Floats) -> Floats:
    """Trim the clip after its last sound, fade it out, and append one frame of silence.

    The model was trained on prompts that end between two words. It would finish a word that is
    cut off, and be slow to start after a long silence.
    """
    blocks = clip[: len(clip) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    levels = np.sqrt(np.square(blocks).mean(axis=1)) + 1e-12
    sounding = blocks[: np.flatnonzero(levels > levels.max() * _SILENT_BELOW_LOUDEST)[-1] + 1]
    faded = sounding[-1] * np.linspace(1, 0, _BLOCK, dtype=np.float32)
    return np.concatenate([sounding[:-1].ravel(), faded, np.zeros(FRAME_SAMPLES, np.float32)])


def prompt(
    clip: Floats, graphs: Path, shape: Attention, threads: int
) -> Generator[None, None, Floats]:
    """Encode a clip into the backbone's input embeddings, yielding after each slice of work."""
    clip = ended_on_a_pause(clip)
    frames, size = math.ceil(len(clip) / FRAME_SAMPLES), ENCODER_FRAMES * FRAME_SAMPLES
    slices = np.pad(clip, (0, -len(clip) % size)).reshape(-1, 1, size)
    steps = ENCODER_FRAMES * CODEC_STEPS
    # Opened for each voice, so that a worker that clones none holds no memory for it.
    encoder = SlottedSession(
        open_session(graphs / "encoder.onnx", threads),
        slots=1,
        capacity=shape.context + 4 * steps if shape.context else len(slices) * steps,
        window=shape.context,
        output="encoded",
    )
    encoded = []
    for audio in slices:
        yield
        encoded.append(encoder.run([0], steps, {"audio": audio}))

    # Downsample to the frame rate. A frame also sees the previous one; the first is edge-padded.
    current = np.concatenate(encoded).reshape(len(slices) * ENCODER_FRAMES, -1)[:frames]
    previous = np.vstack([np.tile(encoded[0][0], CODEC_STEPS), current[:-1]])
    # einsum avoids BLAS, whose rounding depends on its number of threads.
    latents = np.einsum("fi,il->fl", np.hstack([previous, current]), _table(graphs, "downsample"))
    yield
    embedded = np.einsum("fl,lw->fw", latents, _table(graphs, "speaker"))
    return np.vstack([_table(graphs, "before_voice"), embedded])


def imported(export: bytes, like: tuple[int, ...], graphs: Path, model: str) -> Floats:
    """Read a file that `pocket-tts export-voice` wrote. `like` is the shape of a preset voice."""
    try:
        state = voices.cache_in(Tensors.in_memory(export, "the file"))
    except ModelError as error:
        raise RequestError(str(error)) from None
    expected = _table(graphs, "first_position")
    if state.shape[::2] != like[::2] or not voices.matches_first_position(state, expected):
        raise RequestError(
            f"the voice was exported from other weights than those of {model}; "
            "name its model, or clone it again from the recording"
        )
    return state


def _table(graphs: Path, name: str) -> Floats:
    return mapped(graphs / f"{name}.npy")
