"""Decline German numbers. The other languages here have no case."""

import re
from itertools import dropwhile, takewhile

from mynah_cluster.text.languages.european.speller import Speller
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    Words,
    after,
    word_after,
    words_before,
)

_PREPOSITIONS = {
    "dative": Words(
        "ab an aus außer bei binnen hinter in mit nach neben seit unter von vor zu zwischen"
    ),
    "accusative": Words("auf bis durch für gegen ohne um über"),
    "genitive": Words("anlässlich aufgrund außerhalb innerhalb statt trotz während wegen"),
}
_TAKE_AN_OBJECT = Words(
    """habe hast hat haben habt hatte hatten hätte gibt gab dauert dauern dauerte kostet kosten
    kostete brauche brauchst braucht brauchen benötige benötigt benötigen erhalten erhält bekommen
    bekommt bekommst möchte möchten nimm nehme nehmen wiegt misst enthält kaufe kaufte warte warten
    bleibe bleibt bleiben zahlen zahlt zahle spart sparen buche buchen bestelle gib geben füge fügen
    belegte erreichte feiert feierte wartet wartete blieb blieben brauchte bekam erhielt fand sucht
    suche suchen trank aß bestellte reserviere reservieren finde finden"""
)
_ADVERBS = Words(
    "circa etwa fast gut höchstens je jeweils knapp maximal mindestens noch nur rund ungefähr"
)
# The strong endings of an adjective, by gender.
_ENDINGS = {
    "nominative": {"masculine": "er", "feminine": "e", "neuter": "es"},
    "accusative": {"masculine": "en", "feminine": "e", "neuter": "es"},
    "dative": {"masculine": "em", "feminine": "er", "neuter": "em"},
    "genitive": {"masculine": "es", "feminine": "er", "neuter": "es"},
}
_DETERMINER = re.compile(
    "(?P<mixed>[dkms]?ein|ihr|unser|euer|eur)(?P<ending>e[mnrs]?)?|(?:dies|jed|jen)(?P<weak>e[mnrs]?)"
    "|(?P<oblique>am|im|vom|zu[mr]|beim|de[mns])|d(?:er|ie|as)|(?:an|auf|für|in|um)s"
)
_JOINTS = Words(". , und oder bis sowie beziehungsweise")


def _governed(word: str) -> str | None:
    """Return the case that a preposition takes, or None for another word."""
    return next((case for case, listed in _PREPOSITIONS.items() if word in listed), None)


def _case(earlier: list[str]) -> str:
    """Guess the case of a noun phrase from the words before it, the nearest first."""
    word = next(dropwhile(_ADVERBS.__contains__, earlier))
    if case := _governed(word):
        return case
    clause = takewhile(lambda each: each not in ":;(", earlier)
    return "accusative" if _TAKE_AN_OBJECT.any_of(clause) else "nominative"


def counted_noun(match: Match, say: Speller) -> tuple[str, str]:
    """Return the noun after a number or "", and the ending of an adjective between them."""
    ending = ""
    words = re.findall(rf"{LETTERS}|\S", re.sub(r"\b\w++-\b", "", after(match, 60)))  # "E-Mail"
    for word in words[:3] if word_after(match) else ():
        if say.is_noun(word) or word in say.cues.ranked:
            return word, ending
        adjective = re.fullmatch(r"[a-zäöü]\w{2,}?(e[mnrs]?)", word)
        if not adjective or word in say.grammar.function_words:
            break
        ending = adjective[1]
    return "", ""


def one(match: Match, say: Speller, half: bool = False) -> str | None:
    """Spell 1, or one half, before a noun: "einer Stunde", "ein halbes Jahr"."""
    noun, adjective = counted_noun(match, say)
    if not noun:
        return None
    case = _case(words_before(match))
    gender = {"e": "feminine", "er": "masculine", "es": "neuter"}.get(adjective, say.gender(noun))
    if adjective == "en" and case in ("nominative", "accusative"):
        case, gender = "accusative", "masculine"
    elif adjective in ("e", "er", "es"):
        case = "nominative"
    ending = _ENDINGS[case][gender]
    is_direct = case == "nominative" or (case == "accusative" and gender != "masculine")
    article = "ein" if is_direct and gender != "feminine" else f"ein{ending}"
    return f"{article} halb{ending if is_direct else 'en'}" if half else article


def declined_unit(name: str, match: Match) -> str:
    """Give "Kilometer" its dative plural, unless it measures a noun, as in "mit 2 Liter Milch"."""
    earlier = [word.lower() for word in words_before(match)]
    is_dative = _case(earlier) == "dative" and earlier[:2] != ["zu", "bis"]
    if not is_dative or word_after(match)[:1].isupper():
        return name
    return re.sub(r"^\w*(?:[Mm]eter|[Ll]iter)\b", r"\g<0>n", name)


def ordinal(number: int, match: Match, say: Speller) -> str | None:
    """Spell a number with a full stop as an ordinal, unless that stop only ends a sentence."""
    later = re.match(rf"(?:(?:,| {LETTERS}) \d{{1,3}}\.)++| ?", after(match, 40))
    noun = re.match(rf" ?({LETTERS})|", after(match, 60)[later.end() if later else 0 :])
    word = (noun[1] if noun else None) or ""
    earlier = words_before(match)
    if earlier[0] in say.cues.label and not (say.month(word) or word in say.cues.ranked):
        return None
    # In "vom 3. Mai bis 5. Juni", both follow "vom".
    lead = list(
        dropwhile(lambda each: each in _JOINTS or each.isdecimal() or say.month(each), earlier)
    )
    is_listed = any(map(str.isdecimal, earlier[: len(earlier) - len(lead)]))
    if is_listed or (say.month(word) and lead[0] in say.vocabulary.abbreviations.weekdays.values()):
        earlier = lead if is_listed else lead[1:]
    determiner = _DETERMINER.fullmatch(earlier[0].lower())
    is_known = bool(say.month(word)) or word in say.cues.ranked
    if say.ends_sentence(match) and not is_known:
        if not (determiner and (determiner["oblique"] or determiner[0] == "der")):
            return None
        return f"{say.ordinal(number)}{'n' * bool(determiner['oblique'])}."
    if not (determiner or is_known or word[:1].islower()):
        return None
    gender = "masculine" if say.month(word) or not say.is_noun(word) else say.gender(word)
    if determiner:
        ending = _after_determiner(determiner, earlier[1:], gender, word)
    elif say.month(word):
        ending = "en" if _governed(earlier[0]) else "er"
    else:
        ending = _ENDINGS[_governed(earlier[0]) or "nominative"][gender]
    return say.ordinal(number).removesuffix("e") + ending


def _after_determiner(determiner: Match, earlier: list[str], gender: str, noun: str) -> str:
    if determiner["mixed"] and not determiner["ending"]:
        return "es" if gender == "neuter" else "er"
    if determiner[0].lower() in ("der", "dieser", "jeder", "jener"):
        is_genitive = gender == "feminine" and determiner[0].lower() != "jeder"
        return "en" if _governed(earlier[0]) or is_genitive else "e"
    if determiner[0] == "die" and noun.endswith("en"):  # a plural
        return "en"
    is_oblique = determiner["oblique"] or (determiner["ending"] or "e") != "e"
    return "en" if is_oblique or determiner["weak"] in ("em", "en") else "e"


def regnal(number: int, gender: str, match: Match, say: Speller) -> str:
    """Spell the numeral after a monarch's name, as in "unter Ludwig dem Vierzehnten"."""
    name, *earlier = words_before(match)
    is_genitive = name not in say.cues.kings and name not in say.cues.queens
    # The preposition comes before any titles and other names.
    lead = next(
        each for each in earlier if not each.istitle() or each in say.grammar.function_words
    )
    case = "genitive" if is_genitive else _governed(lead) or "nominative"
    ending = _ENDINGS[case][gender]
    is_weak = ending != "e" and case != "nominative"
    article = "die" if ending == "e" else f"d{ending}"
    return f"{article} {say.ordinal(number).title()}{'n' * is_weak}{say.full_stop(match)}"
