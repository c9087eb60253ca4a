"""Whether a path is meant as a Piper voice. Asked at every start, so it imports little."""

from pathlib import Path


def recognises(path: Path) -> bool:
    return graph_at(path) is not None


def graph_at(path: Path) -> Path | None:
    """The .onnx file itself, or the only one in a folder."""
    graphs = list(path.glob("[!.]*.onnx")) if path.is_dir() else [path]
    found = len(graphs) == 1 and graphs[0].suffix == ".onnx" and graphs[0].is_file()
    return graphs[0] if found else None
