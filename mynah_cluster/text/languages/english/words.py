"""Spell strings of digits in English."""

from dataclasses import dataclass

from mynah_cluster.text.numerals import CARDINAL, YEAR, Locale, spelled

_ENGLISH = Locale("en", "")
_MONTH_FIRST_REGIONS = ("", "US", "CA", "PH")
_MAX_CARDINAL_DIGITS = 15  # up to the trillions
_DENOMINATORS = {"2": ("half", "halves"), "4": ("quarter", "quarters")}


@dataclass(frozen=True)
class Speller:
    """Spells digits as a cardinal, ordinal, year, decimal or fraction, in a region's style."""

    locale: Locale

    @property
    def british(self) -> bool:
        """Whether the day comes before the month, and "and" follows "hundred"."""
        return self.locale.region not in _MONTH_FIRST_REGIONS

    def cardinal(self, digits: str) -> str:
        return self._by_rules(digits, CARDINAL)

    def ordinal(self, digits: str) -> str:
        return self._by_rules(digits, "spellout-ordinal")

    def digits(self, digits: str) -> str:
        return " ".join(spelled(int(each), _ENGLISH) or "" for each in digits if each.isdecimal())

    def year(self, digits: str) -> str:
        if len(digits) == 2:
            return self.pair(digits)
        if 2000 < int(digits) < 2010:
            return self.cardinal(digits)
        return (spelled(int(digits), _ENGLISH, YEAR) or "").replace("oh-", "oh ")

    def pair(self, digits: str) -> str:
        """Spell two digits as in the minutes of a time: "oh five", "thirty"."""
        return f"oh {self.cardinal(digits)}" if digits[0] == "0" else self.cardinal(digits)

    def number(self, figure: str) -> str:
        """Spell a whole number, decimal or fraction: "1,200", "0.5", ".5", "3/4", "1 1/2"."""
        if "/" in figure:
            return self._fraction(figure)
        whole, point, decimals = figure.partition(".")
        words = self.digits(whole) if whole.startswith("0") else whole and self.cardinal(whole)
        return f"{words} point {self.digits(decimals)}".lstrip() if point else words

    def _fraction(self, figure: str) -> str:
        whole, _, fraction = figure.replace("-", " ").rpartition(" ")
        top, _, bottom = fraction.partition("/")
        nth = self.ordinal(bottom).removeprefix("one ")
        one, many = _DENOMINATORS.get(bottom, (nth, f"{nth}s"))
        if top != "1":
            part = f"{self.cardinal(top)} {many}"
        else:
            part = f"{'one' if not whole else 'an' if one[0] == 'e' else 'a'} {one}"
        return f"{self.cardinal(whole)} and {part}" if whole else part

    def _by_rules(self, digits: str, rules: str) -> str:
        digits = digits.replace(",", "")
        if len(digits) > _MAX_CARDINAL_DIGITS:
            return self.digits(digits)
        words = spelled(int(digits), _ENGLISH, f"{rules}-verbose" if self.british else rules)
        return words.replace(",", "") if words else self.digits(digits)


def plural(words: str) -> str:
    """Return the plural of a spelled number: "nineties", "sixes"."""
    if words.endswith("y"):
        return f"{words[:-1]}ies"
    return f"{words}es" if words.endswith("x") else f"{words}s"
