"""A worker's text front end."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mynah_cluster.engines.magpie.text.languages import nearest, token_limit
from mynah_cluster.engines.magpie.text.settings import TextSettings, Vocabulary, load_vocabularies
from mynah_cluster.engines.magpie.text.tables import TableStore
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.segments import Segmenter

_REMEMBERED = 32  # texts; a segment is measured before it is spoken


class FrontEnd:
    """`language` is any spelling that the catalog accepts, and None is English."""

    def __init__(self, settings: TextSettings) -> None:
        folder = Path(settings.folder)
        vocabularies = load_vocabularies(folder)
        self._languages = settings.languages
        self._tokenizers = {
            tag: _Tokenizer(vocabularies[number], TableStore(folder, number), settings.end)
            for tag, number in zip(settings.languages, settings.tokenizers, strict=True)
        }

    def tokens(self, text: str, language: str | None = None) -> list[int]:
        """With the end mark. As in NeMo, a character that the language lacks is left out."""
        return self._tokenizers[nearest(language, self._languages)].tokens(text)

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        """Leaves out a segment that is all in another script: given no sounds, a model babbles."""
        tag = nearest(language, self._languages)
        tokenizer, limit = self._tokenizers[tag], token_limit(tag)

        def size(part: str) -> int:
            """A character is seldom less than a token, and Japanese is slow to read in vain."""
            return len(part) if len(part) > limit else len(tokenizer.tokens(part))

        return filter(tokenizer.can_say, Segmenter(size, limit).split(text))


class _Tokenizer:
    def __init__(self, vocabulary: Vocabulary, shelf: TableStore, end: int) -> None:
        self._recipe, self._end = vocabulary.recipe, end
        self._transcribe = vocabulary.recipe.transcriber(shelf)
        self._known = lru_cache(_REMEMBERED)(self._known_symbols)
        # Of a symbol that is listed twice, NeMo uses the later id.
        self._ids = {each: n for n, each in enumerate(vocabulary.symbols, vocabulary.offset)}

    def tokens(self, text: str) -> list[int]:
        return [*(self._ids[each] for each in self._recipe.spaced(self._known(text))), self._end]

    def can_say(self, text: str) -> bool:
        return any(map(is_speakable, self._known(text)))

    def _known_symbols(self, text: str) -> list[str]:
        return [symbol for symbol in self._transcribe(text) if symbol in self._ids]
