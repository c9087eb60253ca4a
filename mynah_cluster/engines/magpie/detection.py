"""Detect a local Magpie model. This runs at every start, so it imports little."""

from pathlib import Path

ARCHIVES = "[!.]*.nemo"  # macOS leaves a hidden ._name beside each file that it copies


def recognises(path: Path) -> bool:
    return path.suffix == ".nemo" if path.is_file() else any(path.glob(ARCHIVES))
