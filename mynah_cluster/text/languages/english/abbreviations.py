"""Expand abbreviations, whose full stops would otherwise end a sentence."""

import re

from mynah_cluster.text.languages.english.dates import SHORT_MONTHS
from mynah_cluster.text.languages.english.rules import full_stop
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import Match, after, any_of, before, rewrite, rule


def _table(entries: str) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in entries.split())
    return {short: full.replace("_", " ") for short, _, full in pairs}


_TITLES = _table(
    """Mr=Mister Mrs=Missus Ms=Miz Mx=Mix Messrs=Messieurs Prof=Professor Rev=Reverend Fr=Father
    Hon=Honorable Pres=President Gov=Governor Sen=Senator Rep=Representative Gen=General
    Col=Colonel Maj=Major Capt=Captain Lt=Lieutenant Sgt=Sergeant Cpl=Corporal Adm=Admiral
    Det=Detective Insp=Inspector Supt=Superintendent Mt=Mount Ft=Fort"""
)
_BEFORE_NUMBER = _table(
    """no=number nos=numbers vol=volume vols=volumes ch=chapter chap=chapter sec=section fig=figure
    figs=figures eq=equation p=page pp=pages para=paragraph art=article ext=extension apt=apartment
    ste=suite rm=room tel=telephone ca=circa c=circa est=established ver=version ep=episode
    ref=reference max=maximum min=minimum"""
)
# These introduce what follows, so their full stop never ends a sentence.
_LEADING = _table(
    "e.g=for_example i.e=that_is cf=compare viz=namely vs=versus a.k.a=also_known_as incl=including"
)
_TRAILING = _table(
    """etc=et_cetera approx=approximately dept=department govt=government misc=miscellaneous
    avg=average appt=appointment Jr=Junior Sr=Senior Esq=Esquire Inc=Incorporated Ltd=Limited
    Corp=Corporation Co=Company Bros=Brothers Univ=University Assn=Association Ave=Avenue
    Blvd=Boulevard Rd=Road Ln=Lane Hwy=Highway Pkwy=Parkway Sq=Square Ph.D=PhD"""
)
_SLASHED = _table(
    "w/o=without w/=with b/c=because c/o=care_of n/a=not_applicable 24/7=twenty-four_seven"
)
_WEEKDAYS = _table(
    """Mon=Monday Tue=Tuesday Tues=Tuesday Wed=Wednesday Thu=Thursday Thur=Thursday Thurs=Thursday
    Fri=Friday Sat=Saturday Sun=Sunday"""
)
_WEEKDAY = any_of(*_WEEKDAYS)
_IN_LOWER_CASE = {*_TRAILING, *_LEADING, *_BEFORE_NUMBER} - {"art", "c", "ca", "est", "no", "p"}
_TITLE_OR_ROAD = {"St": ("Saint", "Street"), "Dr": ("Doctor", "Drive")}
_MAX_ABBREVIATION_LENGTH = max(map(len, [*_TITLES, *_TRAILING]))
_OPENERS = (
    "(?:A|An|After|And|As|At|But|For|From|He|Her|Here|His|How|However|I|If|In|It|Its|My|Now|On|Our"
    "|Please|She|So|That|The|Their|Then|There|These|They|This|Turn|We|What|When|You|Your)\\b"
)
_NEW_SENTENCE = re.compile(rf"[\"')]*+(?:$| [\"']?{_OPENERS})")
_STREET_NAME = re.compile(rf"(?:\b(?!{_OPENERS})(?<= )[A-Z][a-z]+|\d(?:st|nd|rd|th)) $")
_ADDRESS = re.compile(r"(?:\d (?:[A-Z][a-z]*\.? ){1,3}|\b(?:High|Main|Wall) )$")


def _match_case(written: str, words: str) -> str:
    return words[0].upper() + words[1:] if written[0].isupper() else words


def _stop_before_opener(match: Match) -> str:
    """Keep the full stop only before a word such as "The", as another capital may be a name."""
    return "." if match[0].endswith(".") and _NEW_SENTENCE.match(after(match)) else ""


@rule(rf"\b(?:({any_of(*_TITLES)})\.(?= ?[A-Z]| and M| [dv][aeo]n? )|(Mrs?|Ms|Prof|Mt)(?= [A-Z]))")
def _title(match: Match, say: Speller) -> str:
    return _TITLES[match[1] or match[2]]


@rule(rf"\b(MRS?|DR|PROF)\.(?= (?!{_OPENERS})[A-Z])")
def _title_in_capitals(match: Match, say: Speller) -> str:
    return f"{match[1].title()}."


@rule(r"\b(St|Dr)\b(?!-)\.?")
def _saint_or_street(match: Match, say: Speller) -> str:
    title, road = _TITLE_OR_ROAD[match[1]]
    name_follows = re.match(" ?[A-Z]", after(match)) and not _NEW_SENTENCE.match(after(match))
    initial_follows = re.match(r" [A-Z]\.", after(match))
    if initial_follows or (name_follows and not _ADDRESS.search(before(match, 40))):
        return title
    if match[1] == "Dr" and not _STREET_NAME.search(before(match)):
        return title + _stop_before_opener(match)
    return road + full_stop(match)


def _may_label_number(text: str, last_word: str) -> bool:
    """Whether the word may label a number. Not in "I said no. 5 is" or "5 min. 3 times"."""
    is_a_word = re.search(r"\d (?:min|max|sec|p)$|\b(?:said|says?|is|was|or) no$", text)
    return not is_a_word and last_word not in ("C", "P", "Max", "art")


@rule(rf"(?<![\w.'])((?ai:{any_of(*_BEFORE_NUMBER)}))\. ?(?=\d)")
def _before_number(match: Match, say: Speller) -> str | None:
    if not _may_label_number(before(match) + match[1], match[1]):
        return None
    return _match_case(match[1], _BEFORE_NUMBER[match[1].lower()])


@rule(rf"(?<![\w.])((?=[A-Za-z][.a-z])(?ai:{any_of(*_LEADING)}))\b\.?")
def _leading(match: Match, say: Speller) -> str:
    return _match_case(match[1], _LEADING[match[1].lower()])


_TRAILING_FORMS = {short.title(): full.title() for short, full in _TRAILING.items()} | _TRAILING


@rule(rf"\b({any_of(*_TRAILING_FORMS)})(?:\.|\b(?<!Co)(?! Maria))(?!\w)")
def _trailing(match: Match, say: Speller) -> str:
    stop = full_stop(match) if match[1].islower() else _stop_before_opener(match)
    return _TRAILING_FORMS[match[1]] + stop


@rule(r"\bet al\.")
def _and_others(match: Match, say: Speller) -> str:
    return "and others" + full_stop(match)


@rule(rf"(?<![\w/])((?ai:{any_of(*_SLASHED)}))(?![\w/])")
def _slashed(match: Match, say: Speller) -> str:
    return _SLASHED[match[1].lower()]


@rule(rf"\b({_WEEKDAY})(?:\.? ?[-–] ?({_WEEKDAY})\b|\b\.?(?=,? (?:\d|[A-Z][a-z]{{2,8}}\.? \d)))")
def _weekday(match: Match, say: Speller) -> str | None:
    if match[2]:
        return f"{_WEEKDAYS[match[1]]} to {_WEEKDAYS[match[2]]}"
    return None if before(match, 4).lower() == "the " else _WEEKDAYS[match[1]]


@rule(rf"\b({any_of(*SHORT_MONTHS, *_WEEKDAYS)})\.(?=,| [a-z])")
def _day_or_month_mid_sentence(match: Match, say: Speller) -> str:
    return SHORT_MONTHS.get(match[1]) or _WEEKDAYS[match[1]]


@rule(r"(?<![\w.])(?:(?:[A-Z]\.){2,8}+|(?<!\d )[ap]\.m\.)(?!\w)")
def _dotted_capitals(match: Match, say: Speller) -> str:
    return match[0].replace(".", "").upper() + _stop_before_opener(match)


_ABBREVIATION = re.compile(
    rf"(?<![\w'])(?:{any_of(*_TITLES, *_TRAILING_FORMS, *_WEEKDAYS, *SHORT_MONTHS, 'St', 'Dr')}"
    rf"|(?i:{any_of(*_LEADING)})|(?P<label>(?i:{any_of(*_BEFORE_NUMBER)}))|et al)$"
)


def usual_spelling(word: str) -> str | None:
    """Return an abbreviation that was written in capitals as these rules know it."""
    if word.lower() in _IN_LOWER_CASE:
        return word.lower()
    tables = (_TITLES, _TRAILING, _WEEKDAYS, SHORT_MONTHS, _TITLE_OR_ROAD)
    return word.title() if any(word.title() in table for table in tables) else None


def ends_in_one(text: str) -> bool:
    """Whether the text ends in an abbreviation that these rules expand."""
    if (word := text[-_MAX_ABBREVIATION_LENGTH:].rpartition(" ")[2]).isupper():
        text = text.removesuffix(word) + (usual_spelling(word) or word)
    short = _ABBREVIATION.search(text, max(0, len(text) - _MAX_ABBREVIATION_LENGTH))
    return bool(short and (not short["label"] or _may_label_number(text[-32:], short["label"])))


RULES = (
    _title_in_capitals,
    _title,
    _saint_or_street,
    _before_number,
    _leading,
    _trailing,
    _and_others,
    _slashed,
    _weekday,
    _day_or_month_mid_sentence,
    _dotted_capitals,
    rewrite(r"(?<=[a-z]) v\. (?=[A-Z])", " versus "),
)
