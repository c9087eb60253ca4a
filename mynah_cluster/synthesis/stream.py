"""One order's bytes, from as many workers as it takes."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Protocol

from msgspec.structs import replace

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.resume_point import MismatchError, ResumePoint
from mynah_cluster.wire.messages import (
    Cancel,
    Chunk,
    Credit,
    End,
    Message,
    Reason,
    Speak,
    StatePart,
    Word,
    WorkerRequest,
    state_parts,
)

_CREDIT_GRAIN_SECONDS = 1.0  # credit goes back in lumps, to keep messages few
_STATUSES = {Reason.FAILED: 500, Reason.REFUSED: 400}  # the others are worth a retry
_DEATHS_BEFORE_A_TRIAL = 2  # of workers, within one segment
_MOST_SETBACKS = 10  # of any kind, within one segment
# How long an absent router is waited for: by a newcomer, and by a client that has its 200.
_ROUTER_SECONDS = {False: 10.0, True: 60.0}
_RETRY_SECONDS = 0.05

StateSource = Callable[[], Awaitable[bytes]]


class Wire(Protocol):
    streams: dict[str, "Stream"]  # by the name of each one's current attempt

    def send(self, message: Message) -> bool: ...


class Stream:
    """An attempt is made only when the reader has taken all that there is, and wants more."""

    def __init__(self, order: WorkerRequest, wire: Wire, state: StateSource | None = None) -> None:
        """`state` gives the state of the stream's cloned voice, should a worker ask."""
        self.end: End | None = None
        self.frames = 0  # of the voice that a Learn is delivering
        self.resumes = 0
        self._order = order
        self._wire = wire
        self._state = state
        self._attempt: str | None = None
        self._splice = ResumePoint()
        self._chunks: deque[bytes] = deque()
        self._words: list[Word] = []
        self._changed = asyncio.Event()
        self._owed = 0.0
        self._state_is_needed = False
        self._was_lost = False
        self._deaths = self._setbacks = 0

    async def read(self) -> bytes:
        """All the bytes that have arrived, or b"" at a normal end. Any other end raises."""
        while not self._chunks and self.end is None:
            if self._attempt is None:
                await self._ask()
            elif self._state_is_needed and self._state:
                self._state_is_needed, attempt = False, self._attempt
                for part in state_parts(attempt, await self._state()):
                    self._wire.send(part)
            else:
                self._changed.clear()
                await self._changed.wait()
        if not self._chunks and self.end and not self.end.reason.is_complete:
            status = _STATUSES.get(self.end.reason, 503)
            raise RequestError(self.end.detail, code=self.end.reason.value, status=status)
        pcm = b"".join(self._chunks)
        self._chunks.clear()
        return pcm

    def take_words(self) -> list[Word]:
        """The times that have arrived, if the order asked for them."""
        words, self._words = self._words, []
        return words

    def taken(self, seconds: float) -> None:
        """This much audio has left our hands, so the worker may make as much again."""
        self._owed += seconds
        if self._owed >= _CREDIT_GRAIN_SECONDS and self._attempt:
            self._wire.send(Credit(self._attempt, self._owed))
            self._owed = 0.0

    def close(self) -> None:
        if self._attempt:
            self._wire.send(Cancel(self._attempt))
            self._detach()

    def on_chunk(self, chunk: Chunk) -> None:
        if chunk.segment != self._splice.segment:
            self._deaths = self._setbacks = 0
        self._words += self._splice.new_words(chunk)
        try:
            if pcm := self._splice.take(chunk):
                self._chunks.append(pcm)
                self._changed.set()
        except MismatchError:
            self._mismatch()

    def on_part(self, part: StatePart) -> None:
        self.frames = part.frames
        self.on_chunk(Chunk(part.stream, 0, part.data))

    def on_need(self) -> None:
        self._state_is_needed = True
        self._changed.set()

    def on_end(self, end: End) -> None:
        self._detach()
        if end.reason is Reason.LOST:
            self._deaths += 1
            self._set_back(end.detail)
        elif end.reason is not Reason.PARKED:
            self.end = end
            try:
                if end.reason.is_complete:
                    self._splice.check_complete()
            except MismatchError:
                self._mismatch()

    def on_router_lost(self) -> None:
        self._detach()
        self._set_back("the router was lost")

    async def _ask(self) -> None:
        loop = asyncio.get_running_loop()
        order = self._next_order()
        continues = isinstance(order, Speak) and order.after is not None
        deadline = loop.time() + _ROUTER_SECONDS[self._splice.has_begun or continues]
        while not self._wire.send(order):
            if loop.time() > deadline:
                self._fail(Reason.LOST, "the router cannot be reached")
                return
            await asyncio.sleep(_RETRY_SECONDS)
        self._attempt, self._owed, self._state_is_needed = order.stream, 0.0, False
        self._wire.streams[order.stream] = self

    def _next_order(self) -> WorkerRequest:
        order, splice = self._order, self._splice
        order = replace(order, stream=f"{order.stream}/{secrets.token_hex(6)}")
        resume = splice.rewind(
            was_lost=self._was_lost, alone=self._deaths >= _DEATHS_BEFORE_A_TRIAL
        )
        # One that the router lost before any audio may never have been admitted.
        if isinstance(order, Speak) and (splice.has_begun or self._deaths):
            self.resumes += self._was_lost
            requires = splice.fingerprint or order.requires
            order = replace(order, resume=resume, requires=requires, held=0.0)
        self._was_lost = False
        return order

    def _set_back(self, why: str) -> None:
        self._was_lost = True
        self._setbacks += 1
        can_be_tried_alone = isinstance(self._order, Speak)
        if self._setbacks >= _MOST_SETBACKS or (
            self._deaths >= _DEATHS_BEFORE_A_TRIAL and not can_be_tried_alone
        ):
            self._fail(Reason.LOST, f"{why}, again and again")

    def _mismatch(self) -> None:
        self.close()
        self._fail(Reason.FAILED, "a worker was lost, and the next did not repeat its audio")

    def _fail(self, reason: Reason, detail: str) -> None:
        self.end = End(self._order.stream, reason, detail)
        self._changed.set()

    def _detach(self) -> None:
        self._wire.streams.pop(self._attempt or "", None)
        self._attempt = None
        self._changed.set()
