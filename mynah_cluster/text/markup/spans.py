"""Keep the elements whose content is spoken otherwise than written: `say-as` and `phoneme`.

Each travels through the layout and the sentence splitter as one placeholder word, so no sentence
ends inside it. It is read once its sentence, and so its voice and language, are known.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from mynah_cluster.text.markdown import plain
from mynah_cluster.text.markup import arpabet, ipa, placeholders, say_as
from mynah_cluster.text.wording import CONTEXT, Verbalizer

_ALPHABETS: dict[str, Callable[[str], str]] = {"ipa": str, "cmu-arpabet": arpabet.to_ipa}


class Span(NamedTuple):
    """An element, with its content as plain text."""

    name: str
    attributes: Mapping[str, str]
    content: str


class Spans:
    """The spans whose sentences have not been read yet."""

    def __init__(self, ignore: Callable[[str], None]) -> None:
        """`ignore` is given the name of each element that is read as if it were plain text."""
        self._ignore = ignore
        self._waiting: dict[int, Span] = {}
        self._next = 0

    def add(self, name: str, attributes: Mapping[str, str], content: str) -> str:
        """Keep an element, and return its placeholder."""
        span = Span(name, attributes, plain(content) if name == "phoneme" else _literal(content))
        if not span.content and name != "phoneme":
            return content
        number, self._next = self._next, (self._next + 1) % placeholders.MAX_SPANS
        self._waiting[number] = span
        before, after = " " * content[:1].isspace(), " " * content[-1:].isspace()
        return before + placeholders.for_span(number, span.content) + after

    def take(self, line: str, verbalizer: Verbalizer, phonemes: str) -> tuple[str, str]:
        """Replace a line's placeholders. Returns it as it is to be verbalized, and as written."""
        if not self._waiting:
            return line, line
        to_say: list[str] = []
        written: list[str] = []
        start = 0
        for match in placeholders.SPAN.finditer(line):
            if span := self._waiting.pop(placeholders.span_number(match), None):
                if span.name == "phoneme":
                    said = _transcribed(span, verbalizer.locale.language, phonemes)
                else:
                    said = _interpreted(span, match, verbalizer)
                if said is None:
                    self._ignore(span.name)
                to_say += line[start : match.start()], span.content if said is None else said
                written += line[start : match.start()], span.content
                start = match.end()
        return "".join([*to_say, line[start:]]), "".join([*written, line[start:]])


def _literal(content: str) -> str:
    """Decode entities, but keep the marks that Markdown would take, as in `a_b*c`."""
    return re.sub(r"[^*_ ]+", lambda part: plain(part[0]), " ".join(content.split()))


def _transcribed(span: Span, language: str, phonemes: str) -> str | None:
    to_ipa = _ALPHABETS.get(span.attributes.get("alphabet", "ipa").lower())
    if to_ipa is None:
        return None
    try:
        transcription = ipa.for_language(ipa.parse(to_ipa(span.attributes.get("ph", ""))), language)
    except ValueError:
        return None
    if ipa.missing(transcription, phonemes):
        return None
    return placeholders.for_transcription(transcription, span.content)


def _interpreted(span: Span, place: re.Match[str], verbalizer: Verbalizer) -> str | None:
    if (reading := say_as.reading(span.content, span.attributes, verbalizer)) is None:
        return None
    before = place.string[max(0, place.start() - CONTEXT) : place.start()]
    after = place.string[place.end() : place.end() + CONTEXT]
    if reading.figures and _reads_alike(before, reading, after, verbalizer):
        return reading.figures
    return " " * before[-1:].isalnum() + reading.words + " " * after[:1].isalnum()


def _reads_alike(before: str, reading: say_as.Reading, after: str, verbalizer: Verbalizer) -> bool:
    """Whether the figures are still read as these words in their sentence, but for an ending."""
    words = re.compile(rf"(?<![\w-]){re.escape(reading.words)}[mnrs]?(?![\w-])")
    lines = (f"{before}{each}{after}" for each in (reading.figures, "zq"))
    with_it, without = (len(words.findall(verbalizer.verbalize(line))) for line in lines)
    return with_it > without
