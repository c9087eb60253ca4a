"""The request that measures a voice's level, and a cache of the results."""

import tomllib
from collections import OrderedDict
from contextlib import suppress
from importlib.resources import files
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from mynah_cluster.audio.gain import VoiceLevel
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.synthesis import request
from mynah_cluster.text.numerals import Locale
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Speak

TEXTS: dict[str, str] = tomllib.loads((files(__package__) / "texts.toml").read_text("utf-8"))
# For any other language. Voices read numbers a little more quietly than prose.
_NUMBERS = "21, 47, 85.\n\n394, 16.\n\n912, 60.\n\n58, 70, 33."
_MAX_STEPS = 250  # 20 s, in case a cloned voice never stops
_MAX_LEVELS = 4096  # of about a kilobyte each


class VoiceKey(NamedTuple):
    """All that a voice's level depends on."""

    model: str
    fingerprint: str
    preset: int
    mix: tuple[tuple[int, float], ...]
    clone: str | None
    language: str


def key_of(speaker: Speaker, language: str | None) -> VoiceKey:
    """Return the key for a request's speaker and its `language` field."""
    card, clone = speaker.card, speaker.stored.key if speaker.stored else None
    spoken = card.locale(card.language_for(speaker.preset, language))
    return VoiceKey(card.name, card.fingerprint, speaker.preset, speaker.mix, clone, spoken)


def calibration_request(speaker: Speaker, language: str) -> Speak:
    """Build the worker request for the fixed text.

    It has the default seed and parameters, and nothing of a client's or an operator's. So it gives
    the same audio in every process, whichever request needed it first.
    """
    text = TEXTS.get(Locale.parse(language).language, _NUMBERS)
    fields = {"input": text, "language": language, "max_steps": _MAX_STEPS}
    speak = request.parse(fields, stream=False).speak(speaker.card, speaker.preset)
    return replace(request.with_voice(speak, speaker), credit=inf)


def measured(speaker: Speaker, pcm: bytes) -> VoiceLevel:
    """Measure the audio of a calibration request. This takes about a tenth of a second."""
    if level := VoiceLevel.measure(pcm, speaker.card.sample_rate):
        return level
    raise RequestError(
        f"loudness cannot be set for the voice {quoted(speaker.name)}, which is nearly silent "
        "when it speaks a test text",
        param="loudness",
    )


class LevelCache:
    """The levels that were used most recently. Threads may read it while one writes."""

    def __init__(self, size: int = _MAX_LEVELS) -> None:
        self._size = size
        self._levels: OrderedDict[VoiceKey, VoiceLevel] = OrderedDict()

    def get(self, key: VoiceKey) -> VoiceLevel | None:
        with suppress(KeyError):
            self._levels.move_to_end(key)
        return self._levels.get(key)

    def put(self, key: VoiceKey, level: VoiceLevel) -> None:
        self._levels[key] = level
        if len(self._levels) > self._size:
            self._levels.popitem(last=False)

    def discard(self, key: VoiceKey) -> None:
        self._levels.pop(key, None)
