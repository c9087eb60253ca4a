"""Speak a unit in one voice, and name its audio by all that it depends on."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, unquote

import av
import msgspec
import requests

from mynah_cluster.book.frames import SAMPLE_RATE, FrameFormat
from mynah_cluster.book.speaking.client import BrokenReplyError, Client
from mynah_cluster.book.store import Recording
from mynah_cluster.synthesis.schema import DEFAULT_SEED
from mynah_cluster.text.markup import ipa
from mynah_cluster.text.numerals import Locale

MAX_STREAMS = 768  # each is a connection, and a process may usually open 1,024 files

_ROUTE = "/v1/audio/speech"
# The text is normalised already, nobody waits for its first audio, and a server may have a volume.
_FIXED = {"normalize": False, "quick_start": False, "volume": 1, "sample_rate": SAMPLE_RATE}
_SHARE_OF_SLOTS = 0.75  # enough to keep every batch full, with room left for other clients

log = logging.getLogger(__name__)


class _Word(msgspec.Struct):
    """A word of a timestamps event."""

    word: str
    start: float
    end: float


class _Event(msgspec.Struct):
    """A server-sent event, with the fields of every type."""

    type: str
    audio: bytes = b""
    words: list[_Word] = []
    finish_reason: str = ""
    error: dict[str, Any] = {}


_decode_event = msgspec.json.Decoder(_Event).decode


@dataclass(frozen=True)
class Narrator:
    """A model and a voice on a cluster, with the settings of a book's requests."""

    client: Client
    format: FrameFormat
    fields: Mapping[str, Any]  # of every request
    model: str
    voice: str
    language: str  # the one that was asked for, or else the voice's
    phonemes: str  # the IPA symbols that the model takes in that language
    identity: str  # equal identities give equal audio for a text

    @classmethod
    def find(cls, client: Client, frame_format: FrameFormat, settings: Mapping[str, Any]) -> Self:
        """Have the cluster check a request's `settings`, and resolve their model and voice."""
        fields = {name: value for name, value in settings.items() if value is not None}
        fields = {"seed": DEFAULT_SEED, "segment_pause": 0.0} | fields | _FIXED
        fields |= {"response_format": frame_format.name}
        trial = fields | {"input": ".", "stream": False}  # which gives silence
        headers = client.post(_ROUTE, trial, _headers)
        try:
            model, voice = unquote(headers["X-Model"]), unquote(headers["X-Voice"])
            card = client.get(f"/v1/models/{quote(model)}")
            fingerprint, first_language = card["fingerprint"], card["languages"][0]
            voices = client.get(f"/v1/voices?model={quote(model)}")["voices"]
            names = voice, voice.partition("(")[0]  # a mix has the language of its first voice
            entry: dict[str, Any] = next((each for each in voices if each["id"] in names), {})
        except (LookupError, TypeError):
            raise client.not_a_cluster() from None
        if ignored := headers.get("X-Ignored-Parameters"):
            log.warning("%s ignores %s", model, ignored)
        language = fields.get("language") or entry.get("language") or first_language
        by_language = {_base(tag): each for tag, each in card.get("phonemes", {}).items()}
        phonemes = by_language.get(_base(language), "")
        # A cloned voice may have been replaced by another of the same name.
        resolved = fields | {"model": fingerprint, "voice": [voice, entry.get("created_at")]}
        identity = json.dumps(resolved, sort_keys=True)
        fields["model"] = model
        return cls(client, frame_format, fields, model, voice, language, phonemes, identity)

    def streams(self) -> int:
        """Return how many requests at once keep the model's workers busy."""
        workers = self.client.get("/health").get("workers", ())
        own = (each for each in workers if self.model in (each.get("models") or [each["model"]]))
        wanted = round(_SHARE_OF_SLOTS * sum(each["slots"] for each in own))
        return min(max(1, wanted), MAX_STREAMS)

    def key(self, text: str) -> str:
        return hashlib.sha256(f"{self.identity}\n{text}".encode()).hexdigest()[:32]

    def speak(self, text: str) -> Recording:
        # Each text has its own noise, wherever it stands in the book.
        digest = hashlib.sha256(f"{self.fields['seed']}\n{text}".encode()).digest()
        request = {"input": text, "seed": int.from_bytes(digest[:4])}
        if ipa.TRANSCRIBED.search(text):
            request["inline_ipa"] = True
        events = {"stream_format": "sse", "timestamps": True}
        return self.client.post(_ROUTE, {**self.fields, **request, **events}, self._recording)

    def _recording(self, response: requests.Response) -> Recording:
        events = []
        for line in response.iter_lines(1 << 16, delimiter=b"\n"):
            if line.startswith(b"data:"):
                events.append(event := _decode_event(line.removeprefix(b"data:")))
                if event.error:
                    raise BrokenReplyError(f"the server fails: {event.error.get('message')}")
        if not events or events[-1].type != "speech.audio.done":
            raise BrokenReplyError("the server's reply ended early")
        words = [(each.word, each.start, each.end) for event in events for each in event.words]
        is_capped = events[-1].finish_reason == "capped"
        if not (words or is_capped):  # an earlier release ignores `timestamps`
            raise self.client.not_a_cluster()
        try:
            frames = self.format.split(b"".join(event.audio for event in events))
        except av.FFmpegError:
            raise self.client.not_a_cluster() from None
        return Recording(frames, words, is_capped)


def _base(tag: str) -> str:
    return Locale.parse(tag).language


def _headers(response: requests.Response) -> Mapping[str, str]:
    response.raw.drain_conn()  # or the server would count the request as abandoned
    return response.headers
