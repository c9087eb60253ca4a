"""Rules for numbers that are identifiers: telephone numbers, versions, hosts and codes."""

import re

from mynah_cluster.text.languages.english.rules import END, START
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.identifiers import DIGIT_GROUPS, SERIAL, IdentifierCues, serial
from mynah_cluster.text.languages.rules import Match, Words, after, before, rewrite, rule

_COUNTED = re.compile(r" ?(?:%|[a-z]+s\b(?<! is)(?<! was)(?<! has)|people|m?[mgl]\b|k[mg]\b)")
_CUES = IdentifierCues(
    telephone=Words(
        """call called calling cell contact dial fax helpline hotline landline mobile
        phone reach reached ring tel telephone text whatsapp"""
    ),
    code=Words("*code confirmation cvv digits extension id otp password pin reference zip"),
    holder=Words(
        """account amex booking card case claim customer enter invoice mastercard
        member membership order policy reservation routing serial ticket tracking visa"""
    ),
    number=Words("number"),
    link=Words("is are was as reads"),
    ending=Words("ending ends"),
)


def _in_groups(text: str, say: Speller) -> str:
    groups = ", ".join(map(say.digits, re.findall(r"\d+", text)))
    return f"plus {groups}" if text.startswith("+") else groups


@rule(
    rf"{START}(?:(?:\+?1[ .-]?)?(?:\(\d{{3}}\) ?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}"
    r"|\+[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\) ?\d{1,8}|[ .-]\d{1,8}(?=[ .-]\d))(?:[ .-]\d{2,8}){1,5}"
    r"|\+[1-9]\d{7,14}|\+[1-9]\d{0,2} \d{7,12}"
    r"|(?:\(0\d{1,4}\)|0\d{1,4})(?:[ -]\d{3,8}){1,3}|\d{4}(?: \d{4}){3}|1-8\d\d(?=-[A-Z]))"
    rf"{END}(?!-\d)"
)
def _telephone(match: Match, say: Speller) -> str:
    return _in_groups(match[0], say)


@rule(rf"{START}(?<![-$£€])(?:\d{{3}}-\d{{4}}|\d{{5}}-\d{{4}}){END}(?!-\d)")
def _local_number(match: Match, say: Speller) -> str | None:
    """Read "555-0199", but not a range with round ends or a noun: "500-1000", "750-1250 words"."""
    first, _, second = match[0].partition("-")
    round_ends = first.endswith("0") and second.endswith("0") and second[0] != "0"
    return None if round_ends or _COUNTED.match(after(match)) else _in_groups(match[0], say)


@rule(rf"{START}(?<!\d-)\d++(?:-\d++){{2,}}+")
def _hyphenated(match: Match, say: Speller) -> str:
    if re.fullmatch(r"(?:[1-9]?\d-){2}[1-9]?\d", match[0]):  # a team's record
        return ", ".join(map(say.cardinal, match[0].split("-")))
    return _in_groups(match[0], say)


@rule(r"(?<![\d.])(?:(?<!\w)([vV])(?=\d)\d++(?:\.\d++)*+|\d++(?:\.\d++){2,}+)(\.x\b)?")
def _version_or_host(match: Match, say: Speller) -> str | None:
    parts = re.findall(r"\d+|x", match[0])
    if match[1] == "V" and len(parts) == 1:  # an engine, such as "V8"
        return None
    if len(parts) == 4 and not match[1] and all(len(part) <= 3 for part in parts):
        return " dot ".join(say.digits(part) or part for part in parts)
    words = " point ".join(part if part == "x" else say.number(part) for part in parts)
    return f"version {words}" if match[1] and "version" not in before(match, 9).lower() else words


@rule(
    r"\b((?i:pin|code|zip|otp|passcode|extension|id|account|ticket|order|invoice|serial|tracking)"
    rf"(?: number)?(?: is|:)? (?:number )?"
    rf"|[A-Z]{{2}} (?=\d{{5}})|(?i:call|dial) (?=(?:911|999|112|988)\b))"
    rf"(\d{{3,}}+)\b{END}(?![-/:]\d)"
)
def _labelled_code(match: Match, say: Speller) -> str | None:
    counted = _COUNTED.match(after(match)) and "number" not in match[1]
    return None if counted else match[1] + say.digits(match[2])


@rule(r"\b((?:[Vv]ersion|Python|iOS|macOS|Ubuntu|[Ss]ection|Figure|Table) \d++)\.([1-9]\d)\b")
def _minor_version(match: Match, say: Speller) -> str:
    return f"{match[1]} point {say.cardinal(match[2])}"


@rule(SERIAL)
def _hash_or_serial(match: Match, say: Speller) -> str | None:
    """Read a run of alternating letters and digits one character at a time."""
    return serial(match[0], say.digits)


@rule(DIGIT_GROUPS)
def _announced(match: Match, say: Speller) -> str | None:
    """Read digits that the words around them show to be a telephone number or a code."""
    is_counted = _COUNTED.match(after(match)) and not re.match(
        r" (?:as|expires|ends)\b", after(match)
    )
    if is_counted or not (_CUES.is_telephone(match) or _CUES.is_code(match)):
        return None
    return "(" * (match[0].count("(") > match[0].count(")")) + _in_groups(match[0], say)


# This comes before digits are grouped into thousands, which would make an amount of "482 913".
CUED_RULES = (rewrite(r"(?:\b[Nn]umber )?#(?=\d)", "number "), _announced)
RULES = (
    _hash_or_serial,
    _telephone,
    _local_number,
    _hyphenated,
    _version_or_host,
    _minor_version,
    _labelled_code,
)
