"""Spell amounts that agree in gender with the next noun: "un perro", "eine Woche", "media taza".

A noun's gender is guessed from its ending.
"""

import re

from mynah_cluster.text.languages.european.vocabularies import Vocabulary
from mynah_cluster.text.numerals import Locale, spelled

_FEMININE = {
    "de": r"(?!Name|Kunde|Junge|Ge|Ende|Auge)\w+(?:e|ung|[hk]eit|ion|schaft|tät)|Person|Frau|Nacht",
    "es": r"(?!(?:día|mapa|planeta|\w*(?:[eo]ma|grama))s?$)\w+(?:as?|[cs]i[oó]n(?:es)?|dad(?:es)?)"
    r"|vez|veces|mujer(?:es)?|(?:noche|parte|clase|calle)s?",
    "it": r"(?!\w*(?:ema|gramma)$)\w+(?:a|[sz]ione|tà)|notte|parte",
    "pt": r"(?!dia$)\w+a|colher",
}
_NOT_A_NOUN = {
    "de": r"[a-zäöü]\w*|Aber|Dann|D(?:as|er|ie)|E[rs]|Ich|Sie|Und|Wir",
    "es": r"[A-Z]\w*|\w|al|como|con|del?|e[lns]|entre|era|está|fue|ha|hasta|l[aeo]s?|más|menos|no"
    r"|para|pero|por|que|se|si|sin|sobre|son|tiene|igual",
    "it": r"[A-Z]\w*|\w|(?:a|da|de|ne|su)l(?:l[aeo]?)?|che|con|d[ai]|ed|era|ha|i[ln]|l[aeo]|ma"
    r"|meno|non|per|più|s[eiu]|sono|[ft]ra|uguale",
}
_LABEL = re.compile(
    r"(?i:\b(?:kapitel|seite|nummer|nr\.|platz|schritt|teil|gleis|uhr|capítulo|página|número|paso"
    r"|nivel|capitolo|pagina|numero|passo|livello)) $"
)
_DATE_ARTICLE = re.compile(r"(?i:\b(?:[av]o?m|bis|[ei]l|[dh]?al|del|le|du|au|dia|em|op)) $")
_ENDS_IN_ONE = re.compile(r"(?<![\w.,:'/-])(?<!\d )((?:[1-9]\d{0,3})?1)(?= ([^\W\d]++))")
_FRACTION = re.compile(r"(?<![\w.,:/-])(?:(\d{1,3}) )?(\d/\d)(?= ([^\W\d]++))")


def with_agreement(line: str, locale: Locale, vocabulary: Vocabulary) -> str:
    """Spell the fractions, and the numbers ending in 1, that come before a noun."""
    language = locale.language

    def is_feminine(noun: str) -> bool:
        return language in _FEMININE and bool(re.fullmatch(_FEMININE[language], noun[:40]))

    def fraction(match: re.Match[str]) -> str:
        forms = vocabulary.fractions.get(match[2])
        if not forms or _DATE_ARTICLE.search(_before(match)):
            return match[0]
        words = forms[-1] if is_feminine(match[3]) else forms[0]
        return f"{match[1]} {vocabulary.signs['&']} {words}" if match[1] else words

    def one(match: re.Match[str]) -> str:
        number, noun = int(match[1]), match[2]
        is_count = not re.fullmatch(_NOT_A_NOUN[language], noun) and not _LABEL.search(
            _before(match)
        )
        if not is_count or noun in vocabulary.months.split() or (number > 1 and language != "es"):
            return match[0]
        if language == "de":
            return "eine" if is_feminine(noun) else "ein"
        if is_feminine(noun):
            return spelled(number, locale, "spellout-cardinal-feminine") or match[0]
        if language == "it" and re.match("s[^aeiou]|z|gn|ps", noun):  # "uno studente"
            return match[0]
        return spelled(number, locale, "spellout-cardinal-masculine") or match[0]

    line = _FRACTION.sub(fraction, line)
    return _ENDS_IN_ONE.sub(one, line) if language in _NOT_A_NOUN else line


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 12) : match.start()]
