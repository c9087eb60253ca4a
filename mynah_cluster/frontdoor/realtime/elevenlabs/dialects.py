"""The dialects of ElevenLabs' two WebSockets: one for a single text, and one for several."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from weakref import WeakValueDictionary

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime import vendors
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.frontdoor.realtime.elevenlabs import messages
from mynah_cluster.frontdoor.realtime.elevenlabs.alignment import WordAligner
from mynah_cluster.frontdoor.realtime.elevenlabs.messages import Message, SocketQuery
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import parse_json
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.text.pieces import STOPS
from mynah_cluster.wire.messages import Reason, Word

SINGLE_PATH = f"{messages.PATH}/stream-input"
MULTI_PATH = f"{messages.PATH}/multi-stream-input"

_EXAMPLE = '{"text": "Hello. "}'
_OPENING_TEXT = " "

Reply = dict[str, Any]


@dataclass
class _Utterance:
    """What the client has asked of one context, and the sink of that context's events."""

    name: str
    connection: Connection[bytes, object]
    aligner: WordAligner
    ignored: Sequence[str]  # the fields that were given and have no effect
    ends_connection: bool  # if it fails
    context: Context = field(init=False)
    is_closed: bool = False  # by the client
    was_flushed: bool = False
    has_unflushed_text: bool = False
    _pending_flushes: int = 0
    _words: list[Word] = field(default_factory=list)  # which go with the next audio

    def add(self, text: str, flush: bool, is_sentence: bool) -> None:
        """Add text. Even none restarts the context's timeout, as a keep-alive must."""
        self.context.push(text)
        self.has_unflushed_text |= bool(text.strip())
        if flush:
            self.context.flush(answer=True)
            self.was_flushed, self.has_unflushed_text = True, False
            self._pending_flushes += 1
        elif is_sentence and text.rstrip().endswith(tuple(STOPS)):
            self.context.suggest_end(drains=False)  # Pipecat cuts even after "approx."
        elif is_sentence and text.strip():
            self.context.flush(answer=False)

    def close_at_last_flush(self) -> bool:
        """Have only the text that was flushed spoken. Returns False if none of that is left."""
        self.is_closed = True
        if self.context.is_closed:  # by the key's limit, whose error follows the paid text's audio
            self.has_unflushed_text = False
            return True
        self.context.close()
        return self._pending_flushes > 0 or (self.was_flushed and not self.has_unflushed_text)

    def final(self, reason: Reason) -> Reply:
        names = [*self.ignored, *self.context.ignored]
        ignored = {"ignoredParameters": names} if names else {}
        return _reply(self.name, isFinal=True, finishReason=reason.value, **ignored)

    async def audio(self, data: bytes) -> None:
        await self._send(base64.b64encode(data).decode())

    async def words(self, words: Sequence[Word]) -> None:
        self._words += words

    async def flushed(self) -> None:
        await self._send_last_words()
        self._pending_flushes -= 1
        if self.is_closed and self.has_unflushed_text and not self._pending_flushes:
            self.context.drop_unspoken()

    async def done(self, reason: Reason) -> None:
        await self._send_last_words()
        await self.connection.send(self.final(reason))

    async def failed(self, error: RequestError) -> None:
        if error.code == "request_timeout":  # no text was on its way, so more is a new context's
            _forget(self.connection, self.name)
        await self.connection.send(_failure(self.name, error, is_final=True))
        if self.ends_connection:
            raise error

    async def _send_last_words(self) -> None:
        if self._words:
            await self._send(None)

    async def _send(self, audio: str | None) -> None:
        words, self._words = self._words, []
        times = self.aligner.alignment(words) if words else None
        reply = _reply(self.name, audio=audio, alignment=times, normalizedAlignment=times)
        await self.connection.send(reply)


class _Socket:
    """What both WebSockets share: the settings in their URL, and how text reaches a context."""

    _is_single: bool

    def __init__(self, connection: Connection[bytes, object], log_fields: LogFields) -> None:
        self._connection = connection
        self._log_fields = log_fields
        self._url: Mapping[str, Any] = {}
        self._query = SocketQuery()
        self._utterances = WeakValueDictionary[str, _Utterance]()  # each is held by its context
        self._is_closing = False

    async def accept(self, parameters: Mapping[str, str]) -> Mapping[str, str]:
        """Refuse a bad URL now, since Pipecat reports a refusal and ignores an error message."""
        service, self._url = self._connection.service, messages.url_fields(parameters)
        self._query = Fields(self._url).decode(SocketQuery)
        request = messages.settings(self._url, {}, service.policy)
        speaker = await service.find_speaker(request)
        ignored = request.ignored_by(speaker.card)
        if self._is_single and self._query.sync_alignment:
            ignored.append("sync_alignment")
        headers = {"x-model": quote(speaker.card.name), "x-voice": quote(speaker.name)}
        return headers | ({"x-ignored-parameters": ", ".join(ignored)} if ignored else {})

    def _running(self, name: str) -> _Utterance | None:
        return self._utterances[name] if name in self._connection.contexts else None

    async def _add_text(
        self, name: str, text: str, flush: bool, document: Mapping[str, Any]
    ) -> None:
        """Add text to a context, and open that if need be. Empty text opens none."""
        if utterance := self._running(name):
            if not await self._connection.accepts(utterance.context, len(text), continues=True):
                return
        elif text:
            utterance = await self._open(name, document, len(text))
        else:
            return
        utterance.add(text, flush, is_sentence=self._query.auto_mode)

    async def _open(self, name: str, document: Mapping[str, Any], characters: int) -> _Utterance:
        connection, service = self._connection, self._connection.service
        request = messages.settings(self._url, document, service.policy)
        speaker = await service.find_speaker(request)
        # Only LiveKit asks for sync_alignment, and only it counts from the context's start.
        aligner = WordAligner(is_relative=self._is_single or not self._query.sync_alignment)
        ignored = request.ignored_by(speaker.card)
        utterance = _Utterance(name, connection, aligner, ignored, self._is_single)
        self._utterances[name] = utterance
        log_fields = self._log_fields | {"context_id": name or None}
        utterance.context = await connection.open(
            name, request, speaker, utterance, log_fields, timed=True, characters=characters
        )
        return utterance

    def _close_socket(self) -> None:
        self._is_closing = True
        self._connection.close_when_done()


class StreamInput(_Socket):
    """Speak one text as it is written, in ElevenLabs' protocol."""

    _is_single = True

    async def handle(self, message: bytes) -> None:
        """Act on one message. An empty text is the end, and an error closes the connection."""
        try:
            document = parse_json(message, _EXAMPLE)
            await self._act(Fields(document).decode(Message), document)
        except RequestError as error:
            self._connection.cancel("", error)
            await self._connection.send(_failure("", error, is_final=True))
            raise

    async def _act(self, message: Message, document: Mapping[str, Any]) -> None:
        is_capped = bool(self._connection.cut_short)  # by max_steps, as its last reply has said
        if self._is_closing:
            if (message.text or "").strip():
                raise RequestError("the text has ended; connect again for another", code="closed")
        elif message.text is None and not message.flush:
            raise RequestError('text is missing: give the text to speak, or ""', param="text")
        elif message.text or message.flush:
            if not is_capped:
                await self._add_text("", message.text or "", message.flush, document)
        else:
            if utterance := self._running(""):
                utterance.context.close()
            elif not is_capped:
                await self._connection.send(_reply("", isFinal=True, finishReason=Reason.DONE))
            self._close_socket()


class MultiStreamInput(_Socket):
    """Speak several texts as they are written, in ElevenLabs' protocol."""

    _is_single = False

    async def handle(self, message: bytes) -> None:
        """Act on one message. An error ends the message's own context, and no other."""
        connection, name = self._connection, None
        try:
            document = parse_json(message, _EXAMPLE)
            name = Fields(document).decode(messages.Address).context_id
            await self._act(name, Fields(document).decode(Message), document)
        except RequestError as error:
            connection.charge_request()
            is_final = name is not None and error.code != "closed"
            if name is not None and is_final:
                connection.cancel(name, error)
                if name not in connection.cut_short:
                    connection.cut_short.append(name)
            await connection.send_soon(_failure(name, error, is_final))

    async def _act(self, name: str, message: Message, document: Mapping[str, Any]) -> None:
        text, ends = message.text or "", message.close_context or message.close_socket
        if document.keys().isdisjoint(Message.__struct_fields__):
            raise RequestError("text is missing: give the text to speak", param="text")
        if text == _OPENING_TEXT:
            _forget(self._connection, name)
        if not (why := self._why_closed(name)):
            flush = message.flush or (ends and bool(text.strip()))
            await self._add_text(name, text, flush, document)
        elif text:
            raise RequestError(why, code="closed")
        if message.close_context:
            _forget(self._connection, name)
            await self._close_context(name)
        if message.close_socket and not self._is_closing:
            for each in list(self._connection.contexts):
                if (utterance := self._running(each)) and not utterance.is_closed:
                    await self._close_context(each)
            self._close_socket()

    def _why_closed(self, name: str) -> str | None:
        if self._is_closing:
            return "the connection is closing; connect again for more"
        if (utterance := self._running(name)) and utterance.is_closed:
            return "this context is closed; wait for its isFinal, or use a new context_id"
        # Or text that was already on its way would open a new context, in mid-sentence.
        if name in self._connection.cut_short:
            return 'this context has ended; reopen it with the text " ", or use a new context_id'
        return None

    async def _close_context(self, name: str) -> None:
        """Let what was flushed be spoken. A second close, Pipecat's interruption, stops it."""
        if (utterance := self._running(name)) is None:
            return
        if utterance.is_closed or not utterance.close_at_last_flush():
            self._connection.cancel(name)
            await self._connection.send_soon(utterance.final(Reason.CANCELLED))
        else:
            await self._connection.accepts(utterance.context, 0, continues=False)


def _forget(connection: Connection[bytes, object], name: str) -> None:
    """Let the name of a context that was cut short be used again."""
    with suppress(ValueError):
        connection.cut_short.remove(name)


def _reply(name: str | None, **fields: object) -> Reply:
    empty = dict.fromkeys(("audio", "alignment", "normalizedAlignment", "isFinal"))
    return empty | {"contextId": name or None} | fields


def _failure(name: str | None, error: RequestError, is_final: bool) -> Reply:
    """Build an error reply. LiveKit reads `error`, the SDK `message`, and Pipecat `isFinal`."""
    about = {"error": str(error), "message": str(error), "param": error.param}
    codes = {"error_code": error.code, "status_code": error.status}
    return _reply(name, isFinal=is_final or None, **about, **codes, **vendors.retry_field(error))
