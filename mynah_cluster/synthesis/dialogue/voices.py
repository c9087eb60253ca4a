"""Find the voice and the language for each style of a text's markup."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from mynah_cluster import catalog
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.loudness import calibration
from mynah_cluster.synthesis.request import SpeechRequest, traits_of
from mynah_cluster.text.markup.styles import PLAIN, Style, VoiceTraits
from mynah_cluster.text.numerals import Locale
from mynah_cluster.voices.resolve import Speaker

MAX_VOICES = 64  # pairs of a voice and a language in one text. Each may need a calibration

# Resolves a request's model, voice and language. It may read the disk.
FindSpeaker = Callable[[SpeechRequest], Speaker]
_Choice = tuple[str | None, str | None, str | None]


class Voice(NamedTuple):
    """A speaker, and the request's `language` field for it."""

    speaker: Speaker
    language: str | None
    key: calibration.VoiceKey  # equal keys sound alike

    @classmethod
    def of(cls, speaker: Speaker, language: str | None) -> "Voice":
        return cls(speaker, language, calibration.key_of(speaker, language))


class Voices:
    """The voices of one text. Each is looked up once, so it stays the same to the end."""

    def __init__(
        self, request: SpeechRequest, speaker: Speaker, find: FindSpeaker, may_block: bool
    ) -> None:
        self.wanted = PLAIN  # the style that `traits` was last asked for
        self._may_block = may_block
        self.ignores_language = False  # whether some voice could not speak the one asked for
        self._request, self._speaker, self._find = request, speaker, find
        self._found = {_choice(PLAIN): Voice.of(speaker, request.language)}

    def traits(self, style: Style) -> VoiceTraits | None:
        """Describe the style's voice, or return None if looking it up must not block."""
        self.wanted = style
        if not (self._may_block or _choice(style) in self._found):
            return None
        speaker, _, key = self.look_up(style)
        # The request's locale is for its own language, and not for one that the markup sets.
        own, spoken = (Locale.parse(each.language) for each in (self.look_up(PLAIN).key, key))
        is_own = style.language is None and spoken.language == own.language
        locale = self._request.text_locale if is_own else None
        return traits_of(speaker.card, key.language, locale)._replace(identity=key)

    def look_up(self, style: Style) -> Voice:
        """Return the style's voice. This may read the disk, and raises RequestError."""
        if voice := self._found.get(_choice(style)):
            return voice
        if len(self._found) > MAX_VOICES:
            message = f"the text's tags name over {MAX_VOICES} pairs of a voice and a language"
            raise RequestError(message, param="input")
        speaker = self._speaker_for(style)
        voice = self._found[_choice(style)] = Voice.of(speaker, self._language_for(style, speaker))
        return voice

    def _speaker_for(self, style: Style) -> Speaker:
        request = self._request
        if style.voice:
            return self._in_any_model(voice=style.voice, language=None)
        if style.voice == "":
            is_able = _can_speak(self._speaker, style.language)
            if is_able and self._speaker.card.voices[self._speaker.preset].language is None:
                return self._speaker
            return self._in_any_model(voice=None, language=style.language)
        if style.default_language and request.voice is None and request.language is None:
            with suppress(RequestError):  # the document's language then does as `language` would
                return self._find(replace(request, language=style.default_language))
        return self._speaker

    def _in_any_model(self, voice: str | None, language: str | None) -> Speaker:
        """Look in the request's own model first, and then in every other."""
        wanted = replace(self._request, voice=voice, language=language)
        with suppress(RequestError):
            return self._find(replace(wanted, model=self._speaker.card.name))
        try:
            return self._find(replace(wanted, model=None))
        except RequestError as error:
            error.args, error.param = (f"in a <voice> tag: {error}",), "input"
            raise

    def _language_for(self, style: Style, speaker: Speaker) -> str | None:
        """Return the innermost language that the speaker has. A named voice keeps its own."""
        asked = [style.language]
        inherited = [style.default_language, self._request.language]
        if style.voice is None:
            asked, inherited = [*asked, *inherited], []
        elif speaker.card.voices[speaker.preset].language:
            inherited = []
        for language in filter(None, asked):
            if _can_speak(speaker, language):
                return language
            self.ignores_language = True
        return next((each for each in inherited if each and _can_speak(speaker, each)), None)


def _choice(style: Style) -> _Choice:
    return style.voice, style.language, style.default_language


def _can_speak(speaker: Speaker, language: str | None) -> bool:
    try:
        catalog.choose([speaker.card], voice=speaker.preset, language=language)
    except RequestError:
        return False
    return True
