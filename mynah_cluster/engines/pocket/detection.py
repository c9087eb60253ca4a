"""Whether a path is meant as a Pocket model. Asked at every start, so it imports little."""

from pathlib import Path

WEIGHTS = "model.safetensors"


def recognises(path: Path) -> bool:
    return (path / WEIGHTS).is_file()
