"""A speech request's fields, checked. Unknown fields are ignored, and null means absent."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from mynah_cluster.audio.encoding import CONTENT_TYPES, SAMPLE_RATES, Encoder, output_rate
from mynah_cluster.catalog import OPENAI_MODELS, ModelCard, folded
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS, with_passages
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Reader
from mynah_cluster.wire.messages import Speak

DEFAULT_SEED = 42
LONGEST_SEGMENT_PAUSE = 2
CREDIT_SECONDS = 6.0  # audio in flight between a worker and one client's socket
_LARGEST_SEED = 2**63 - 1


@dataclass(frozen=True)
class SpeechRequest:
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
    as_events: bool = False
    as_floats: bool = False  # of pcm
    normalize: bool = True
    segment_pause: float = 0.0
    instructions: str | None = None
    unsupported: tuple[str, ...] = ()  # fields of another server's that it sets

    def speak(
        self, card: ModelCard, voice: int, pronunciations: Pronunciations | None = None
    ) -> Speak:
        """This normalises the text, so its time grows with the text's length."""
        reader = self.reader(card, pronunciations, voice)
        return with_passages(self.template(card, voice), [*reader.push(self.text), *reader.close()])

    def reader(
        self,
        card: ModelCard,
        pronunciations: Pronunciations | None = None,
        voice: int | None = None,
    ) -> Reader:
        language = self.language if voice is None else card.language_for(voice, self.language)
        return Reader(card.locale(language), pronunciations, normalize=self.normalize)

    def own_speed(self, card: ModelCard) -> float:
        """As much of `speed` as the model can make itself."""
        slowest, fastest = card.own_speeds
        return min(max(self.speed, slowest), fastest)

    def stretch(self, card: ModelCard) -> float:
        """The rest of `speed`, by which the model's audio is time-stretched."""
        return self.speed / self.own_speed(card)

    def template(self, card: ModelCard, voice: int) -> Speak:
        """All of an order but its text."""
        return Speak(
            stream=secrets.token_hex(8),
            model=card.name,
            text="",
            voice=voice,
            seed=self.seed,
            credit=CREDIT_SECONDS,
            live=self.stream,
            language=card.language_for(voice, self.language),
            temperature=self.temperature,
            top_k=self.top_k,
            max_steps=self.max_steps,
            segment_pause=self.segment_pause,
            speed=self.own_speed(card),
        )

    def encoder(self, card: ModelCard) -> Encoder:
        rates = card.sample_rate, self.sample_rate
        return Encoder(self.audio_format, *rates, self.stretch(card), as_floats=self.as_floats)

    def ignored_by(self, card: ModelCard) -> list[str]:
        given: dict[str, object] = {"temperature": self.temperature, "top_k": self.top_k}
        given |= {"instructions": self.instructions or None}
        unused = (k for k, value in given.items() if value is not None and k not in card.parameters)
        return [*unused, *self.unsupported]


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
    """`stream` is the route's default, and `segment_pause` the operator's."""
    fields = Fields(document)
    text = text_in(fields, fields.one_of("input", "text"), max_characters)
    return replace(parse_settings(document, stream=stream, segment_pause=segment_pause), text=text)


def parse_settings(
    document: Mapping[str, Any], *, stream: bool, segment_pause: float = 0.0
) -> SpeechRequest:
    """A request with no text yet."""
    fields = Fields(document)
    model, unsupported = fields.string("model"), tuple[str, ...]()
    if kokoro_fastapi.is_client(model):
        fields = Fields(kokoro_fastapi.translated(document))
        unsupported = kokoro_fastapi.unsupported(document)
    asked_to_stream = fields.boolean("stream")
    seed = fields.integer("seed", -1, _LARGEST_SEED)
    as_events = fields.choice("stream_format", ["audio", "sse"]) == "sse"
    if as_events and asked_to_stream is False:
        raise RequestError('stream_format "sse" is a stream, but stream is false', param="stream")
    audio_format = fields.choice("response_format", CONTENT_TYPES)
    audio_format = audio_format or _default_format(model, asked_to_stream)
    sample_rate = fields.integer("sample_rate", SAMPLE_RATES[0], SAMPLE_RATES[-1])
    pause = fields.number("segment_pause", 0, LONGEST_SEGMENT_PAUSE)
    return SpeechRequest(
        text="",
        model=model or None,
        voice=_voice(fields),
        language=fields.string("language") or None,
        audio_format=audio_format,
        stream=(stream or as_events) if asked_to_stream is None else asked_to_stream,
        sample_rate=output_rate(audio_format, sample_rate),
        seed=DEFAULT_SEED if seed is None else secrets.randbits(31) if seed == -1 else seed,
        temperature=fields.number("temperature", 0, 2),
        top_k=fields.integer("top_k", 1, 100_000),
        max_steps=fields.integer("max_steps", 1, 10_000_000),
        speed=fields.number("speed", 0.25, 4) or 1.0,
        as_events=as_events,
        normalize=fields.boolean("normalize") is not False,
        segment_pause=segment_pause if pause is None else pause,
        instructions=fields.string("instructions"),
        unsupported=unsupported,
    )


def text_in(fields: Fields, name: str, max_characters: int | None = MAX_CHARACTERS) -> str:
    text = fields.string(name)
    if text is None or not text.strip():
        state = "missing" if text is None else "empty"
        raise RequestError(f"{name} is {state}: give the text to speak", param=name)
    if max_characters and len(text) > max_characters:
        raise RequestError(
            f"{name} has {len(text):,} characters, and the limit is {max_characters:,}",
            param=name,
            code="input_too_long",
        )
    return text


def _voice(fields: Fields) -> str | int | None:
    name = fields.one_of("voice", "speaker")
    value = fields.document.get(name)
    if value is None or value == "":
        return None
    if isinstance(value, dict):
        value = value.get("id")
    if isinstance(value, str | int) and not isinstance(value, bool):
        return value
    raise fields.wrong(name, 'a name, an index or {"id": name}')


def _default_format(model: str | None, asked_to_stream: bool | None) -> str:
    if asked_to_stream:
        return "pcm"
    return "mp3" if folded(model or "") in OPENAI_MODELS else "wav"
