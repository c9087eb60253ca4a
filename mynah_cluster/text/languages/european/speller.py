"""The `Speller`, which answers what rules ask of a language, and the patterns that rules share."""

import re
from decimal import Decimal
from functools import lru_cache

from mynah_cluster.text.languages import cldr, figures
from mynah_cluster.text.languages.cldr import Forms
from mynah_cluster.text.languages.european.vocabularies import Vocabulary, forms, vocabulary_for
from mynah_cluster.text.languages.rules import LETTERS, Match, after, word_after
from mynah_cluster.text.numerals import CARDINAL, YEAR, Locale, spelled

START = r"(?=\d)(?<!\w)(?<!\d[.,:'/])"
END = r"(?![.,:/]?\d)"

_NEXT_SENTENCE = re.compile(rf"""["')\]]*+(?: ?$| ["'(¿¡]?({LETTERS}'?+)(?!\$))""")
_VOWEL = re.compile("(?i:[aeiouàâéèêîô]|h(?!aut|ér|ar|om|ui|am))")


class Speller:
    """Spells numbers and inflects nouns in one locale."""

    def __init__(self, locale: Locale, vocabulary: Vocabulary) -> None:
        self.locale, self.vocabulary = locale, vocabulary
        self.signs, self.grammar, self.cues = vocabulary.signs, vocabulary.grammar, vocabulary.cues
        self.months = vocabulary.months.split()

    def by_rules(self, number: int, rules: str = CARDINAL) -> str:
        return self._corrected(
            spelled(number, self.locale, rules) or self.digits(str(number)), rules
        )

    def _corrected(self, words: str, rules: str = CARDINAL) -> str:
        for name, pattern, replacement in self.grammar.corrections:
            if name == rules:
                words = re.sub(pattern, replacement, words)
        return words

    def cardinal(self, number: int, gender: str = "") -> str:
        """Spell a number as it is before a noun of a gender, or with none, as in counting."""
        agrees = number <= (self.grammar.agrees_up_to or number) or gender == "compound"
        return self.by_rules(number, self.grammar.cardinals.get(gender if agrees else "", CARDINAL))

    def ordinal(self, number: int, form: str = "masculine") -> str:
        rules = self.vocabulary.ordinals
        return self.by_rules(number, rules.get(form, rules["masculine"]))

    def digits(self, digits: str) -> str:
        return self._corrected(figures.digits(digits, self.locale) or "")

    def value(self, figure: str) -> int | None:
        return figures.value(figure, self.locale)

    def figure(self, figure: str) -> str:
        """Spell a whole number, a year or a decimal."""
        if (number := self.value(figure)) is None:
            together = self.grammar.decimals_together
            return self._corrected(figures.in_words(figure, self.locale, self.signs, together))
        # "Nineteen hundred" is also correct for a count.
        is_year = self.grammar.years_by_hundreds and figure.isdecimal() and 1100 <= number < 2000
        return self.by_rules(number, YEAR if is_year else CARDINAL)

    def month(self, word: str) -> str | None:
        """Return the month that a word names or abbreviates."""
        full = (name for name in self.months if name.lower() == word.lower())
        return next(full, self.vocabulary.abbreviations.months.get(word.lower()))

    def unit(self, unit: str) -> Forms:
        spoken = self.vocabulary.unit_names.get(unit)
        return forms(spoken) if spoken else cldr.unit_name(unit, self.locale)

    def is_noun(self, word: str) -> bool:
        """Whether a word after a number may be what the number counts."""
        has_its_case = word[:1].isupper() == self.grammar.capital_nouns
        is_listed = word in self.grammar.function_words or word in self.months
        return len(word) > 1 and has_its_case and not is_listed

    def is_plural(self, word: str) -> bool:
        return word.endswith(tuple(plural for plural, _ in self.grammar.singulars))

    def is_counted(self, match: Match) -> bool:
        """Whether a currency, a unit or a plural follows a match."""
        word = word_after(match)
        is_plural = self.is_noun(word) and (self.grammar.capital_nouns or self.is_plural(word))
        return is_plural or word in self.vocabulary.quantities

    def gender(self, noun: str) -> str:
        """Guess a noun's gender from the longest ending that is listed."""
        singulars = self.grammar.singulars
        stems = [
            noun,
            *(noun[: -len(many)] + one for many, one in singulars if noun.endswith(many)),
        ]
        genders = self.grammar.genders
        return max(genders, key=lambda name: max(map(genders[name].closeness, stems)), default="")

    def inflected(self, noun: Forms, amount: str) -> str:
        """Return the singular or the plural, as an amount such as "1,5" or "1/2" needs."""
        if "/" in amount:
            return noun[" " in amount]
        number: int | Decimal | None = self.value(amount)
        if number is None and re.fullmatch(r"\d[.,]\d{1,9}", amount):
            number = Decimal(amount.replace(",", "."))
        return noun[number is None or cldr.data(self.locale).plural_form(number) != "one"]

    def joined(self, word: str, following: str) -> str:
        """Join two words, with the first elided where it must be: "d'euros"."""
        if word in self.grammar.elisions and _VOWEL.match(following):
            return self.grammar.elisions[word] + following
        return f"{word} {following}".lstrip()

    def ends_sentence(self, match: Match, before_nouns: bool = False) -> bool:
        """Whether what follows a match looks like the start of a sentence, or is nothing.

        Where every noun has a capital, only a function word shows that, unless `before_nouns`.
        """
        following = _NEXT_SENTENCE.match(after(match))
        if not following or not (word := following[1]):
            return bool(following)
        may_be_a_noun = self.grammar.capital_nouns and word not in self.grammar.function_words
        return word[0].isupper() and (before_nouns or not may_be_a_noun)

    def full_stop(self, match: Match) -> str:
        """Return "." if an abbreviation's full stop also ends the sentence, and else ""."""
        return "." if match[0].endswith(".") and self.ends_sentence(match) else ""


@lru_cache(maxsize=256)
def speller_for(locale: Locale) -> Speller:
    return Speller(locale, vocabulary_for(locale))
