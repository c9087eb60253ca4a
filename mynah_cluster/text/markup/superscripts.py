"""Tell what HTML's `<sup>` stands for: a power, a word's ending, or a reference to a note."""

import re

_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
# Of ordinals, and of abbreviations such as M<sup>me</sup>.
_AFTER_A_NUMBER = re.compile("st|nd|rd|th|d|(?:[eè]re?|re|i?[eè]me|nde?|e|[dt]e|ste)s?", re.I)
_ABBREVIATION = re.compile(r"(?<!\w)(?:[CDMNPSn]|Sr|Dr|[IVXL]{1,6})\.?$")
_INDICATORS = {"o": "º", "a": "ª", "os": "ºs", "as": "ªs"}
_NOTE_MARK = re.compile(r"[\[(]?(?:[\d\s,;*†‡§¶–-]++|[a-z]|[ivx]{1,5}|TM|SM)[\])]?|\[.*\]")
_EXPONENT = re.compile(r"(?:[\d.]++|[a-z](?![a-z])|[-+*/() ])++")
_UNIT = r"[cdkmnμ]?m|ft|yd|mi|(?<=\d )in|(?<=\d)in|sec|sin|cos|tan|log"
# A short number, a unit, a variable, a product of variables, or a sum in brackets. A year is none.
_BASE = re.compile(
    rf"""(?:(?<![\w.,])\d{{1,2}}|\d\.\d+|(?<![^\W\d])(?:{_UNIT})
    |(?<![^\W\d])(?<!')(?:(?!I)[A-Za-zα-ω]|[a-dπ][rxyz](?<!by)|mc|mv|x[yz])
    |\w\ ?[-+*/]\ ?\w{{1,3}}\))$""",
    re.VERBOSE,
)
_LABEL = re.compile(r"(?:[a-z,] [A-Z][a-z]++|\b(?i:page|chapter|verse|pp?\.)) \d++$")  # "on May 5"


def rewritten(before: str, content: str) -> str:
    """Return the plain text for a superscript that follows the text `before`."""
    content = " ".join(content.split())
    if re.search(r"\d\.?$", before):
        if content in _INDICATORS:
            return _INDICATORS[content]
        if _AFTER_A_NUMBER.fullmatch(content):
            return content
    elif _ABBREVIATION.search(before) and content.isalpha() and content.islower():
        if content in _INDICATORS:
            return _INDICATORS[content]
        if len(content) > 1 or content == "r" or re.search("[IVX]$", before):
            return content
    is_base = _BASE.search(before) and not _LABEL.search(before)
    if _EXPONENT.fullmatch(content) and (is_base or re.fullmatch(r"-\d+", content)):
        if re.fullmatch(r"-?\d+", content):
            return content.translate(_RAISED)
        return f"^{content}" if re.fullmatch(r"-?[\w.]+", content) else f"^({content})"
    if not _NOTE_MARK.fullmatch(content):
        return f" {content} "
    # A number that starts a word is part of it, as in an isotope or a fraction.
    return content if content.isdigit() and re.search(r"\w $|\($", before) else ""
