"""WS /tts/websocket: several contexts on one connection, each a narration of its own."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from falcon.asgi import Request, Response

from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.frontdoor.realtime import cartesia
from mynah_cluster.frontdoor.realtime.cartesia import Reply, Writing
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.wire.messages import Reason, Word

PATH = "/tts/websocket"
MAX_CONTEXTS = 64  # at once, on one connection
_IDLE_TIMEOUTS = 10  # a connection with no context may be silent for this many client timeouts
_MOST_NOTICES = 256  # unsent; beyond that we stop reading, until the client does
_MOST_REMEMBERED = 256
_NORMAL_CLOSURE, _SERVICE_RESTART = 1000, 1012


class UpgradeRequired:
    """The route as plain HTTP, which is how it arrives through a proxy that drops the upgrade."""

    async def on_get(self, req: Request, resp: Response) -> None:
        resp.set_header("Upgrade", "websocket")
        message = f"{PATH} is a WebSocket; a proxy must pass the Upgrade header on"
        raise RequestError(message, code="upgrade_required", status=426)


class WebSockets:
    """ASGI middleware. Falcon's own WebSocket can refuse a handshake only with a bare 403."""

    def __init__(self, app: App, studio: SpeechService, stopping: ShutdownEvent) -> None:
        self._app = app
        self._studio = studio
        self._stopping = stopping

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
        elif scope["path"].rstrip("/") != PATH:
            message = f"no WebSocket at {quoted(scope['path'])}; there is one at {PATH}"
            await errors.refuse(scope, send, RequestError(message, code="not_found", status=404))
        else:
            await receive()
            await send({"type": "websocket.accept", "headers": []})
            await _Connection(self._studio, self._stopping, scope, send).serve(receive)


@dataclass
class _Audience:
    context: str
    send: Callable[[Reply], Awaitable[None]]
    flush_id: int = 1  # of the next flush, which what we send comes before

    async def audio(self, data: bytes) -> None:
        await self.send(cartesia.chunk(self.context, data, self.flush_id))

    async def words(self, words: Sequence[Word]) -> None:
        await self.send(cartesia.timestamps(self.context, words, self.flush_id))

    async def flushed(self) -> None:
        await self.send(cartesia.flush_done(self.context, self.flush_id))
        self.flush_id += 1


@dataclass
class _Context:
    narration: Context
    task: asyncio.Task[None]
    fixed: Mapping[str, Any]


class _Connection:
    """Nothing is queued for the socket. Each context's task waits its turn with one message."""

    def __init__(
        self, studio: SpeechService, stopping: ShutdownEvent, scope: Event, send: Send
    ) -> None:
        self._studio = studio
        self._stopping = stopping
        self._facts = {"request_id": scope[LOG_FIELDS]["request_id"], "path": PATH}
        self._to_socket = send
        self._contexts: dict[str, _Context] = {}
        # Contexts that an error or `max_steps` ended while their text was still coming.
        self._cut_short: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._tasks = asyncio.TaskGroup()
        self._turn = asyncio.Lock()
        self._room_for_notices = asyncio.Semaphore(_MOST_NOTICES)

    async def serve(self, receive: Receive) -> None:
        """However the connection ends, an exception ends the group, and with it every context."""
        try:
            async with self._tasks:
                self._tasks.create_task(self._close_when_stopping())
                while True:
                    await self._obey(await self._next_message(receive))
        except* (ConnectionError, TimeoutError):
            pass

    async def _next_message(self, receive: Receive) -> bytes:
        while True:
            try:
                async with asyncio.timeout(_IDLE_TIMEOUTS * self._studio.policy.client_timeout):
                    event = await receive()
            except TimeoutError:
                if not self._contexts:
                    await self._close(_NORMAL_CLOSURE, "idle")
                continue
            if event["type"] == "websocket.disconnect":
                raise ConnectionResetError
            return bytes(event.get("bytes") or event.get("text", "").encode())

    async def _obey(self, message: bytes) -> None:
        name = None
        try:
            document = request.parse_json(message, example='{"transcript": "Hello."}')
            name = cartesia.context_id(document)
            if Fields(document).boolean("cancel"):
                await self._cancel(name)
            else:
                await self._take(name, document)
        except RequestError as error:
            if name:
                if context := self._contexts.get(name):
                    context.narration.blame(error)
                    context.task.cancel()
                self._forget(name, is_cut_short=document.get("continue") is True)
            await self._notify(cartesia.failure(name, error))

    async def _cancel(self, name: str | None) -> None:
        if name is None:
            raise RequestError("a cancel needs a context_id", param="context_id")
        if name in self._cut_short:
            self._cut_short.remove(name)
        elif context := self._contexts.pop(name, None):
            context.narration.facts["outcome"] = "cancelled"
            context.task.cancel()
            await self._notify(cartesia.done(name, Reason.CANCELLED))

    async def _take(self, name: str | None, document: Mapping[str, Any]) -> None:
        writing = cartesia.writing(document)
        has_words = bool(writing.text.strip())
        if name is None and writing.continues:
            raise RequestError("a text that continues needs a context_id", param="context_id")
        name = name or secrets.token_hex(8)
        if name in self._cut_short:
            self._refuse_the_rest(name, writing)
        elif context := self._contexts.get(name):
            if has_words:  # Pipecat ends the old voice's context with the new voice's settings
                cartesia.check_unchanged(context.fixed, document)
            if has_words or not context.narration.is_closed:
                _write(context.narration, writing)
        elif has_words or writing.continues:
            _write(await self._open(name, document), writing)
        else:
            await self._notify(cartesia.done(name, Reason.DONE))

    def _refuse_the_rest(self, name: str, writing: Writing) -> None:
        """Or what was on its way would open a new context, and be spoken from mid-sentence."""
        if not writing.continues:
            self._cut_short.remove(name)
        if writing.text.strip():
            raise RequestError("this context has ended; use a new context_id", code="closed")

    async def _open(self, name: str, document: Mapping[str, Any]) -> Context:
        if self._stopping.is_set():
            raise RequestError("the server is stopping; connect again", code="busy", status=503)
        if len(self._contexts) >= MAX_CONTEXTS:
            message = f"a connection may have {MAX_CONTEXTS} contexts at once"
            raise RequestError(message, code="too_many_contexts", status=429)
        wanted = cartesia.settings(document, self._studio.policy)
        narration = Context(
            self._studio,
            wanted,
            self._studio.speaker(wanted),
            _Audience(name, self._send),
            self._facts | {"context_id": name},
            timed=bool(Fields(document).boolean("add_timestamps")),
        )
        task = self._tasks.create_task(self._narrate(name, narration))
        self._contexts[name] = _Context(narration, task, cartesia.fixed_fields(document))
        await asyncio.sleep(0)  # a task that is cancelled before it starts would log no line
        return narration

    async def _narrate(self, name: str, narration: Context) -> None:
        try:
            reply = cartesia.done(name, await narration.run())
        except RequestError as error:
            reply = cartesia.failure(name, error)
        self._forget(name, is_cut_short=not narration.is_closed)
        await self._send(reply)

    def _forget(self, name: str, is_cut_short: bool) -> None:
        self._contexts.pop(name, None)
        if is_cut_short and name not in self._cut_short:
            self._cut_short.append(name)

    async def _notify(self, reply: Reply) -> None:
        """In a task of its own, so that a full socket does not keep us from reading a cancel."""
        await self._room_for_notices.acquire()
        sending = self._tasks.create_task(self._send(reply))
        sending.add_done_callback(lambda _: self._room_for_notices.release())

    async def _send(self, reply: Reply) -> None:
        await self._emit({"type": "websocket.send", "text": msgspec.json.encode(reply).decode()})

    async def _close_when_stopping(self) -> None:
        await self._stopping.wait()
        while self._contexts:
            await asyncio.wait([context.task for context in self._contexts.values()])
        await self._close(_SERVICE_RESTART, "the server is stopping")

    async def _close(self, code: int, reason: str) -> None:
        await self._emit({"type": "websocket.close", "code": code, "reason": reason})
        raise ConnectionAbortedError

    async def _emit(self, event: Event) -> None:
        async with self._turn, asyncio.timeout(self._studio.policy.client_timeout):
            try:
                await self._to_socket(event)
            except (OSError, RuntimeError) as error:  # ASGI's errors for a closed socket
                raise ConnectionResetError from error


def _write(narration: Context, writing: Writing) -> None:
    narration.push(writing.text)
    if writing.awaits_flush:
        narration.flush(answer=True)
    elif writing.is_unbuffered and writing.may_end_falsely:
        narration.suggest_end()
    elif writing.is_unbuffered:
        narration.flush(answer=False)
    if not writing.continues:
        narration.close()
