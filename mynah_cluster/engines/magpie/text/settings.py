"""The compiled tokenizers' settings and vocabularies, which `prepare` passes to workers."""

from pathlib import Path

import msgspec
from msgspec import Struct

from mynah_cluster.engines.magpie.text.chinese import Chinese
from mynah_cluster.engines.magpie.text.ipa import Ipa
from mynah_cluster.engines.magpie.text.japanese import Japanese
from mynah_cluster.engines.magpie.text.letters import Arabic, Bytes

AnyTokenizerSpec = Ipa | Chinese | Japanese | Arabic | Bytes
_INDEX = "vocabularies.json"


class TextSettings(Struct, frozen=True):
    """Where the compiled tokenizers are, and which one each language uses."""

    folder: str  # in the cache
    key: str  # equal keys give equal ids, on any host
    languages: tuple[str, ...]  # those that this install can serve, English first
    tokenizers: tuple[int, ...]  # for each language, the number of its vocabulary
    end: int  # the id that ends every text


class Vocabulary(Struct, frozen=True):
    """A tokenizer's config and symbols, and their place among the model's ids."""

    recipe: AnyTokenizerSpec
    offset: int  # of its first id
    symbols: list[str]


def save_vocabularies(folder: Path, vocabularies: list[Vocabulary]) -> None:
    (folder / _INDEX).write_bytes(msgspec.json.encode(vocabularies))


def load_vocabularies(folder: Path) -> list[Vocabulary]:
    return msgspec.json.decode((folder / _INDEX).read_bytes(), type=list[Vocabulary])
