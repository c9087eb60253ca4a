"""Detect a local Breeze model. This runs at every start, so it imports little."""

from pathlib import Path

INDEX = "model.safetensors.index.json"
CODEC_FOLDER = "audio_tokenizer"


def recognises(path: Path) -> bool:
    return (path / INDEX).is_file() or (path / CODEC_FOLDER).is_dir()
