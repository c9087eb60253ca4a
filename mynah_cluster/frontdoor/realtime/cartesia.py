"""The dialect of Cartesia's WebSocket, which carries several contexts on one connection."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime import cartesia_messages as messages
from mynah_cluster.frontdoor.realtime.buffer_delay import FlushTimer
from mynah_cluster.frontdoor.realtime.cartesia_messages import Reply, TextUpdate
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import parse_json
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.wire.messages import Reason, Word

PATH = "/tts/websocket"


class Cartesia:
    """Speak text as it is written, in a subset of Cartesia's WebSocket protocol."""

    def __init__(self, connection: Connection[bytes, object], log_fields: LogFields) -> None:
        self._connection = connection
        self._log_fields = log_fields
        self._fixed_fields = WeakKeyDictionary[Context, Mapping[str, Any]]()
        self._timers = WeakKeyDictionary[Context, FlushTimer]()

    async def handle(self, message: bytes) -> None:
        """Act on one message. An error ends the message's own context, and no other."""
        connection, name = self._connection, None
        try:
            document = parse_json(message, example='{"transcript": "Hello."}')
            name = messages.context_id(document)
            if Fields(document).decode(messages.Control).cancel:
                await self._cancel(name)
            else:
                await self._add_text(name, document)
        except RequestError as error:
            connection.charge_request()
            if name:
                connection.cancel(name, error)
                if document.get("continue") is True and name not in connection.cut_short:
                    connection.cut_short.append(name)
            await connection.send_soon(messages.failure(name, error))

    async def _cancel(self, name: str | None) -> None:
        if name is None:
            raise RequestError("a cancel needs a context_id", param="context_id")
        if name in self._connection.cut_short:
            self._connection.cut_short.remove(name)
        elif self._connection.cancel(name):
            await self._connection.send_soon(messages.done(name, Reason.CANCELLED))

    async def _add_text(self, name: str | None, document: Mapping[str, Any]) -> None:
        connection, update = self._connection, messages.text_update(document)
        has_words = bool(update.text.strip())
        if name is None and update.continues:
            raise RequestError("a text that continues needs a context_id", param="context_id")
        name = name or secrets.token_hex(8)
        if name in connection.cut_short:
            # Or text that was already on its way would open a new context, in mid-sentence.
            if not update.continues:
                connection.cut_short.remove(name)
            if has_words:
                raise RequestError("this context has ended; use a new context_id", code="closed")
        elif context := connection.contexts.get(name):
            if has_words:  # Pipecat ends the old voice's context with the new voice's settings
                messages.check_unchanged(self._fixed_fields[context], document)
            is_accepted = await connection.accepts(context, len(update.text), update.continues)
            if is_accepted and (has_words or not context.is_closed):
                _apply(update, context, self._timers[context])
            if not update.continues and name in connection.cut_short:  # it ended during that wait
                connection.cut_short.remove(name)
        elif has_words or update.continues:
            context = await self._open(name, document, len(update.text))
            try:
                _apply(update, context, self._timers[context])
            except RequestError as error:
                connection.cancel(name, error)  # `handle` does not know a name that we made up
                raise
        else:
            await connection.send_soon(messages.done(name, Reason.DONE))

    async def _open(self, name: str, document: Mapping[str, Any], characters: int) -> Context:
        service = self._connection.service
        request = messages.settings(document, service.policy)
        fixed_fields = messages.fixed_fields(document)
        sink = _Sink(name, self._connection.send)
        context = await self._connection.open(
            name,
            request,
            await service.find_speaker(request),
            sink,
            self._log_fields | {"context_id": name},
            timed=Fields(document).decode(messages.Control).add_timestamps,
            characters=characters,
        )
        sink.ignored = lambda: context.ignored
        self._fixed_fields[context] = fixed_fields
        self._timers[context] = FlushTimer(context)
        return context


@dataclass
class _Sink:
    """Send one context's events as Cartesia's replies."""

    context: str
    send: Callable[[Reply], Awaitable[None]]
    flush_id: int = 1  # of the next flush; the audio before a flush carries its id
    ignored: Callable[[], list[str]] = list  # the markup that has had no effect

    async def audio(self, data: bytes) -> None:
        await self.send(messages.chunk(self.context, data, self.flush_id))

    async def words(self, words: Sequence[Word]) -> None:
        await self.send(messages.timestamps(self.context, words, self.flush_id))

    async def flushed(self) -> None:
        await self.send(messages.flush_done(self.context, self.flush_id))
        self.flush_id += 1

    async def done(self, reason: Reason) -> None:
        about = {"ignored_parameters": names} if (names := self.ignored()) else {}
        await self.send(messages.done(self.context, reason) | about)

    async def failed(self, error: RequestError) -> None:
        await self.send(messages.failure(self.context, error))


def _apply(update: TextUpdate, context: Context, timer: FlushTimer) -> None:
    timer.delay.seconds = update.max_delay or timer.delay.seconds
    timer.push(update.text)
    if update.awaits_flush or update.is_unbuffered or not update.continues:
        timer.stop()
    if update.awaits_flush:
        context.flush(answer=True)
    elif update.is_unbuffered and update.may_end_falsely:
        context.suggest_end()
    elif update.is_unbuffered:
        context.flush(answer=False)
    if not update.continues:
        context.close()
