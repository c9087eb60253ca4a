"""Detect a local Piper voice. This runs at every start, so it imports little."""

from pathlib import Path


def recognises(path: Path) -> bool:
    return graph_at(path) is not None


def graph_at(path: Path) -> Path | None:
    """Return the path if it is an .onnx file, or the only such file in a folder, or None."""
    graphs = list(path.glob("[!.]*.onnx")) if path.is_dir() else [path]
    found = len(graphs) == 1 and graphs[0].suffix == ".onnx" and graphs[0].is_file()
    return graphs[0] if found else None
