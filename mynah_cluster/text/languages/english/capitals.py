"""Give English text in capitals its usual case."""

import re

from mynah_cluster.text.languages.capitals import recased
from mynah_cluster.text.languages.english import abbreviations, units
from mynah_cluster.text.languages.english.dates import MONTHS
from mynah_cluster.text.languages.english.roman import MONARCHS
from mynah_cluster.text.languages.rules import Words

# "US" is left out, since it may be the country.
_SHORT_WORDS = Words(
    """a act add age ago aid aim air all am an and any are arm art as ask at bad bag bar be bed bet
    big bit box boy bus but buy by can cap car cat cry cup cut day did die dig do dog dry due ear
    eat egg end eye fan far fat fee few fit fix fly for fun gas get go god got gun guy had has hat
    he her hey hi him his hit hot how ice if ill in is it its job joy key kid law lay led leg let
    lie lot low mad man map me men met mix my net new no nor not now odd of off oh oil old on one or
    our out own pay pen per pet put ran raw red run sad saw say sea see set she shy sin sir sit six
    sky so son tax tea ten the tie tip to too top toy try two up use van war was way we wet who why
    win won yes yet you zoo"""
)
_ORDINAL_SUFFIX = re.compile(r"(?:1ST|2ND|3RD|\dTH)\b")
_NAMES = Words(f"{' '.join(MONTHS)} Monday Tuesday Wednesday Thursday Friday Saturday Sunday")


def in_usual_case(line: str) -> str:
    line = recased(line, _SHORT_WORDS, _known, nouns=False)
    return _ORDINAL_SUFFIX.sub(lambda suffix: suffix[0].lower(), line)


def _known(word: str) -> str | None:
    if word in _NAMES or word in MONARCHS:
        return word.title()
    if word == "FT":  # more often feet than a fort
        return "ft"
    if len(word) > 2 and word not in _SHORT_WORDS and units.is_symbol(word.lower()):
        return word.lower()
    return abbreviations.usual_spelling(word)
