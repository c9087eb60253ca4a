"""The connection driver: what every protocol that streams text in has in common.

A transport carries whole messages. A dialect turns incoming messages into calls on the connection
and its contexts, and their events into outgoing messages. The driver runs the contexts, and applies
back-pressure, the key's limits, the timeouts and the drain at shutdown.
"""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import Generic, Literal, Protocol, TypeVar

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.leases import Lease
from mynah_cluster.frontdoor.network.token_bucket import TokenBucket
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis.context import Context, EventSink
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.request_log import LogFields, log_line
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Reason

MAX_CONTEXTS = 64  # at once, on one connection
_MAX_QUEUED_REPLIES = 256  # beyond that, reading stops until the client reads
_MAX_CUT_SHORT = 256
# Input beyond this rate waits. Each KiB counts as one more message, and a request as many.
_MESSAGES_A_SECOND, _MESSAGE_BURST, _MESSAGES_A_REQUEST = 1000, 10_000, 20

In = TypeVar("In", covariant=True)
Out = TypeVar("Out", contravariant=True)
CloseReason = Literal["idle", "done", "the server is stopping"]


class Transport(Protocol[In, Out]):
    """A socket that carries whole messages. Each call raises an OSError once the peer has gone."""

    address: str  # the client's
    received_bytes: int

    async def receive(self) -> In: ...

    async def send(self, message: Out) -> None: ...

    async def close(self, reason: CloseReason) -> None:
        """Tell the peer why the server is closing the connection, if the protocol can."""


class ContextSink(EventSink, Protocol):
    """An event sink that is also told how its context ended, unless that was cancelled."""

    async def done(self, reason: Reason) -> None: ...

    async def failed(self, error: RequestError) -> None:
        """Report the error to the client, or raise it to end the whole connection."""


@dataclass
class _Run:
    """A context's task, and its use of the API key."""

    task: asyncio.Task[None]
    lease: Lease
    refusal: RequestError | None = None  # of later text; it follows the earlier text's audio
    expects_text: bool = False  # whether the client has yet to end a text that was refused


class Connection(Generic[In, Out]):
    """One client's connection and its contexts. Audio is not queued: a context awaits its send."""

    def __init__(
        self,
        service: SpeechService,
        shutdown: ShutdownEvent,
        transport: Transport[In, Out],
        idle_seconds: float,
        new_lease: Callable[[], Lease] = Lease,
    ) -> None:
        """A connection that has no context and sends nothing is closed after `idle_seconds`."""
        self.service = service
        self.contexts: dict[str, Context] = {}
        # The contexts that an error or `max_steps` ended while their text was still arriving.
        self.cut_short: deque[str] = deque(maxlen=_MAX_CUT_SHORT)
        self.greeting: Out | None = None  # for a protocol in which the server speaks first
        self._shutdown = shutdown
        self._transport = transport
        self._idle_seconds = idle_seconds
        self._new_lease = new_lease
        self._idle = asyncio.timeout(None)
        self._tasks = asyncio.TaskGroup()
        self._running: dict[Context, _Run] = {}  # until its last message is sent
        self._deferred: set[asyncio.Task[None]] = set()
        self._drain_reason: CloseReason = "the server is stopping"
        self._id = secrets.token_hex(8)
        self._input = TokenBucket(_MESSAGES_A_SECOND, _MESSAGE_BURST)
        self._send_lock = asyncio.Lock()
        self._reply_queue_room = asyncio.Semaphore(_MAX_QUEUED_REPLIES)

    async def serve(self, handle: Callable[[In], Awaitable[None]]) -> None:
        """Pass each message to `handle` until the connection ends, then cancel every context.

        A RequestError from `handle` or from a sink ends the connection, and is raised from here.
        """
        failure = None
        try:
            async with self._idle, self._tasks:
                self._tasks.create_task(self._drain_at_shutdown())
                if self.greeting is not None:
                    await self.send(self.greeting)
                while True:
                    self._reset_idle_timer()
                    before = self._transport.received_bytes
                    await handle(await self._transport.receive())
                    messages = 1 + (self._transport.received_bytes - before) / 1024
                    # Even with no delay this yields, which reading a buffered message does not.
                    await asyncio.sleep(self._input.take(messages, time.monotonic()))
        except* RequestError as errors:
            failure = errors.exceptions[0]
        except* OSError:  # which includes TimeoutError
            if self._idle.expired():
                await self._close("idle")
        if failure:
            raise failure

    async def open(
        self,
        name: str,
        request: SpeechRequest,
        speaker: Speaker,
        sink: ContextSink,
        log_fields: LogFields,
        timed: bool = False,
        characters: int = 0,
    ) -> Context:
        """Start a context, to which the caller then pushes text.

        The key is charged for a stream and its first `characters`. Call `accepts` for any more.
        """
        if asyncio.current_task() not in self._deferred:
            self.check_not_stopping()
        if len(self.contexts) >= MAX_CONTEXTS:
            message = f"a connection may have {MAX_CONTEXTS} contexts at once"
            raise RequestError(message, code="too_many_contexts", status=429)
        self.charge_request()
        request = replace(request, address=self._transport.address, connection=self._id)
        with ExitStack() as on_failure:
            lease = on_failure.enter_context(closing(self._new_lease()))
            log_fields = log_fields | {"key_name": lease.key_name}
            await self._admit(lease, characters, log_fields)
            context = Context(self.service, request, speaker, sink, log_fields, timed)
            task = self._tasks.create_task(self._run(name, context, sink))
            on_failure.pop_all()
        task.add_done_callback(lambda _: lease.close())  # in case it never starts
        lease.playback = context.playback
        self.contexts[name], self._running[context] = context, _Run(task, lease)
        self._reset_idle_timer()
        await asyncio.sleep(0)  # a task that is cancelled before it starts would log no line
        return context

    async def accepts(self, context: Context, characters: int, continues: bool) -> bool:
        """Charge the key for more of a context's text, and tell whether to push it.

        Beyond the key's limit, the text that was paid for is still spoken, and then the context
        fails. What the client sends until then is dropped.
        """
        run = self._running[context]
        if run.refusal is None and not context.is_closed:
            try:
                await run.lease.charge(characters)
            except RequestError as error:
                run.refusal, context.log_fields["code"] = error, error.code
                context.close()
        run.expects_text = continues and run.refusal is not None
        return run.refusal is None

    def check_not_stopping(self) -> None:
        if self._shutdown.is_set():
            raise RequestError("the server is stopping; connect again", code="busy", status=503)

    def defer(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run work that opens a context later. A drain waits for it, and lets it open one."""
        task = self._tasks.create_task(work)
        self._deferred.add(task)
        task.add_done_callback(self._deferred.discard)
        return task

    def charge_request(self) -> None:
        """Slow the client's input for a message that cost as much as an HTTP request."""
        self._input.take(_MESSAGES_A_REQUEST, time.monotonic())

    def cancel(self, name: str, error: RequestError | None = None) -> bool:
        """Stop a context, because of `error` or at the client's wish. False if there is none."""
        if (context := self.contexts.pop(name, None)) is None:
            return False
        if error:
            context.log_error(error)
        else:
            context.log_fields["outcome"] = "cancelled"
        self._running[context].task.cancel()
        return True

    def close_when_done(self) -> None:
        """Close the connection once its contexts have ended. A hang-up still cancels them."""
        self._drain_reason = "done"  # even at shutdown, or a whole text would look cut short
        self._tasks.create_task(self._drain())

    async def wait_for_contexts(self) -> None:
        while self._running:
            await asyncio.wait([run.task for run in self._running.values()])

    async def send(self, message: Out) -> None:
        """Return once the socket has the message. Raises TimeoutError if the client never reads."""
        async with self._send_lock, asyncio.timeout(self.service.policy.client_timeout):
            await self._transport.send(message)

    async def send_soon(self, message: Out) -> None:
        """Send from another task, so that a full socket does not delay the reading of a cancel."""
        await self._reply_queue_room.acquire()
        sending = self._tasks.create_task(self.send(message))
        sending.add_done_callback(lambda _: self._reply_queue_room.release())

    async def _admit(self, lease: Lease, characters: int, log_fields: LogFields) -> None:
        start = time.monotonic()
        try:
            await lease.charge(characters)
        except RequestError as error:
            if not self.service.policy.quiet:
                fields = log_fields | {"outcome": "refused", "code": error.code}
                log_line("context", fields, start, we_failed=False)
            raise

    async def _run(self, name: str, context: Context, sink: ContextSink) -> None:
        run = self._running[context]
        try:
            try:
                with closing(run.lease):
                    reason = await context.run()
                end = run.refusal or reason
            except RequestError as error:
                end = error
            # Ahead of the last message, after which the client may use the name again.
            del self.contexts[name]
            if not context.is_closed or run.expects_text:
                self.cut_short.append(name)
            await (sink.done(end) if isinstance(end, Reason) else sink.failed(end))
        finally:
            del self._running[context]
            self._reset_idle_timer()

    def _reset_idle_timer(self) -> None:
        """Stop the timer while any context runs, since a context has timeouts of its own."""
        if not self._idle.expired():
            deadline = asyncio.get_running_loop().time() + self._idle_seconds
            self._idle.reschedule(None if self._running else deadline)

    async def _drain_at_shutdown(self) -> None:
        await self._shutdown.wait()
        while self._deferred:
            await asyncio.wait(self._deferred)
        await self._drain()

    async def _drain(self) -> None:
        await self.wait_for_contexts()
        await self._close(self._drain_reason)
        raise ConnectionAbortedError

    async def _close(self, reason: CloseReason) -> None:
        with suppress(OSError):
            async with self._send_lock, asyncio.timeout(self.service.policy.client_timeout):
                await self._transport.close(reason)
