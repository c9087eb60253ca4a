"""Convert a written sentence into the words that a model should speak."""

from dataclasses import dataclass

from mynah_cluster.text.characters import sayable, without_emoji
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.languages import english, international
from mynah_cluster.text.markdown import plain
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.pronunciations import Pronunciations

CONTEXT = 48  # characters; no rule looks further to either side


@dataclass(frozen=True)
class Verbalizer:
    """Applies the pronunciation list, and then a language's rules for numbers and symbols."""

    locale: Locale
    pronunciations: Pronunciations | None = None

    def verbalize(self, line: str) -> str:
        line = without_emoji(self.pronunciations.apply(line) if self.pronunciations else line)
        if not is_speakable(line):
            return ""
        if self.locale.language == "en":
            return sayable(english.in_words(line, self.locale))
        unread = international.unread_symbols(self.locale)
        return sayable(international.in_words(line, self.locale), keep=unread)

    def said_before_cut(self, before: str, after: str) -> str | None:
        """Return the spoken words before a cut, or None if the cut would change what is spoken."""
        before = before[-CONTEXT:]
        left, right, whole = map(self.verbalize, map(plain, (before, after, before + after)))
        apart, together = (each.replace(" ", "").lower() for each in (left + right, whole))
        return left if apart == together else None
