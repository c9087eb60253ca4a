"""Split and tokenise text in a worker, with the tables that `prepare` wrote."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mynah_cluster.engines.magpie.text.ipa import Ipa
from mynah_cluster.engines.magpie.text.languages import nearest, token_limit
from mynah_cluster.engines.magpie.text.settings import TextSettings, Vocabulary, load_vocabularies
from mynah_cluster.engines.magpie.text.tables import TableStore
from mynah_cluster.text.clean import is_speakable, unicode_form
from mynah_cluster.text.markup import ipa
from mynah_cluster.text.segments import Segmenter

_CACHED_TEXTS = 32  # a segment is tokenised when it is cut, and again when it is opened


def ipa_symbols(settings: TextSettings) -> tuple[tuple[str, str], ...]:
    """Return the languages whose tokenizers have IPA, each with its symbols."""
    vocabularies = load_vocabularies(Path(settings.folder))
    used = zip(settings.languages, (vocabularies[n] for n in settings.tokenizers), strict=True)
    return tuple(
        (tag, ipa.among("".join(symbol for symbol in each.symbols if len(symbol) == 1)))
        for tag, each in used
        if isinstance(each.recipe, Ipa)
    )


class FrontEnd:
    """The tokenizers of all languages. A `language` is a tag in any spelling; None is English."""

    def __init__(self, settings: TextSettings) -> None:
        folder = Path(settings.folder)
        vocabularies = load_vocabularies(folder)
        self._languages = settings.languages
        self._tokenizers = {
            tag: _Tokenizer(vocabularies[number], TableStore(folder, number), settings.end)
            for tag, number in zip(settings.languages, settings.tokenizers, strict=True)
        }

    def tokens(self, text: str, language: str | None = None) -> list[int]:
        """Return the ids, with the end token. As in NeMo, unknown characters are dropped."""
        return self._tokenizers[nearest(language, self._languages)].tokens(text)

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        """Cut a text into segments. Some may have no sound in the language: see `can_say`."""
        tag = nearest(language, self._languages)
        tokenizer, limit = self._tokenizers[tag], token_limit(tag)

        def size(part: str) -> int:
            # A character is nearly always a token or more, and tokenising Japanese is slow.
            return len(part) if len(part) > limit else len(tokenizer.tokens(part))

        return Segmenter(size, limit).split(text)

    def can_say(self, text: str, language: str | None = None) -> bool:
        """Return whether the language's tokenizer knows any letter of the text."""
        return self._tokenizers[nearest(language, self._languages)].can_say(text)


class _Tokenizer:
    """One vocabulary's mapping from text to ids."""

    def __init__(self, vocabulary: Vocabulary, store: TableStore, end: int) -> None:
        self._spec, self._end = vocabulary.recipe, end
        self._transcribe = vocabulary.recipe.transcriber(store)
        self._known = lru_cache(_CACHED_TEXTS)(self._known_symbols)
        # For a symbol that is listed twice, NeMo uses the later id.
        self._ids = {each: n for n, each in enumerate(vocabulary.symbols, vocabulary.offset)}

    def tokens(self, text: str) -> list[int]:
        return [*(self._ids[each] for each in self._spec.spaced(self._known(text))), self._end]

    def can_say(self, text: str) -> bool:
        return any(map(is_speakable, self._known(text)))

    def _known_symbols(self, text: str) -> list[str]:
        symbols: list[str] = []
        for index, part in enumerate(ipa.TRANSCRIBED.split(text)):
            symbols += self._given(part) if index % 2 else self._transcribe(part)
        return [symbol for symbol in symbols if symbol in self._ids]

    def _given(self, transcription: str) -> list[str]:
        """Return a transcribed word's symbols. Only the English dictionary is not espeak's."""
        is_english = isinstance(self._spec, Ipa) and self._spec.locale == "en-US"
        word = unicode_form(
            "NFC", transcription if is_english else ipa.as_espeak_writes(transcription)
        )
        return [
            x for each in word for x in (each if each in self._ids else unicode_form("NFD", each))
        ]
