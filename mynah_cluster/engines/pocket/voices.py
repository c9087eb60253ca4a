"""Read and check Pocket's voice files. A voice is the backbone's KV cache after an audio prompt."""

from itertools import count, takewhile
from pathlib import Path

import numpy as np

from mynah_cluster.engines.pocket.settings import MAX_VOICE_POSITIONS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError

_MAX_MISMATCH = 0.25  # rounding the weights to bfloat16 explains about 0.01


def read_voice(path: Path) -> Floats:
    """Read a voice's KV cache, as [layers, keys and values, heads, positions, head size]."""
    return cache_in(Tensors.open(path))


def layer_prefix(layer: int) -> str:
    return f"transformer.layers.{layer}.self_attn/"


def cache_in(tensors: Tensors) -> Floats:
    path = tensors.path
    prefixes = map(layer_prefix, count())
    layers = [
        _read_layer(tensors, prefix)
        for prefix in takewhile(lambda prefix: f"{prefix}cache" in tensors, prefixes)
    ]
    if len({layer.shape for layer in layers}) != 1:
        raise ModelError(f"{path} is not a Pocket TTS voice: it has no complete attention cache")
    state = np.stack(layers)
    if not 0 < state.shape[3] <= MAX_VOICE_POSITIONS:
        raise ModelError(
            f"{path} holds {state.shape[3]} positions; a voice has 1 to {MAX_VOICE_POSITIONS}"
        )
    if not np.isfinite(state).all():
        raise ModelError(f"{path} is damaged: its cache is not finite")
    return state


def _read_layer(tensors: Tensors, prefix: str) -> Floats:
    cache = tensors.unchecked(f"{prefix}cache")
    if cache.ndim != 5 or cache.shape[:2] != (2, 1):
        raise ModelError(f"{tensors.path} is not a Pocket TTS voice: its cache is {cache.shape}")
    if f"{prefix}current_end" in tensors:  # old files give the offset as a length
        end = tensors.unchecked(f"{prefix}current_end").size
    else:
        end = int(tensors[f"{prefix}offset"].max(initial=0))
    if f"{prefix}pad" in tensors and tensors[f"{prefix}pad"].any():
        raise ModelError(f"{tensors.path} is a padded row of a batch; export the voice by itself")
    return cache[:, 0, :end].transpose(0, 2, 1, 3)  # what lies past the offset may be NaN


def first_position(lm: Tensors) -> Floats:
    """Compute layer 0's key and value at position 0, which all voices of these weights share.

    The result is empty for weights that put no BOS embedding before a voice.
    """
    if "bos_before_voice" not in lm:
        return np.zeros(0, np.float32)
    x, layer = lm["bos_before_voice"].ravel(), lm / "transformer.layers.0"
    x = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * layer["norm1.weight"] + layer["norm1.bias"]
    queries = layer.shape("self_attn.out_proj.weight")[1]
    return np.asarray(layer["self_attn.in_proj.weight"][queries:] @ x, np.float32)


def matches_first_position(state: Floats, expected: Floats) -> bool:
    """Return whether a voice seems to come from the weights that gave `expected`."""
    if not expected.size:
        return True
    mismatch = np.linalg.norm(state[0, :, :, 0].ravel() - expected)
    return bool(mismatch <= _MAX_MISMATCH * np.linalg.norm(expected))
