"""Speak a connection's whole texts one after the other."""

import asyncio

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime.connection import Connection, ContextSink
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.voices.resolve import Speaker


class TextQueue:
    """Open a context for each text once the one before it has ended.

    A text that waits holds no slot, and its key is charged only when its turn comes.
    """

    def __init__(self, connection: Connection[bytes, object], log_fields: LogFields) -> None:
        self._connection = connection
        self._log_fields = log_fields
        self._turn = asyncio.Lock()  # which is taken in the order of arrival
        self._waiting: dict[str, asyncio.Task[None]] = {}

    def add(self, name: str, request: SpeechRequest, speaker: Speaker, sink: ContextSink) -> None:
        """Queue the request's text. The caller bounds the queue."""
        self._waiting[name] = self._connection.defer(self._speak(name, request, speaker, sink))

    def cancel(self, name: str) -> None:
        """Drop a text, or stop it if it is being spoken."""
        if task := self._waiting.pop(name, None):
            self._connection.charge_request()  # as opening its context would have
            task.cancel()
        else:
            self._connection.cancel(name)

    async def _speak(
        self, name: str, request: SpeechRequest, speaker: Speaker, sink: ContextSink
    ) -> None:
        connection, log_fields = self._connection, self._log_fields | {"context_id": name}
        async with self._turn:
            try:
                context = await connection.open(
                    name, request, speaker, sink, log_fields, characters=len(request.text)
                )
            except RequestError as error:
                del self._waiting[name]
                await sink.failed(error)
            except asyncio.CancelledError:
                connection.cancel(name)  # `open` may have started the context already
                raise
            else:
                del self._waiting[name]
                context.push(request.text)
                context.close()
                await connection.wait_for_contexts()
