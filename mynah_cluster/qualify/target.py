"""Describe and call the server under test, which may be any OpenAI-compatible one."""

import json
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests

from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.errors import ConfigError, first_line, quoted
from mynah_cluster.qualify import bank
from mynah_cluster.qualify.report import Subject

API_KEY_VARIABLE = "MYNAH_API_KEY"
NOT_PCM = re.compile(r"text/|.*json|audio/(mpeg|mp3|ogg|opus|aac|flac|mp4|webm)", re.IGNORECASE)
_CHECK_SEED = 2**31 - 2  # which no request of a soak has
_CHECK_SECONDS = 10
_OVERLOADED = (408, 429)


class UnreachableError(Exception):
    """No connection to the server could be made."""


class BadAudioError(Exception):
    """A response's body is empty, or ends inside a sample."""


def base_url(url: str) -> str:
    """Return the server's root, given that, its /v1 or the whole speech route."""
    url = url if "://" in url else f"http://{url}"
    return url.rstrip("/").removesuffix("/audio/speech").removesuffix("/v1")


def check_url(url: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(base_url(url))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise ConfigError(f"--url must look like http://127.0.0.1:8080, not {quoted(url)}")


def worker_pids(url: str) -> set[int]:
    return {worker["pid"] for worker in _get_all(url, "/health", "workers")}


def fingerprints(url: str) -> set[str]:
    return {card["fingerprint"] for card in _get_all(url, "/v1/models", "data")}


def headers() -> dict[str, str]:
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    return {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {})


def describe(url: str, model: str | None, voices: Sequence[str]) -> Subject:
    """Ask a mynah server what it serves. For any other server, default to OpenAI's names."""
    url = base_url(url)
    cards = [_get(url, f"/v1/models/{model}")] if model else _get_all(url, "/v1/models", "data")
    card = next((each for each in cards if "fingerprint" in each), None)
    if card is None:
        return Subject(url=url, model=model or "tts-1", voices=tuple(voices or ["alloy"]))
    listed = _get_all(url, "/v1/voices", "voices", model=card["id"])
    own_voices = [voice for voice in listed if not voice.get("custom")]
    # The text bank is English.
    english = [voice for voice in own_voices if str(voice.get("language")).startswith("en")]
    own_voices = english or own_voices
    return Subject(
        url=url,
        model=card["id"],
        voices=tuple(voices or [voice["id"] for voice in own_voices] or [card["default_voice"]]),
        weights=card["weights"],
        precision=card["precision"],
        server_hosts=tuple({worker["host"] for worker in _get_all(url, "/health", "workers")}),
    )


def check(url: str, model: str | None, voices: Sequence[str]) -> None:
    """Ask for a word in each voice that was named, to tell a wrong setting from a slow server.

    Raises ConfigError or UnreachableError. A server that is slow or fails is left to the soak.
    """
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{API_KEY_VARIABLE} must be one line of ASCII")
    subject = describe(url, model, voices)
    route = f"{subject.url}/v1/audio/speech"
    for number in range(len(voices) or 1):
        body = request_body(subject, number) | {"input": "Hello.", "seed": _CHECK_SEED}
        with requests.Session() as session:
            session.trust_env = False
            try:
                response = session.post(
                    route, json=body, headers=headers(), timeout=_CHECK_SECONDS, stream=True
                )
            except requests.ConnectionError as error:
                raise UnreachableError(f"cannot reach {subject.url}: {root_cause(error)}") from None
            except requests.RequestException:
                return
            try:
                text = response.content[:2000].decode(errors="replace")
            except requests.RequestException:
                return
        status, kind = response.status_code, response.headers.get("Content-Type", "")
        if status in (401, 403):
            why = "refuses the key in" if key else "needs an API key; put it in"
            raise ConfigError(f"{subject.url} {why} {API_KEY_VARIABLE} (HTTP {status})")
        if 400 <= status < 500 and status not in _OVERLOADED:
            raise ConfigError(
                f"{route} refuses the model {quoted(body['model'])} with the voice "
                f"{quoted(body['voice'])} (HTTP {status}): {quoted(error_message(text), 300)}; "
                "check --url, --model and --voice"
            )
        if status == 200 and NOT_PCM.match(kind):
            raise ConfigError(f"{route} answers with {quoted(kind)}, not pcm or wav; check --url")


def root_cause(error: BaseException) -> str:
    """Return the innermost error's text, since `requests` wraps it in three others."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or first_line(error)


def error_message(body: str) -> str:
    """Return the message of OpenAI's error object, or else the body."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(body)["error"]["message"])
    return " ".join(body.split())


def request_body(subject: Subject, number: int) -> dict[str, Any]:
    return {
        "model": subject.model,
        "input": bank.TEXTS[number % len(bank.TEXTS)],
        "voice": subject.voices[number % len(subject.voices)],
        "response_format": "pcm",
        "seed": number,
    }


def audio_seconds(chunks: Iterable[bytes], sample_rate: int) -> Iterator[float]:
    """Yield the seconds of audio in each chunk. A WAV header is skipped, and sets the rate."""
    head: bytes | None = b""
    total, byte_rate = 0, sample_rate * SAMPLE_BYTES
    for chunk in chunks:
        if head is not None:
            head += chunk
            if b"RIFF".startswith(head[:4]):
                if (data := head.find(b"data", 36)) < 0 or len(head) < data + 8:
                    continue
                (byte_rate,) = struct.unpack_from("<I", head, head.find(b"fmt ") + 16)
                head = head[data + 8 :]
            chunk, head = head, None
        if chunk:
            total += len(chunk)
            yield len(chunk) / byte_rate
    if not total or total % SAMPLE_BYTES:
        raise BadAudioError("the body ends inside a sample" if total else "the body has no audio")


def _get_all(url: str, path: str, key: str, **query: str) -> list[dict[str, Any]]:
    items = _get(url, path, **query).get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _get(url: str, path: str, **query: str) -> dict[str, Any]:
    with requests.Session() as session, suppress(requests.RequestException):
        session.trust_env = False  # Locust uses no proxy either
        document = session.get(url + path, params=query, headers=headers(), timeout=10).json()
        return document if isinstance(document, dict) else {}
    return {}
