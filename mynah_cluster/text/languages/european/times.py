"""Rules for times of day, durations and Bible verses, which are written alike."""

import re

from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    after,
    rule,
    word_after,
    word_before,
    words_after,
    words_before,
)

_HOUR, _MINUTE = r"(?:2[0-4]|[01]?\d)", r"[0-5]\d"
_CLOCK = rf"{_HOUR}(?:[:.hu]{_MINUTE}| ?h)?"
_HOURS, _MINUTES, _SECONDS = "duration-hour", "duration-minute", "duration-second"


def _amount(digits: str, unit: str, say: Speller) -> str:
    return f"{int(digits)} {say.inflected(say.unit(unit), str(int(digits)))}"


def _both(whole: str, large: str, part: str, small: str, say: Speller) -> str:
    """Return a duration such as "2 hours and 30 minutes"."""
    words = _amount(whole, large, say)
    return f"{words} {say.signs['&']} {_amount(part, small, say)}" if int(part) else words


def _is_measured(match: Match, say: Speller) -> bool:
    """Whether the digits are an amount, as in "um 2.50 Euro"."""
    word = word_after(match)
    is_unit = word in say.vocabulary.units or word in say.vocabulary.quantities
    return (is_unit and word not in say.cues.clock) or bool(re.match(" ?[%€$£°]", after(match)))


@rule(rf"{START}(\d{{1,3}})[:,]([1-9]\d{{0,2}})\b(?![:.,]\d)")
def _chapter_and_verse(match: Match, say: Speller) -> str | None:
    is_other = word_after(match) in say.cues.clock or _is_measured(match, say)
    is_verse = word_before(match) in say.cues.scripture and not is_other
    return f"{say.figure(match[1])}, {match[2]}" if is_verse else None


@rule(rf"{START}(\d{{1,3}}):({_MINUTE}) ?({LETTERS})\.?")
def _duration(match: Match, say: Speller) -> str | None:
    symbols, word = say.vocabulary.units, match[3]
    for large, small in ((_HOURS, _MINUTES), (_MINUTES, _SECONDS)):
        is_named = word in say.unit(large) or large in (symbols.get(word), symbols.get(f"{word}."))
        if is_named and word not in say.cues.clock:
            return _both(match[1], large, match[2], small, say) + say.full_stop(match)
    return None


@rule(rf"{START}({_CLOCK})(?: ?[-–] ?| ({LETTERS}(?: las?)?) )({_CLOCK})\b(?![.,:]\d)")
def _range(match: Match, say: Speller) -> str | None:
    """Join two times, and mark both as times where one of them shows it."""
    first, joint, last = match.groups()
    if joint and joint.split()[0] not in say.cues.range:
        return None
    if (first + last).isdecimal():  # "9-17 Uhr", which must be joined before its end is spelled
        is_hours = (
            word_after(match) in say.cues.clock and word_before(match) not in say.cues.between
        )
        return f"{first} {joint or say.signs['~']} {last}" if is_hours else None
    is_marked = re.search("[:hu]", first + last) or word_after(match) in say.cues.clock
    is_round = re.fullmatch(r"(?:\d+\.(?:[03]0|[14]5)){2}", first + last)
    has_cue = word_before(match) in say.cues.time or (is_round and not say.is_counted(match))
    if not (is_marked or has_cue) or _is_measured(match, say):
        return None
    if not joint and first.isdecimal() and last.endswith("h"):  # "2-3 h" is any range
        return None
    return f"{first.replace('.', ':')} {joint or say.signs['until']} {last.replace('.', ':')}"


@rule(
    rf"{START}(?P<hour>{_HOUR})(?:(?P<mark>[:.hHu]| h )(?P<minute>{_MINUTE})"
    rf"(?::(?P<second>{_MINUTE})Z?|(?P<minutes> ?min\b|m\b))?)?(?![:.,]?\d)"
    rf"(?: ?(?P<half>[AaPp])(?:\. ?[Mm]\b\.?|[Mm]\b)| ?(?P<word>{LETTERS}))?"
)
def _time(match: Match, say: Speller) -> str | None:
    word, mark = match["word"] or "", (match["mark"] or "").strip().lower()
    if not (mark or match["half"] or word in say.cues.clock):
        return None
    has_period = bool(match["half"] and say.vocabulary.day_periods) and int(match["hour"]) <= 12
    has_clock, has_cue = word in say.cues.clock, word_before(match) in say.cues.time
    rest = "" if has_clock or has_period else match[0][len(_figures(match)) :]
    if not (has_period or _is_time(match, say, has_clock, has_cue)):
        return None
    is_duration = match["minutes"] or "{hours}" not in say.vocabulary.time
    if mark == "h" and is_duration and not has_cue:
        return _both(match["hour"], _HOURS, match["minute"], _MINUTES, say) + rest
    words = _clock(match, say, names_hours=(has_clock or mark == "h"))
    if int(match["second"] or 0):
        words += f" {say.signs['&']} {_amount(match['second'], _SECONDS, say)}"
    if has_period:
        hour = int(match["hour"]) % 12 + 12 * (match["half"] in "Pp")
        periods = say.vocabulary.day_periods
        words += f" {periods[max(each for each in periods if each <= hour)]}{say.full_stop(match)}"
    return words + " " * rest[:1].isalpha() + rest


def _figures(match: Match) -> str:
    """Return the time without the word after it."""
    end = max(match.end(name) for name in ("hour", "minute", "second", "minutes"))
    return match.string[match.start() : end]


def _is_time(match: Match, say: Speller, has_clock: bool, has_cue: bool) -> bool:
    word = match["word"] or ""
    if not match["mark"]:  # "18 h" is a time after "um", and else a duration
        is_unit = word in say.vocabulary.units or word in say.unit(_HOURS)
        return has_clock and (has_cue or not is_unit)
    if match["mark"] == ".":
        is_amount = word in say.vocabulary.units or word in say.vocabulary.quantities
        return has_clock or (has_cue and not is_amount and not _is_measured(match, say))
    is_score = say.cues.score.any_of([*words_before(match), word, *words_after(match)[:2]])
    return has_clock or has_cue or not is_score or match["minute"][0] == "0"


def _clock(match: Match, say: Speller, names_hours: bool) -> str:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    fields = {
        "hour": say.cardinal(hour, "hour"),
        "hours": say.inflected(say.unit(_HOURS), str(hour)),
        "minute": say.cardinal(minute, "minute"),
    }
    template = say.vocabulary.time if minute else say.vocabulary.full_hour
    if names_hours and template == "{hour}":
        template = "{hour} {hours}"
    return template.format(**fields)


RULES = (_chapter_and_verse, _duration, _range, _time)
