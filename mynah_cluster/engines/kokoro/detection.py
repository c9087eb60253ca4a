"""Detect a local Kokoro model. This runs at every start, so it imports little."""

from pathlib import Path

GRAPH_PATH, TOKENIZER_PATH = "onnx/model.onnx", "tokenizer.json"
VOICE_PATHS = "voices/[!.]*.bin"  # macOS leaves a hidden ._name beside each file that it copies


def recognises(path: Path) -> bool:
    """Return True also for an incomplete folder, so that the error can name what it lacks."""
    if path.is_file():
        looks_like_kokoro = "kokoro" in path.name.lower() or _has_parts(folder_of(path))
        return path.suffix == ".onnx" and looks_like_kokoro and not _has_piper_config(path)
    if any(map(_has_piper_config, path.glob("*.onnx"))):
        return False
    return path.is_dir() and ((path / GRAPH_PATH).is_file() or _has_parts(folder_of(path)))


def folder_of(path: Path) -> Path:
    """Return the model's folder, given that folder, its onnx subfolder or a file in either."""
    folder = (path.parent if path.is_file() else path).absolute()
    is_inner = folder.name == "onnx" and not (folder / GRAPH_PATH).exists()
    return folder.parent if is_inner else folder


def _has_parts(folder: Path) -> bool:
    has_graphs = (folder / "onnx").is_dir()
    return any(folder.glob(VOICE_PATHS)) or (has_graphs and (folder / TOKENIZER_PATH).is_file())


def _has_piper_config(graph: Path) -> bool:
    return graph.with_suffix(".json").is_file() or graph.with_suffix(".onnx.json").is_file()
