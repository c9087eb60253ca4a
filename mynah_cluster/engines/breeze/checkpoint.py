"""Read a folder that is laid out as Breeze's repository is."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self, TypeVar

import msgspec
from msgspec import Meta, Struct

from mynah_cluster.engines.breeze.config import CodecConfig, Config
from mynah_cluster.engines.breeze.detection import CODEC_FOLDER, INDEX
from mynah_cluster.errors import ModelError, first_line

CONFIG, TOKENIZER = "config.json", "tokenizer.json"
CODEC_WEIGHTS = f"{CODEC_FOLDER}/model.safetensors"

Locate = Callable[[str], Path]  # gives a file's path by its name in the repository
_Document = TypeVar("_Document")


class _Index(Struct):
    """The shard that holds each tensor."""

    weight_map: dict[str, Annotated[str, Meta(pattern=r"^[^/]+\.safetensors$")]]


@dataclass(frozen=True)
class Checkpoint:
    """A model's configs, and the paths of its files."""

    config: Config
    codec_config: CodecConfig
    tokenizer: Path
    codec: Path
    shards: tuple[Path, ...]

    @classmethod
    def read(cls, locate: Locate) -> Self:
        shards = sorted(set(read_json(locate(INDEX), _Index).weight_map.values()))
        return cls(
            read_json(locate(CONFIG), Config),
            read_json(locate(f"{CODEC_FOLDER}/{CONFIG}"), CodecConfig),
            locate(TOKENIZER),
            locate(CODEC_WEIGHTS),
            tuple(map(locate, shards)),
        )


def read_json(path: Path, kind: type[_Document]) -> _Document:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ModelError(f"{path} is not a file of Breeze TTS 2: {first_line(error)}") from None
