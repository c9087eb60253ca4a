"""Rules for units of measure. A symbol is a unit only after a number."""

import re

from mynah_cluster.text.languages.english.rules import (
    FRACTION,
    NUMBER,
    START,
    full_stop,
    is_attributive,
)
from mynah_cluster.text.languages.english.words import Speller, plural
from mynah_cluster.text.languages.rules import Match, after, any_of, before, rule

# Symbols, then the name; "(s)" marks where the plural goes if that is not the end.
_TABLE = """
km=kilometer; m=meter; cm=centimeter; mm=millimeter; μm=micrometer; nm=nanometer; mi=mile
yd yds=yard; ft=foot; in=inch; ha=hectare; kg kgs=kilogram; g=gram; mg=milligram
μg mcg=microgram; lb lbs=pound; oz=ounce; L l=liter; mL ml=milliliter; dL dl=deciliter
gal=gallon; qt=quart; tsp=teaspoon; tbsp Tbsp=tablespoon; ns=nanosecond; μs=microsecond
ms=millisecond; s sec secs=second; min mins=minute; h hr hrs=hour; wk wks=week; mo mos=month
yr yrs=year; mph=mile(s) per hour; kph kmh=kilometer(s) per hour; mpg=mile(s) per gallon
rpm RPM=revolution(s) per minute; bpm BPM=beat(s) per minute; fps FPS=frame(s) per second
psi=pound(s) per square inch; kB KB kb=kilobyte; MB=megabyte; GB gb=gigabyte; TB=terabyte
PB=petabyte; KiB=kibibyte; MiB=mebibyte; GiB=gibibyte; TiB=tebibyte; Mb=megabit; Gb=gigabit
kbps Kbps=kilobit(s) per second; Mbps=megabit(s) per second; Gbps=gigabit(s) per second
Hz=hertz; kHz=kilohertz; MHz=megahertz; GHz=gigahertz; W=watt; kW=kilowatt; MW=megawatt
GW=gigawatt; Wh=watt hour; kWh=kilowatt hour; MWh=megawatt hour; V=volt; mV=millivolt
kV=kilovolt; mA=milliamp; mAh=milliamp hour; Ω=ohm; kJ=kilojoule; cal=calorie; kcal=kilocalorie
Pa=pascal; hPa=hectopascal; kPa=kilopascal; mmHg=millimeter(s) of mercury; dB=decibel
hp=horsepower; px=pixel; pts=point; MP=megapixel; ppm=part(s) per million; mmol=millimole
°C ºC=degree(s) Celsius; °F ºF=degree(s) Fahrenheit; ° º=degree; %=percent; ‰=per mille
"""
_UNITS = {
    symbol: name
    for symbols, _, name in (entry.partition("=") for entry in re.split("; |\n", _TABLE))
    for symbol in symbols.split()
}
_UNITS |= {"fl oz": "fluid ounce", "fl. oz": "fluid ounce"}
_UNITS |= {"° C": _UNITS["°C"], "° F": _UNITS["°F"]}
_ALSO_IN_CAPITALS = "lb lbs oz kg kgs km cm ft mph mins hrs tbsp tsp"  # they can be nothing else
_UNITS |= {each.upper(): _UNITS[each] for each in _ALSO_IN_CAPITALS.split()}
_IRREGULAR = {"foot": "feet", "inch": "inches"}
_INVARIABLE = ("hertz", "horsepower", "percent", "mille")
_POWERS = {"²": "square ", "2": "square ", "³": "cubic ", "3": "cubic "}
_SCALES = {"k": "thousand", "K": "thousand", "M": "million", "B": "billion", "bn": "billion"}
_UNIT = any_of(*_UNITS)
_COUNTED_IN_MILLIONS = re.compile(r" (?:people|(?!across|towards)[a-z]{3,}s)\b")
_PERIODS = "second|minute|hour|day|night|week|month|year|person|user|seat|share|unit|item|serving"
_ABBREVIATED = "ft in lb lbs oz min mins hr hrs sec tsp tbsp yd mi gal yr yrs mo"
_DOTTED_UNIT = re.compile(
    rf"(?:[\d¼-¾⅐-⅞][ -]?(?:sq\.? ?)?|/){any_of(*_ABBREVIATED.split(), 'sq', 'fl')}$"
)


def _name(symbol: str, one: bool) -> str:
    name = _UNITS[symbol]
    if "(s)" in name:
        return name.replace("(s)", "" if one else "s")
    return name if one or name.endswith(_INVARIABLE) else _IRREGULAR.get(name, f"{name}s")


@rule(
    rf"{START}(?P<amount>{FRACTION}|{NUMBER})(?P<scale> (?:[mb]illion|thousand))?(?P<gap>[ -]?)"
    rf"(?P<square>sq\.? ?)?(?P<unit>{_UNIT})(?P<power>[²³]|(?<=m)[23])?"
    r"(?:(?<=[%°])|(?![^\W\d]|'\w|-(?![a-z]{3}|\d)|&))(?P<stop>\.(?![.\d]))?"
)
def _measure(match: Match, say: Speller) -> str | None:
    amount, unit = match["amount"], match["unit"]
    if not _is_unit(match):
        return None
    if unit == "m" and re.match(r" ago\b", after(match)):
        unit = "min"
    if unit == "m" and not match["gap"] and _COUNTED_IN_MILLIONS.match(after(match)):
        return f"{say.number(amount)} million"
    part_of_one = "/" in amount and not re.search("[ -]", amount)
    one = (amount == "1" and not match["scale"]) or match["gap"] == "-" or is_attributive(match)
    power = "square " if match["square"] else _POWERS.get(match["power"], "")
    stop = full_stop(match) if unit.lower() in _ABBREVIATED.split() else match["stop"] or ""
    name = _name(unit, one or part_of_one)
    return f"{say.number(amount)}{match['scale'] or ''} {power}{name}{stop}"


def is_symbol(word: str) -> bool:
    return word in _UNITS


def ends_in_one(text: str) -> bool:
    """Whether the text ends in a unit that may take a full stop, as in "6 ft. tall"."""
    return bool(_DOTTED_UNIT.search(text[-12:].lower()))


def _is_unit(match: Match) -> bool:
    """Tell "5 in" from "5 in a row", "30s" from "in her 30s", and "12 W" from "12 W Main"."""
    unit, following = match["unit"], after(match)
    if unit == "in":
        measured = re.match(r" (?:long|wide|tall|high|deep|thick|x|by \d)\b", following)
        abbreviated = match["stop"] and re.match(r" [a-z]|[,)]", following)
        return bool(measured or abbreviated or not match["gap"]) and not following[:1].isdigit()
    if unit == "s" and not match["gap"]:
        if match["amount"] in ("00", "50", "70", "80", "90"):
            return bool(re.search(r"\b(?:after|every|for|takes|took|wait|within) $", before(match)))
        return not re.search(
            r"(?:\b(?:the|his|her|my|your|their|early|late)|mid)[ -]$", before(match)
        )
    if unit in ("W", "V", "L") and match["gap"]:
        return not (match["stop"] and following) and not re.match(r" [A-Z\d]", following)
    return not following[:1].isdigit() or unit in ("h", "m", "ft", "°")


@rule(rf"(?<=[a-z]) ?/(?:({_UNIT})([²³])?|({_PERIODS}))\b(?![/'])(?:\.(?= [a-z]|,))?")
def _per(match: Match, say: Speller) -> str | None:
    """Read a slash as "per" after money or a measure, which earlier rules have spelled."""
    if not _AFTER_QUANTITY.search(before(match)):
        return None
    if match[0].endswith("s²"):
        return "per second squared"
    return f"per {match[3] or _POWERS.get(match[2], '') + _name(match[1], one=True)}"


_AFTER_QUANTITY = re.compile(
    r"(?:\d [a-z]+|(?:meter|gram|liter|byte|bit|mole|calorie|mile|hour|minute|dollar|cent|euro"
    r"|pound|rupee|ounce|gallon|watt)s?|feet|pence|yen)$"
)


@rule(rf"{START}(\d)(?:' ?|′ ?)(1[01]|\d)(?:\"|''|″|(?![\w']))")
def _height(match: Match, say: Speller) -> str:
    feet, inches = _name("ft", match[1] == "1"), _name("in", match[2] == "1")
    return f"{say.cardinal(match[1])} {feet} {say.cardinal(match[2])} {inches}"


@rule(rf"{START}({FRACTION}|{NUMBER})(?:″|\"(?= [a-z]))")
def _inches(match: Match, say: Speller) -> str | None:
    if match[0].endswith('"') and '"' in before(match, 200):  # it closes a quotation
        return None
    return f"{say.number(match[1])} {_name('in', match[1] == '1' or is_attributive(match))}"


@rule(rf"{START}(\d++) ?h ?(\d\d?) ?m\b")
def _duration(match: Match, say: Speller) -> str:
    return f"{match[1]} h {match[2]} min"


@rule(rf"{START}({NUMBER})({any_of(*_SCALES)})\b")
def _scaled(match: Match, say: Speller) -> str | None:
    """Read "10k" as ten thousand, but not labels: "4K" (a screen), "5K" (a race), "221B"."""
    label = re.search(r"(?i:apartment|flat|gate|room|seat|suite|unit) $", before(match))
    if label or match[0] in ("3M", "4K", "4k", "5K", "8K", "221B"):
        return None
    return f"{say.number(match[1])} {_SCALES[match[2]]}"


@rule(rf"{START}401\(?[kK]\)?(?!\w)")
def _pension(match: Match, say: Speller) -> str:
    return "four oh one K"


@rule(rf"{START}(\d,000|\d{{1,4}})'?s\b")
def _plural_number(match: Match, say: Speller) -> str:
    return plural(say.cardinal(match[1]))


@rule(rf"{START}(10|100|1,?000)'?s(?= of\b)")
def _multitude(match: Match, say: Speller) -> str:
    return plural(say.cardinal(match[1]).removeprefix("one "))


RULES = (_multitude, _height, _inches, _duration, _measure, _per, _pension, _scaled, _plural_number)
