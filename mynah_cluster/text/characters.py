"""Standardise characters before text is spelled out, and remove unspeakable ones afterwards."""

import re
import unicodedata

from mynah_cluster.text.clean import cleaned

# Whole blocks of pictographs, so that emoji newer than Python's tables are covered too.
_PICTURE = "\U0001f000-\U0001faff\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\u3030\u303d\u3297\u3299"
_EMOJI_PARTS = "\ufe0e\ufe0f\u200d\u20e3\U000e0020-\U000e007f"
EMOJI = f"(?:[{_PICTURE}]|[^\\s\\w]\ufe0f)[{_PICTURE}{_EMOJI_PARTS}]*+"

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ´＇", "'")
    | dict.fromkeys("“”„‟«»＂", '"')
    | dict.fromkeys("‐‑‒−﹣－", "-")
    | dict.fromkeys("➔➜➝➞➡⟶⇒⟹", "→")
    | {"…": "...", "―": "—", "⁄": "/", "µ": "μ", "℃": "°C", "℉": "°F", "№": "No. "}
    | {"‼": "!", "⁉": "?", "🔟": "10", "ℹ": "💬"}  # Unicode classes the last emoji as a letter
)
# Ligatures, full-width ASCII but for East Asian punctuation, squared units, circled numbers, and
# the mathematical alphabets that people use as bold and italic, and the raised letters of "1ᵉʳ".
_STYLED = re.compile(
    "[\ufb00-\ufb06＃-＆＊＋．-９＜-＞＠-～￠-￦\u3380-\u33df\u2160-\u217f\U0001d400-\U0001d7ff]+|[①-⒛]"
    "|(?<=[0-9IVXM])[ᵃᵈᵉʰˡᵐⁿᵒʳˢᵗ]+"
)
_KEYCAP = re.compile("(?:([0-9])|[#*])\ufe0f?\u20e3")
_SOFT_HYPHEN_AT_LINE_END = re.compile("\xad(?=[\r\n])")
_NON_ASCII_DIGIT = re.compile(r"[^\D0-9]")

_EMOJI_RUN = re.compile(f"(?: ?{EMOJI})++")
_EMOTICON = re.compile(r"(?<!\S)(?:[:;]-?[()DP]|<3|\^_\^)(?=[.,!?]?(?: |$))")
_SEPARATOR = re.compile(r"[|•·‣▪●◦→←↔]+| [-=]+> ")
# Square brackets around a part of a sentence, not those of "a[0]" or around all of it.
_ASIDE = re.compile(r"(?<!\S)(?!^\[[^\[\]]*+\]\W*+$)\[([^\[\]]++)\](?!\w)")
_UNUSUAL = re.compile(r"""[^\w .,;:!?'"()\-]|_""")
_SILENT_PUNCTUATION = frozenset("#%&*/@[\\]{}_§¶†‡′″‰※")
_DASHES = re.compile(r"-{2,}|[–—]{2,}")
_REPEATED_MARK = re.compile(r"(\.\.\.)\.+|([!?,;:])\2+")
_EMPTY_PAIR = re.compile(r'\([ ,]*+\)|""')
_STRAY_SPACE = re.compile(r" (?=[,.)](?: |$))|(?<=\() ")
_LEADING_PUNCTUATION = re.compile(r"^(?:[,;:.!?) 。！？」』）]|\"(?= ))+")  # of the text before
_SPARE_COMMA = re.compile(r"(?<=[,;:!?(])(?: ?,)+|,(?=[.;:!?)])")


def standardized(text: str) -> str:
    """Clean text, and convert it to straight quotes, unstyled letters and ASCII digits."""
    if text.isascii():
        return cleaned(text)
    text = _SOFT_HYPHEN_AT_LINE_END.sub("-", text)
    text = _STYLED.sub(_unstyled, _KEYCAP.sub(r"\1 ", text)).translate(_TYPOGRAPHY)
    return cleaned(_NON_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), text))


def _unstyled(match: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", match[0])
    return f" {plain} " if "①" <= match[0] <= "⒛" else plain


def without_emoji(line: str) -> str:
    line = _EMOTICON.sub("", line)
    return " ".join((line if line.isascii() else _EMOJI_RUN.sub(_emoji_replacement, line)).split())


def _emoji_replacement(match: re.Match[str]) -> str:
    """Return a full stop if the emoji ends a sentence, as in "Well done 🎉 Now rest"."""
    before = match.string[max(0, match.start() - 3) : match.start()].rstrip()
    after = match.string[match.end() : match.end() + 2].lstrip()
    ends_sentence = len(before) > 1 and before[-2:].isalpha() and after[:1].isupper()
    return ". " if ends_sentence else "" if after[:1] in ",.;:!?" else " "


def sayable(line: str, keep: str = "") -> str:
    """Remove all but words, punctuation and the symbols in `keep`, and tidy the spacing."""
    line = _SEPARATOR.sub(", ", _ASIDE.sub(r"(\1)", line))
    line = _UNUSUAL.sub(lambda match: match[0] if match[0] in keep else _sayable(match), line)
    line = _REPEATED_MARK.sub(r"\1\2", _DASHES.sub("—", _EMPTY_PAIR.sub(" ", line)))
    line = _SPARE_COMMA.sub("", _STRAY_SPACE.sub("", " ".join(line.split())))
    return _LEADING_PUNCTUATION.sub("", line).rstrip()


def _sayable(match: re.Match[str]) -> str:
    character = match[0]
    kind = unicodedata.category(character)
    if character in "\ufe0e\ufe0f\u20e3":
        return ""
    # The two joiners are part of the spelling in Persian and in Indic scripts.
    if kind[0] in "MP" or character in "\u200c\u200d":
        return " " if character in _SILENT_PUNCTUATION else character
    return " "
