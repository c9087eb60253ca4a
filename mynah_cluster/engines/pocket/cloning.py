"""Turn an audio clip or an exported voice file into a voice state."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mynah_cluster.catalog import ModelCard, SampleKind
from mynah_cluster.engines.pocket import voices
from mynah_cluster.engines.pocket.settings import (
    CODEC_STEPS,
    ENCODER_FRAMES,
    FRAME_SAMPLES,
    SAMPLE_RATE,
    Attention,
    Settings,
    slice_tokens,
)
from mynah_cluster.engines.seam import Floats, VoiceState
from mynah_cluster.engines.tensors import Tensors, mapped
from mynah_cluster.errors import ModelError, RequestError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.stepper import Stepper
from mynah_cluster.voices import exports

_BLOCK = SAMPLE_RATE // 50
_SILENT_BELOW_LOUDEST = 10 ** (-35 / 20)
_MAX_CACHE_VALUE = float(np.finfo(np.float16).max)  # a voice is held in half precision


class Cloner:
    """Makes voice states on the CPU with the base model, whichever variant of it is served.

    It opens all its files at once, so that no step waits for that and the cache may be deleted.
    """

    def __init__(
        self, card: ModelCard, settings: Settings, threads: int, backbone: Stepper | None = None
    ) -> None:
        """`backbone` is the base model's, if the caller has it open already."""
        graphs = Path(settings.plain.graphs)
        self._model, self._like = card.name, mapped(Path(settings.voices[0])).shape
        self._first_position = _table(graphs, "first_position")
        if "clip" in card.clones_from:
            self._encoder = _ClipEncoder.open(graphs, threads)
            self._backbone = backbone or backend.load_stepper(
                settings.precision, graphs / "backbone", 1, threads
            )

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        if kind == "export":
            state = _imported(sample, self._like, self._first_position, self._model)
            return VoiceState(state.tobytes(), frames=state.shape[3])
        embedded = yield from self._encoder.prompt(np.frombuffer(sample, "<f4"))
        backbone, size = self._backbone.with_slots(1), slice_tokens(layers=self._like[0])
        backbone.reserve(len(embedded))
        for start in range(0, len(embedded), size):
            backbone.run([0], {"embedded": embedded[start : start + size]})
            yield
        return VoiceState(backbone.cache(0).tobytes(), len(embedded))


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


@dataclass(frozen=True)
class _ClipEncoder:
    """The codec's encoder, and the tables that turn its output into the backbone's input."""

    stepper: Stepper
    downsample: Floats
    speaker: Floats
    before_voice: Floats

    @classmethod
    def open(cls, graphs: Path, threads: int) -> "_ClipEncoder":
        tables = (_table(graphs, name) for name in ("downsample", "speaker", "before_voice"))
        return cls(backend.load_stepper("f32", graphs / "encoder", 1, threads), *tables)

    def prompt(self, clip: Floats) -> Generator[None, None, Floats]:
        clip = ended_on_a_pause(clip)
        frames, size = math.ceil(len(clip) / FRAME_SAMPLES), ENCODER_FRAMES * FRAME_SAMPLES
        slices = np.pad(clip, (0, -len(clip) % size)).reshape(-1, size, 1)
        encoder, encoded = self.stepper.with_slots(1), []
        for audio in slices:
            yield
            encoded.append(encoder.run([0], {"audio": audio})["encoded"])

        # Downsample to the frame rate. A frame also sees the one before; the first is edge-padded.
        current = np.concatenate(encoded).reshape(len(slices) * ENCODER_FRAMES, -1)[:frames]
        previous = np.vstack([np.tile(encoded[0][0], CODEC_STEPS), current[:-1]])
        # einsum avoids BLAS, whose rounding depends on its number of threads.
        latents = np.einsum("fi,il->fl", np.hstack([previous, current]), self.downsample)
        yield
        return np.vstack([self.before_voice, np.einsum("fl,lw->fw", latents, self.speaker)])


def prompt(
    clip: Floats, graphs: Path, shape: Attention, threads: int
) -> Generator[None, None, Floats]:
    """Encode a clip into the backbone's input embeddings, yielding after each slice of work."""
    return _ClipEncoder.open(graphs, threads).prompt(clip)


def imported(export: bytes, like: tuple[int, ...], graphs: Path, model: str) -> Floats:
    """Read a file that `pocket-tts export-voice` wrote. `like` is the shape of a preset voice."""
    return _imported(export, like, _table(graphs, "first_position"), model)


def _imported(export: bytes, like: tuple[int, ...], first_position: Floats, model: str) -> Floats:
    _check_header(export, like, model)
    try:
        state = voices.cache_in(Tensors.in_memory(export, "the file"))
    except ModelError as error:
        raise RequestError(str(error)) from None
    if (peak := max(state.max(), -state.min())) > _MAX_CACHE_VALUE:
        raise RequestError(f"the file is damaged: its cache has a value of size {peak:.3g}")
    if not voices.matches_first_position(state, first_position):
        raise _other_weights(model)
    return state


def _check_header(export: bytes, like: tuple[int, ...], model: str) -> None:
    """Refuse a file whose layers, heads or head size are not the model's. No tensor is read."""
    header = exports.read_header(export)
    caches = {name: each.shape for name, each in header.items() if name.endswith("/cache")}
    if not caches:
        raise RequestError("the file is not a Pocket TTS voice: it has no complete attention cache")
    layers, _, heads, _, head_size = like
    found = {name: (*shape[:2], *shape[3:]) for name, shape in caches.items()}  # less the positions
    if found != {f"{voices.layer_prefix(n)}cache": (2, 1, heads, head_size) for n in range(layers)}:
        raise _other_weights(model)


def _other_weights(model: str) -> RequestError:
    return RequestError(
        f"the voice was exported from other weights than those of {model}; "
        "name its model, or clone it again from the recording"
    )


def _table(graphs: Path, name: str) -> Floats:
    return mapped(graphs / f"{name}.npy")
