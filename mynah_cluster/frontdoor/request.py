"""A speech request's fields, checked. Unknown fields are ignored, and null means absent."""

import json
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mynah_cluster.audio.encoding import CONTENT_TYPES, DEFAULT_SAMPLE_RATE, SAMPLE_RATES
from mynah_cluster.catalog import OPENAI_MODELS, ModelCard
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.wire.messages import Speak

MAX_CHARACTERS = 100_000
DEFAULT_SEED = 42
CREDIT_SECONDS = 6.0  # audio in flight between a worker and one client's socket
_LARGEST_SEED = 2**63 - 1
_CONTAINERS: dict[type, str] = {list: "an array", dict: "an object"}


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

    def speak(self, card: ModelCard, voice: int) -> Speak:
        return Speak(
            *(secrets.token_hex(8), card.name, self.text, voice, self.seed, CREDIT_SECONDS),
            live=self.stream,
            language=self.language,
            temperature=self.temperature,
            top_k=self.top_k,
            max_steps=self.max_steps,
        )

    def ignored_by(self, card: ModelCard) -> list[str]:
        given = {"temperature": self.temperature, "top_k": self.top_k}
        return [k for k, value in given.items() if value is not None and k not in card.parameters]


def parse_json(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        message = f"the body is not valid JSON: {why if body else 'it is empty'}"
        raise RequestError(message, code="invalid_json") from None
    if not isinstance(document, dict):
        raise RequestError('the body must be a JSON object, like {"input": "Hello."}')
    return document


def parse(
    document: Mapping[str, Any], *, stream: bool, max_characters: int | None = MAX_CHARACTERS
) -> SpeechRequest:
    """`stream` is the route's default."""
    fields = _Fields(document)
    text = _text(fields, max_characters)
    model = fields.string("model")
    asked_to_stream = fields.boolean("stream")
    seed = fields.integer("seed", -1, _LARGEST_SEED)
    fields.boolean("normalize")
    fields.choice("stream_format", ["audio"])
    if fields.number("speed", 0.25, 4) not in (None, 1):
        raise RequestError("only a speed of 1 is served", param="speed", code="unsupported_value")
    return SpeechRequest(
        text=text,
        model=model or None,
        voice=_voice(fields),
        language=fields.string("language") or None,
        audio_format=fields.choice("response_format", CONTENT_TYPES)
        or _default_format(model, asked_to_stream),
        stream=stream if asked_to_stream is None else asked_to_stream,
        sample_rate=fields.integer("sample_rate", SAMPLE_RATES[0], SAMPLE_RATES[-1])
        or DEFAULT_SAMPLE_RATE,
        seed=DEFAULT_SEED if seed is None else secrets.randbits(31) if seed == -1 else seed,
        temperature=fields.number("temperature", 0, 2),
        top_k=fields.integer("top_k", 1, 100_000),
        max_steps=fields.integer("max_steps", 1, 10_000_000),
    )


@dataclass(frozen=True)
class _Fields:
    document: Mapping[str, Any]

    def one_of(self, name: str, synonym: str) -> str:
        """The spelling of a field that this request uses."""
        first, second = self.document.get(name), self.document.get(synonym)
        if first is not None and second is not None and first != second:
            raise RequestError(f"{name} and {synonym} are the same field; give one", param=synonym)
        return synonym if first is None and second is not None else name

    def string(self, name: str) -> str | None:
        value = self.document.get(name)
        if value is None:
            return None
        if not isinstance(value, str):
            raise self.wrong(name, "a string")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            message = f"{name} is not valid Unicode: character {error.start} is half a pair"
            raise RequestError(message, param=name) from None
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        value = self.string(name)
        if value is not None and (value := value.strip().lower()) not in choices:
            raise self.wrong(name, " or ".join(choices))
        return value

    def boolean(self, name: str) -> bool | None:
        value = self.document.get(name)
        if value is None or isinstance(value, bool):
            return value
        raise self.wrong(name, "true or false")

    def number(self, name: str, low: float, high: float) -> float | None:
        value = self.document.get(name)
        if value is not None and not _is_within(value, low, high):
            raise self.wrong(name, f"a number from {low} to {high}")
        return None if value is None else float(value)

    def integer(self, name: str, low: int, high: int) -> int | None:
        value = self.document.get(name)
        if value is not None and not (_is_within(value, low, high) and value == int(value)):
            raise self.wrong(name, f"a whole number from {low} to {high}")
        return None if value is None else int(value)

    def wrong(self, name: str, expected: str) -> RequestError:
        value = self.document[name]
        shown = _CONTAINERS.get(type(value)) or quoted(value)
        return RequestError(f"{name} must be {expected}, not {shown}", param=name)


def _is_within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high


def _text(fields: _Fields, max_characters: int | None) -> str:
    name = fields.one_of("input", "text")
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


def _voice(fields: _Fields) -> str | int | None:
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
    if model and model.strip().lower() in OPENAI_MODELS:
        raise RequestError(
            f"{model} implies mp3, which is not served; set response_format to wav or pcm",
            param="response_format",
            code="unsupported_value",
        )
    return "wav"
