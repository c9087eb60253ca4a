"""Detect a local Pocket model. This runs at every start, so it imports little."""

from pathlib import Path

WEIGHTS = "model.safetensors"


def recognises(path: Path) -> bool:
    return (path / WEIGHTS).is_file()
