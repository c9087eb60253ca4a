"""Phonemise English: by the lexicon, with weak forms, and by espeak for unlisted words."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from mynah_cluster.engines.kokoro.phonemes import heteronyms, ipa, stress
from mynah_cluster.engines.kokoro.phonemes.lexicon import Lexicon, split_clitic
from mynah_cluster.engines.kokoro.phonemes.tokens import Token

_SYMBOLS = {"%": "percent", "&": "and", "+": "plus", "@": "at", ".": "dot", "-": "minus"}
# The parts of "well-known", "iPhone" and "XMLParser".
_PART = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^A-Z-]+")
_PRONOUNCEABLE = re.compile(r"(?=.{5})(?:[^AEIOUY]{0,3}[AEIOUY]+){2,}[^AEIOUY]{0,3}")
# Any other two capitals are letters.
_SHORT_WORDS = frozenset(["BE", "DO", "GO", "IF", "IS", "ME", "MY", "NO", "OF", "SO", "UP", "WE"])
_TRANSPARENT_MARKS = "“”()"


class English:
    """Phonemises American or British English."""

    def __init__(self, folder: Path, is_british: bool) -> None:
        self.lexicon = Lexicon(folder, is_british)
        self._is_british = is_british

    def read(self, tokens: Sequence[Token]) -> list[str]:
        """Return each token's phonemes."""
        words = ["" if token.kind == "mark" else token.text.lower() for token in tokens]
        written = [token.text for token in tokens if token.kind == "word"]
        all_caps = all(map(str.isupper, written)) and sum(len(each) > 1 for each in written) > 1
        sounds = [token.text for token in tokens]
        # Backwards, since a function word's form depends on the sound after it.
        following = ""
        for place, token in reversed(list(enumerate(tokens))):
            if token.kind == "mark":
                following = following if token.text in _TRANSPARENT_MARKS else ""
                continue
            tags = (*(() if following else ("None",)), *heteronyms.tags(words, place))
            if token.kind == "word":
                text = words[place] if all_caps and token.text != "I" else token.text
                if text == "A" and _is_letter(tokens, place):
                    found = self._spelled(text)
                else:
                    found = _weak_form(text, following, tags) or self._word(text, tags)
            elif token.kind == "initials":
                stem, clitic = split_clitic(token.text)
                found = self._inflected(self._spelled(stem), clitic)
            else:
                found = self._word(_SYMBOLS.get(token.text, token.text), ())
            sounds[place] = found.translate(ipa.TRAINED_AS)
            following = found.lstrip(stress.PRIMARY + stress.SECONDARY)[:1] or following
        return sounds

    def _word(self, word: str, tags: Sequence[str]) -> str:
        if len(word) == 1 and word.isascii() and word.isalpha():
            return self._spelled(word)
        if word.isupper() and word.isascii() and word.isalpha():
            return self._capitals(word)
        if word.isupper() and "'" in word and (found := self.lexicon.exact(word.lower())):
            return stress.primary(found)
        if found := self.lexicon.find(word, tags) or self.lexicon.find(_unaccented(word), tags):
            return found if word.islower() else stress.at_least_secondary(found)
        stem, clitic = split_clitic(word)
        if not clitic and word.endswith("s") and word[:-1].isupper() and len(word) > 2:
            stem, clitic = word[:-1], "s"  # "GPUs"
        if clitic:
            return self._inflected(self._word(stem, ("NOUN",)), clitic)
        parts = _PART.findall(word) if word[0].isalpha() else []
        if len(parts) == 2 and len(parts[0]) == 1 and "'" not in word:  # "iPhone", "X-ray"
            return self._part(parts[0]) + stress.lowered(self._part(parts[1]))
        if len(parts) > 1 and "'" not in word[:2]:
            return stress.compound([self._part(part) for part in parts])
        return _by_espeak(word, self._is_british)

    def _part(self, part: str) -> str:
        return {"a": "ɐ", "the": "ðə", "to": "tə"}.get(part) or self._word(part, ())

    def _capitals(self, word: str) -> str:
        """Phonemise an acronym, or a word in capitals for emphasis."""
        if word in _SHORT_WORDS:
            return stress.primary(self._word(word.lower(), ()))
        if found := self.lexicon.exact(word, ("NOUN",)):
            return stress.primary(found)
        is_abbreviation = self.lexicon.exact(word) is not None  # "US" and "IT"
        if not is_abbreviation and len(word) > 2:
            look_up = self.lexicon.find if len(word) > 4 else self.lexicon.exact
            if found := look_up(word.lower()):
                return stress.primary(found)
        if _PRONOUNCEABLE.fullmatch(word):
            return _by_espeak(word.lower(), self._is_british)
        return self._spelled(word)

    def _spelled(self, letters: str) -> str:
        """Phonemise letter by letter, with the stress on the last."""
        names = (
            self.lexicon.exact(letter) or _by_espeak(letter, self._is_british)
            for letter in letters.upper().replace(".", "")
        )
        return stress.primary(stress.lowered("".join(names)))

    def _inflected(self, phonemes: str, ending: str) -> str:
        return self.lexicon.inflected(phonemes, ending) if phonemes and ending else phonemes


def _weak_form(word: str, following: str, tags: Sequence[str]) -> str | None:
    """Return a function word's form before the phoneme `following`, which is empty at a pause."""
    # The model was trained on "to a" with the form that comes before a consonant.
    before_vowel = following not in ("", "ɐ") and following in stress.VOWELS
    match word:
        case "a" | "A":
            return "ɐ" if following else "ˈA"
        case "an" | "An":
            return "ɐn"
        case "am" if following:
            return "ɐm"
        case "I":
            return "ˌI"
        case "Ms":
            return "mˈɪz"
        case "the" | "The":
            return "ði" if before_vowel else "ðə"
        case "to" | "To" if following:
            return "tʊ" if before_vowel else "tə"
        case "in" | "In":
            return "ɪn" if following and "RP" not in tags else "ˈɪn"
    return None


def _is_letter(tokens: Sequence[Token], place: int) -> bool:
    """Return whether "A" is the letter, as in "plan A" and "A B C", and not the article."""
    if place and tokens[place - 1].kind != "mark":
        return True
    after = tokens[place + 1].text if place + 1 < len(tokens) else ""
    return len(after) == 1 or after in ("and", "or", "is", "to")


def _unaccented(word: str) -> str:
    if word.endswith(("é", "és")):  # "résumé" is not "resume"
        return word
    letters = unicodedata.normalize("NFD", word)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(maxsize=4096)
def _by_espeak(word: str, is_british: bool) -> str:
    return ipa.english(word, is_british)
