"""Track the voice, language, rate and volume that SSML's elements set for the text inside them."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from mynah_cluster.text.markup import ipa

SLOWEST, FASTEST, LOUDEST = 0.25, 4.0, 4.0
# Where the style may change. It is a control character, so no cleaned text has one of its own.
MARK = "\x01"

_MAX_DEPTH = 64  # beyond it, the outermost element is forgotten
_RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1.0, "default": 1.0, "fast": 1.25, "x-fast": 1.6}
_VOLUMES = {"silent": 0.0, "x-soft": 0.25, "soft": 0.5, "medium": 1.0, "default": 1.0}
_VOLUMES |= {"loud": 1.4, "x-loud": 2.0}
_AMOUNT = re.compile(r"([-+]?)(\d{1,3}(?:\.\d{0,20})?|\.\d{1,20}) ?(%|db)?")
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,8}(?:[-_][A-Za-z0-9]{1,8}){0,4}")
_PITCH_DEFAULTS = ("medium", "default", "0%", "+0%", "+0hz", "+0st")
# What follows an end tag and still belongs to the words before it.
_TRAILING = re.compile(r"""(?:\s|[.,;:!?)”»。！？，、；：」』](?!\d)|["'](?!\w))*+""")


@dataclass(frozen=True)
class Style:
    """How the markup asks for a passage to be spoken. The default changes nothing."""

    voice: str | None = None  # "" asks for any voice of `language`
    language: str | None = None
    default_language: str | None = None  # that of `<speak>`; a named voice's own comes first
    rate: float = 1.0
    volume: float = 1.0


PLAIN = Style()


class VoiceTraits(NamedTuple):
    """What the reader must know of the voice that speaks in a style."""

    language: str
    shortest_segment: int = 0
    keeps_events: bool = False
    phonemes: str = ipa.SYMBOLS  # those that it can be given
    model: str = "this model"
    identity: Hashable = None  # a sentence is cut only where the traits, rate or volume differ


class Styles:
    """The open elements, and the styles that have been marked in the text but not yet reached."""

    ELEMENTS = frozenset({"speak", "p", "s", "lang", "voice", "prosody", "speed", "volume"})

    def __init__(self, ignore: Callable[[str], None]) -> None:
        self._ignore = ignore
        self._style = PLAIN
        self._open: deque[tuple[str, Style]] = deque(maxlen=_MAX_DEPTH)  # each with the one outside
        self._marked: deque[Style] = deque()
        self._pending: Style | None = None

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        outside = self._style
        if name in ("speed", "volume"):  # Cartesia's, which have no content, and last until changed
            ratio = attributes.get("ratio") or attributes.get("level", "")
            self._set("rate" if name == "speed" else name, _amount(ratio, 1.0, 1.0), name)
            return
        if name == "prosody":
            self._start_prosody(attributes)
        else:
            self._start_language(name, attributes)
        if name == "voice":
            self._start_voice(attributes)
        if self._style != outside or name not in ("p", "s"):  # HTML need not close those two
            self._open.append((name, outside))

    def end(self, name: str) -> None:
        """Close an element, and any within it that were left open."""
        while any(name == opened for opened, _ in self._open):
            opened, self._style = self._open.pop()
            if opened == name:
                return

    def mark(self) -> str:
        """Return the mark from which the present style applies."""
        self._marked.append(self._style)
        return MARK

    def split(self, text: str) -> Iterator[str | Style]:
        """Yield the text between the marks, and each style just before its first word."""
        for index, part in enumerate(text.split(MARK)):
            if index:
                self._pending = self._marked.popleft()
            if self._pending is None or not (trailing := _TRAILING.match(part)):
                yield part
                continue
            yield trailing[0]
            if rest := part[trailing.end() :]:
                style, self._pending = self._pending, None
                yield from (" ", style, rest)

    def _start_prosody(self, attributes: Mapping[str, str]) -> None:
        if (rate := attributes.get("rate", "").lower()) != "":
            is_valid = not rate.endswith("db")
            amount = _RATES.get(rate, _amount(rate, self._style.rate, 1.0) if is_valid else None)
            self._set("rate", amount, "prosody.rate")
        if (volume := attributes.get("volume", "").lower()) != "":
            amount = _VOLUMES.get(volume, _amount(volume, self._style.volume, 100.0))
            self._set("volume", amount, "prosody.volume")
        for name in ("pitch", "range", "contour", "duration"):
            if attributes.get(name, "default").lower() not in _PITCH_DEFAULTS:
                self._ignore(f"prosody.{name}")

    def _set(self, field: str, amount: float | None, name: str) -> None:
        if amount is None:
            self._ignore(name)
        elif field == "rate":
            self._style = replace(self._style, rate=min(max(amount, SLOWEST), FASTEST))
        else:
            self._style = replace(self._style, volume=min(max(amount, 0.0), LOUDEST))

    def _start_language(self, name: str, attributes: Mapping[str, str]) -> None:
        if not (language := _language_of(attributes)):
            return
        if not _LANGUAGE_TAG.fullmatch(language):
            self._ignore("lang")
        elif name == "speak":
            self._style = replace(self._style, default_language=language)
        else:
            self._style = replace(self._style, language=language)

    def _start_voice(self, attributes: Mapping[str, str]) -> None:
        if name := attributes.get("name"):
            self._style = replace(self._style, voice=name)
            return
        if _LANGUAGE_TAG.fullmatch(_language_of(attributes)):
            self._style = replace(self._style, voice="")
        for feature in ("gender", "age", "variant"):
            if feature in attributes:
                self._ignore(f"voice.{feature}")


def _language_of(attributes: Mapping[str, str]) -> str:
    return (
        attributes.get("xml:lang") or attributes.get("language") or attributes.get("languages", "")
    )


def _amount(written: str, current: float, unit: float) -> float | None:
    """Parse a factor: a change such as +20% or -6dB, a percentage, or a multiple of 1 / `unit`."""
    if not (match := _AMOUNT.fullmatch(written)):
        return None
    sign, number, kind = match[1], float(match[1] + match[2]), match[3]
    if kind == "db":
        return float(current * 10 ** (number / 20))
    share = number / (100 if kind else unit)
    return current * (1 + share) if sign else share
