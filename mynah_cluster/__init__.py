"""A self-hosted, streaming, OpenAI-compatible text-to-speech cluster."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from mynah_cluster.moved import MovedModules

if TYPE_CHECKING:
    from mynah_cluster.api import Audio, Model, Settings, Speech, load

__all__ = ["Audio", "Model", "Settings", "Speech", "load"]
__version__ = "0.1.0"

# ONNX Runtime reports usage to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.meta_path.insert(0, MovedModules())


def __getattr__(name: str) -> object:
    """Every process of a cluster imports this package, and few of them may load model code."""
    if name in __all__:
        return getattr(import_module(f"{__name__}.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
