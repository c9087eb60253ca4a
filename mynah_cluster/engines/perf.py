"""Performance options. Each is off unless asked for, since it may change audio or memory."""

from collections.abc import Mapping
from typing import get_args

from mynah_cluster.config.settings import PerfMode

Mode = PerfMode
MODES = get_args(Mode)

OPTIONS = {
    "cuda_graphs": "replay a GPU's step as a recorded CUDA graph",
    "int8_kv": "keep Pocket's attention cache in 8 bits",
    "contiguous_kv": "give each of Pocket's slots on a GPU its own copy of the voice",
    "fused_depth": "run a depth loop of Magpie or Breeze as one launch, with the same audio",
}
_FAST = frozenset({"cuda_graphs", "fused_depth"})  # these keep the audio's bytes, and gain speed


def chosen(mode: Mode, overrides: Mapping[str, bool]) -> frozenset[str]:
    """Return the enabled options. The mode is a preset, which `overrides` take precedence over."""
    preset = _FAST if mode == "fast" else ()
    return frozenset(name for name in OPTIONS if overrides.get(name, name in preset))
