"""Made-up words that carry a transcription or an element through the rules for text, unchanged.

Each is two Latin letters, which have the case of the written word so that "Dr." before it is still
a title, and then letters of Tangut. No model reads that script, and no rule rewrites it.
"""

import re

from mynah_cluster.text.markup import ipa

# More than the stages between the tags and the verbalizer can hold at once.
MAX_SPANS = 4096

_FIRST_SPAN = 0x17000
_FIRST_SYMBOL = _FIRST_SPAN + MAX_SPANS
_CODES = "".join(chr(_FIRST_SYMBOL + index) for index in range(len(ipa.SYMBOLS)))
_ENCODED, _DECODED = str.maketrans(ipa.SYMBOLS, _CODES), str.maketrans(_CODES, ipa.SYMBOLS)

SPAN = re.compile(f"[Zz]q([{chr(_FIRST_SPAN)}-{chr(_FIRST_SYMBOL - 1)}])")
_TRANSCRIPTION = re.compile(f"[Zz]q([{_CODES}]++)('s\\b)?")
_TOUCHING = re.compile(r"(?<=[\w⦄])(?=⦃)|(?<=⦄)(?=\w)")


def for_span(number: int, written: str) -> str:
    return _prefix(written) + chr(_FIRST_SPAN + number)


def span_number(placeholder: re.Match[str]) -> int:
    return ord(placeholder[1]) - _FIRST_SPAN


def for_transcription(transcription: str, written: str) -> str:
    return " ".join(_prefix(written) + word.translate(_ENCODED) for word in transcription.split())


def with_transcriptions(spoken: str, language: str) -> str:
    """Replace the placeholders of transcriptions with the form that engines read."""

    def transcribed(match: re.Match[str]) -> str:
        word, ending = match[1].translate(_DECODED), match[2] or ""
        return f"⦃{ipa.possessive(word)}⦄" if ending and language == "en" else f"⦃{word}⦄{ending}"

    return _TOUCHING.sub(" ", _TRANSCRIPTION.sub(transcribed, spoken))


def _prefix(written: str) -> str:
    return "Zq" if written[:1].isupper() else "zq"
