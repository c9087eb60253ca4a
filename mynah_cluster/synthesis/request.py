"""Parse a speech request, and turn it into a request for a worker."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from mynah_cluster.audio.encoding import Encoder, output_rate
from mynah_cluster.audio.gain import UNITY, Gain
from mynah_cluster.catalog import OPENAI_MODELS, ModelCard, folded
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.fields import Fields, too_long
from mynah_cluster.synthesis.schema import SpeechFields, VoiceId
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS, with_passages
from mynah_cluster.text.markup.styles import VoiceTraits
from mynah_cluster.text.pronunciations import Pronunciations, check_request
from mynah_cluster.text.reader import Reader
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Speak

CREDIT_SECONDS = 6.0  # audio in flight between a worker and one client's socket
# The fields that a model honours only if its card lists them.
_MODEL_PARAMETERS = (
    *("temperature", "top_k", "top_p", "repetition_penalty"),
    *("instructions", "guidance_scale"),
)


@dataclass(frozen=True)
class SpeechRequest:
    """A validated request with its defaults filled in, whichever protocol it came by."""

    text: str
    model: str | None
    voice: str | int | None
    language: str | None
    audio_format: str
    stream: bool
    sample_rate: int
    seed: int
    temperature: float | None
    top_k: int | None
    max_steps: int | None
    speed: float = 1.0
    as_events: bool = False  # server-sent events instead of raw audio
    as_floats: bool = False  # 32-bit float samples, if the format is pcm
    normalize: bool = True
    segment_pause: float = 0.0
    instructions: str | None = None
    unsupported: tuple[str, ...] = ()  # fields of another server's that the client set
    address: str = ""  # this and `connection` are as in Speak
    connection: str = ""
    top_p: float | None = None
    repetition_penalty: float | None = None
    guidance_scale: float | None = None
    loudness: float | None = None  # None leaves this and `volume` to the server
    volume: float | None = None
    timed: bool = False  # whether the client wants the times of the words
    bit_rate: int | None = None  # of mp3 or opus, in bit/s; `encoder` refuses a wrong one
    in_wav: bool = False  # whether raw samples, of any encoding, get a WAV header
    text_locale: str | None = None  # whose rules normalise the text, if not its language's
    pronunciations: tuple[tuple[str, str], ...] = ()  # its own, each as written and as spoken
    quick_start: bool = True
    inline_ipa: bool = False  # whether a text that is not normalised has transcribed words

    def speak(
        self, card: ModelCard, voice: int, pronunciations: Pronunciations | None = None
    ) -> Speak:
        """Build one worker request for the whole text, in one voice. A `Dialogue` has several."""
        reader = self.reader(card, pronunciations, voice)
        return with_passages(self.template(card, voice), [*reader.push(self.text), *reader.close()])

    def template(self, card: ModelCard, voice: int) -> Speak:
        """Build a worker request that has everything but the text."""
        return Speak(
            stream=secrets.token_hex(8),
            model=card.name,
            text="",
            voice=voice,
            seed=self.seed,
            credit=CREDIT_SECONDS,
            live=self.stream and self.quick_start,
            language=card.language_for(voice, self.language),
            temperature=self.temperature,
            top_k=self.top_k,
            quick_start=self.quick_start,
            max_steps=self.max_steps,
            segment_pause=self.segment_pause,
            speed=self.own_speed(card),
            timed=self.timed,
            address=self.address,
            connection=self.connection,
            top_p=self.top_p,
            repetition_penalty=self.repetition_penalty,
            instructions=(self.instructions or "") if "instructions" in card.parameters else "",
            guidance_scale=self.guidance_scale,
        )

    def reader(
        self,
        card: ModelCard,
        pronunciations: Pronunciations | None = None,
        voice: int | None = None,
    ) -> Reader:
        """Build the text normaliser for the language in which `voice` will speak."""
        language = self.language if voice is None else card.language_for(voice, self.language)
        traits = traits_of(card, card.locale(language), self.text_locale)
        entries = self.with_own(pronunciations)
        return Reader(
            traits.language,
            entries,
            normalize=self.normalize,
            traits_of=lambda _: traits,
            inline_ipa=self.inline_ipa,
        )

    def with_own(self, pronunciations: Pronunciations | None) -> Pronunciations | None:
        """Add the request's own pronunciations to the operator's."""
        if not self.pronunciations:
            return pronunciations
        return Pronunciations.of_request(dict(self.pronunciations), pronunciations)

    def encoder(self, card: ModelCard, gain: Gain = UNITY) -> Encoder:
        return Encoder(
            self.audio_format,
            card.sample_rate,
            self.sample_rate,
            self.stretch(card),
            as_floats=self.as_floats,
            gain=gain,
            bit_rate=self.bit_rate,
            in_wav=self.in_wav,
        )

    def own_speed(self, card: ModelCard) -> float:
        """Return the part of `speed` that the model can apply itself."""
        slowest, fastest = card.own_speeds
        return min(max(self.speed, slowest), fastest)

    def stretch(self, card: ModelCard) -> float:
        """Return the rest of `speed`, by which the model's audio is time-stretched."""
        return self.speed / self.own_speed(card)

    def ignored_by(self, card: ModelCard) -> list[str]:
        """List the fields that the client set and that have no effect with this model."""
        given = {name: getattr(self, name) for name in _MODEL_PARAMETERS}
        used = set(card.parameters)
        if not (self.instructions or "").strip():
            given["instructions"] = None
            used.discard("guidance_scale")  # which only strengthens instructions
        unused = (name for name, value in given.items() if value is not None and name not in used)
        unread = ["pronunciations"] if self.pronunciations and not self.normalize else []
        if self.inline_ipa and (self.normalize or not card.phonemes):
            unread.append("inline_ipa")
        return [*unused, *unread, *self.unsupported]


def traits_of(card: ModelCard, language: str, text_locale: str | None = None) -> VoiceTraits:
    """Return what a reader must know of a model, to read a text in this language for it."""
    phonemes = card.phonemes_for(language)
    locale = text_locale or language
    return VoiceTraits(locale, card.shortest_segment, card.has_events, phonemes, card.name)


def with_voice(request: Speak, speaker: Speaker) -> Speak:
    """Add the speaker's mix or cloned voice, if it has one, to a worker request."""
    if speaker.stored is None:
        return structs.replace(request, mix=speaker.mix)
    return structs.replace(request, clone=speaker.stored.key, requires=speaker.card.state_key)


def parse_json(body: bytes, example: str = '{"input": "Hello."}') -> dict[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        message = f"the body is not valid JSON: {why if body else 'it is empty'}"
        raise RequestError(message, code="invalid_json") from None
    if not isinstance(document, dict):
        raise RequestError(f"the body must be a JSON object, like {example}")
    return document


def parse(
    document: Mapping[str, Any],
    *,
    stream: bool,
    max_characters: int | None = MAX_CHARACTERS,
    segment_pause: float = 0.0,
) -> SpeechRequest:
    """Parse a whole request. `stream` is the route's default and `segment_pause` the server's."""
    fields = Fields(document)
    text = text_in(fields, fields.one_of("input", "text"), max_characters)
    return replace(parse_settings(document, stream=stream, segment_pause=segment_pause), text=text)


def parse_settings(
    document: Mapping[str, Any], *, stream: bool, segment_pause: float = 0.0
) -> SpeechRequest:
    """Parse a request whose text comes later."""
    fields = Fields(document)
    fields.one_of("voice", "speaker")
    return from_fields(fields.decode(SpeechFields), stream=stream, segment_pause=segment_pause)


def from_fields(fields: SpeechFields, *, stream: bool, segment_pause: float) -> SpeechRequest:
    """Fill in the defaults that depend on the route, the server or other fields."""
    as_events = fields.stream_format == "sse"
    if as_events and fields.stream is False:
        raise RequestError('stream_format "sse" is a stream, but stream is false', param="stream")
    audio_format = fields.response_format or _default_format(fields)
    voice = fields.speaker if fields.voice is None else fields.voice
    check_request(pronunciations := fields.pronunciations or {})
    return SpeechRequest(
        text="",
        model=fields.model or None,
        voice=voice.id if isinstance(voice, VoiceId) else None if voice == "" else voice,
        language=fields.language or None,
        audio_format=audio_format,
        stream=(stream or as_events) if fields.stream is None else fields.stream,
        sample_rate=output_rate(audio_format, fields.sample_rate),
        seed=secrets.randbits(31) if fields.seed == -1 else fields.seed,
        temperature=fields.temperature,
        top_k=fields.top_k,
        quick_start=fields.quick_start,
        inline_ipa=fields.inline_ipa,
        max_steps=fields.max_steps,
        speed=fields.speed,
        as_events=as_events,
        normalize=fields.normalize,
        segment_pause=segment_pause if fields.segment_pause is None else fields.segment_pause,
        instructions=fields.instructions,
        top_p=fields.top_p,
        repetition_penalty=fields.repetition_penalty,
        guidance_scale=fields.guidance_scale,
        loudness=fields.loudness,
        volume=fields.volume,
        pronunciations=tuple(pronunciations.items()),
    )


def text_in(fields: Fields, name: str, max_characters: int | None = MAX_CHARACTERS) -> str:
    """Return the text in a field, which must not be blank. Its length has its own error code."""
    text = fields.string(name)
    if text is None or not text.strip():
        state = "missing" if text is None else "empty"
        raise RequestError(f"{name} is {state}: give the text to speak", param=name)
    if max_characters and len(text) > max_characters:
        raise too_long(name, text, max_characters, code="input_too_long")
    return text


def _default_format(fields: SpeechFields) -> str:
    if fields.stream:
        return "pcm"
    return "mp3" if folded(fields.model or "") in OPENAI_MODELS else "wav"
