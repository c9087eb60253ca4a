"""Compile an archive's tokenizers into the cache, and check them against its weights."""

from __future__ import annotations

import hashlib
import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from mynah_cluster.engines import cache, cjk, tables
from mynah_cluster.engines.magpie.text.extras import EXTRAS
from mynah_cluster.engines.magpie.text.languages import public_tag
from mynah_cluster.engines.magpie.text.settings import (
    AnyTokenizerSpec,
    TextSettings,
    Vocabulary,
    load_vocabularies,
    save_vocabularies,
)
from mynah_cluster.engines.magpie.text.tables import TableStore
from mynah_cluster.errors import ModelError

if TYPE_CHECKING:
    from mynah_cluster.engines.magpie.archive import Archive

_MODEL_TOKENS = 2  # after the vocabularies come a start token, never used, and the end token

log = logging.getLogger(__name__)


def prepare(archive: Archive) -> TextSettings:
    """Compile the tokenizers. It takes the cache's lock, so do not call it from another build."""
    specs: dict[str, AnyTokenizerSpec] = {
        name: _parsed(archive, f"tokenizer {name}", section, AnyTokenizerSpec)
        for name, section in _section(archive, "text_tokenizers", dict[str, Any]).items()
    }
    languages = _languages(archive, specs)

    texts = (archive.text(file) for spec in specs.values() for file in spec.files())
    dictionaries = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    code = [*sorted(Path(__file__).parent.glob("*.py")), cjk, tables]
    libraries = [extra.versions() for extra in EXTRAS]
    key = cache.digest(specs, languages, dictionaries, libraries, *code)
    folder = cache.entry(f"magpie-text-{key}", partial(_compile, archive, specs))

    vocabularies = load_vocabularies(folder)
    sizes = {name: len(each.symbols) for name, each in zip(specs, vocabularies, strict=True)}
    rows = archive.tensors.shape("text_embedding.weight")[0]
    if sum(sizes.values()) != rows - _MODEL_TOKENS:
        listed = ", ".join(f"{name} {size}" for name, size in sizes.items())
        raise ModelError(
            f"the dictionaries in {archive.path} make {sum(sizes.values())} text tokens, "
            f"but its weights expect {rows - _MODEL_TOKENS} ({listed})"
        )
    return TextSettings(str(folder), key, tuple(languages), tuple(languages.values()), rows - 1)


def _languages(archive: Archive, specs: dict[str, AnyTokenizerSpec]) -> dict[str, int]:
    """Map languages to tokenizers by the config. NeMo 3.0's fixed map sends six to English."""
    mapping = _section(archive, "language_to_tokenizer_mapping", dict[str, str | list[str]])
    numbers = {}
    for language, named in mapping.items():
        candidates = [named] if isinstance(named, str) else named
        if (name := next(filter(specs.__contains__, candidates), None)) is None:
            raise ModelError(f"{archive.path} has no tokenizer for its language {language}")
        if (extra := specs[name].extra) is None or extra.versions():
            numbers[public_tag(language)] = list(specs).index(name)
    if "en" not in numbers:
        raise ModelError(f"{archive.path} has no tokenizer for English")
    return {tag: numbers[tag] for tag in sorted(numbers, key=lambda tag: (tag != "en", tag))}


def _compile(archive: Archive, specs: dict[str, AnyTokenizerSpec], folder: Path) -> None:
    log.info("indexing the dictionaries of %s; this happens once", archive.path.name)
    vocabularies, offset = [], 0
    for number, (name, spec) in enumerate(specs.items()):
        try:
            symbols = spec.compile(archive.text, TableStore(folder, number))
        except ValueError as error:
            raise ModelError(
                f"the tokenizer {name} in {archive.path} is damaged: {error}"
            ) from None
        vocabularies.append(Vocabulary(spec, offset, symbols))
        offset += len(symbols)
    save_vocabularies(folder, vocabularies)


def _section(archive: Archive, name: str, shape: Any) -> Any:
    return _parsed(archive, name, archive.config.get(name), shape)


def _parsed(archive: Archive, name: str, value: object, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ModelError(f"{archive.path} has a {name} that we do not serve: {error}") from None
