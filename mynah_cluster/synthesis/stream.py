"""Read a worker request's bytes, and send the request again if a worker or the router is lost."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from typing import Protocol

from msgspec.structs import replace

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.resume_point import MismatchError, ResumePoint
from mynah_cluster.wire.messages import (
    Cancel,
    Catalog,
    Chunk,
    Credit,
    End,
    Message,
    Reason,
    Report,
    Speak,
    StatePart,
    Word,
    WorkerRequest,
    state_parts,
)

_LEAST_CREDIT_SECONDS = 1.0  # in one Credit message, to keep messages few
# What a request with no `quick_start` gathers for one read, as each read has a fixed cost. At any
# model's rate this is less audio than the credit allows.
_BULK_READ_BYTES = 64 << 10
_STATUSES = {Reason.FAILED: 500, Reason.REFUSED: 400}  # the others are 503, and worth a retry
# Both are counted within one segment.
_DEATHS_BEFORE_A_TRIAL = 2  # after this many workers have died, the request runs alone
_MOST_LOSSES = 10  # of a worker or of the router
# How long to wait for an absent router: before the first audio, and after it.
_ROUTER_SECONDS = {False: 10.0, True: 60.0}
_RETRY_SECONDS = 0.05

StateSource = Callable[[], Awaitable[bytes]]


class RouterLink(Protocol):
    """A connection to whatever runs worker requests. It hands their reports to `deliver`."""

    catalog: Catalog
    streams: dict[str, "Stream"]  # by the name of each one's current attempt

    def send(self, message: Message) -> bool:
        """Send without blocking. Returns False if the message could not be sent."""

    def open(self, request: WorkerRequest, state: StateSource | None = None) -> "closing[Stream]":
        return closing(Stream(request, self, state))


class Stream:
    """The output of one worker request, over as many attempts as it takes.

    An attempt starts only when the reader has taken all that has arrived, and asks for more.
    """

    def __init__(
        self, request: WorkerRequest, link: RouterLink, state: StateSource | None = None
    ) -> None:
        """`state` gives the state of the request's cloned voice, should a worker ask for it."""
        self.end: End | None = None
        self.frames = 0  # the length of the voice state that a Learn returns
        self.resumes = 0
        self._request = request
        self._link = link
        self._state = state
        self._attempt: str | None = None
        self._resume_point = ResumePoint()
        self._chunks: deque[bytes] = deque()
        self._words: list[Word] = []
        self._changed = asyncio.Event()
        self._unsent_credit = 0.0
        self._state_is_needed = False
        self._was_lost = False
        self._deaths = self._losses = 0

    @property
    def fingerprint(self) -> str | None:
        """The fingerprint of the worker that is speaking, once it has begun."""
        return self._resume_point.fingerprint

    async def read(self) -> bytes:
        """Return all the bytes that have arrived, or b"" at a normal end. Any other end raises."""
        while not self._has_enough() and self.end is None:
            if self._attempt is None:
                await self._start_attempt()
            elif self._state_is_needed and self._state:
                self._state_is_needed, attempt = False, self._attempt
                for part in state_parts(attempt, await self._state()):
                    self._link.send(part)
            else:
                self._changed.clear()
                await self._changed.wait()
        if not self._chunks and self.end and not self.end.reason.is_complete:
            status = _STATUSES.get(self.end.reason, 503)
            raise RequestError(self.end.detail, code=self.end.reason.value, status=status)
        pcm = b"".join(self._chunks)
        self._chunks.clear()
        return pcm

    async def read_all(self) -> bytes:
        """Return all the bytes of a request that needs no credit."""
        parts = []
        while part := await self.read():
            parts.append(part)
        return b"".join(parts)

    def take_words(self) -> list[Word]:
        """Return the word times that have arrived since the last call."""
        words, self._words = self._words, []
        return words

    def return_credit(self, seconds: float) -> None:
        """Let the worker make as much more audio as the client has just taken."""
        self._unsent_credit += seconds
        if self._unsent_credit >= _LEAST_CREDIT_SECONDS and self._attempt:
            self._link.send(Credit(self._attempt, self._unsent_credit))
            self._unsent_credit = 0.0

    def close(self) -> None:
        """Cancel the current attempt, if there is one."""
        if self._attempt:
            self._link.send(Cancel(self._attempt))
            self._detach()

    def on_chunk(self, chunk: Chunk) -> None:
        if chunk.segment != self._resume_point.segment:
            self._deaths = self._losses = 0
        self._words += self._resume_point.new_words(chunk)
        try:
            if pcm := self._resume_point.take(chunk):
                self._chunks.append(pcm)
                self._changed.set()
        except MismatchError:
            self._on_mismatch()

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
            self._on_loss(end.detail)
        elif end.reason is not Reason.PARKED:
            self.end = end
            try:
                if end.reason.is_complete:
                    self._resume_point.check_complete()
            except MismatchError:
                self._on_mismatch()

    def on_router_lost(self) -> None:
        self._detach()
        self._on_loss("the router was lost")

    def _has_enough(self) -> bool:
        gathers = isinstance(self._request, Speak) and not self._request.quick_start
        if gathers and self._attempt:
            return sum(map(len, self._chunks)) >= _BULK_READ_BYTES
        return bool(self._chunks)

    async def _start_attempt(self) -> None:
        loop = asyncio.get_running_loop()
        request = self._next_attempt()
        continues = isinstance(request, Speak) and request.after is not None
        deadline = loop.time() + _ROUTER_SECONDS[self._resume_point.has_begun or continues]
        while not self._link.send(request):
            if loop.time() > deadline:
                self._fail(Reason.LOST, "the router cannot be reached")
                return
            await asyncio.sleep(_RETRY_SECONDS)
        self._attempt, self._unsent_credit, self._state_is_needed = request.stream, 0.0, False
        self._link.streams[request.stream] = self

    def _next_attempt(self) -> WorkerRequest:
        request, point = self._request, self._resume_point
        request = replace(request, stream=f"{request.stream}/{secrets.token_hex(6)}")
        resume = point.rewind(was_lost=self._was_lost, alone=self._deaths >= _DEATHS_BEFORE_A_TRIAL)
        # A resume skips the queue, but one that lost its router early may never have been admitted.
        if isinstance(request, Speak) and (point.has_begun or self._deaths):
            self.resumes += self._was_lost
            requires = point.fingerprint or request.requires
            request = replace(request, resume=resume, requires=requires, held=0.0)
        self._was_lost = False
        return request

    def _on_loss(self, why: str) -> None:
        self._was_lost = True
        self._losses += 1
        can_run_alone = isinstance(self._request, Speak)
        if self._losses >= _MOST_LOSSES or (
            self._deaths >= _DEATHS_BEFORE_A_TRIAL and not can_run_alone
        ):
            self._fail(Reason.LOST, f"{why}, again and again")

    def _on_mismatch(self) -> None:
        self.close()
        self._fail(Reason.FAILED, "a worker was lost, and the next did not repeat its audio")

    def _fail(self, reason: Reason, detail: str) -> None:
        self.end = End(self._request.stream, reason, detail)
        self._changed.set()

    def _detach(self) -> None:
        self._link.streams.pop(self._attempt or "", None)
        self._attempt = None
        self._changed.set()


def deliver(report: Report, streams: Mapping[str, Stream]) -> None:
    """Hand each part of a worker's report to its stream, if that is still open."""
    for chunk in report.chunks:
        if stream := streams.get(chunk.stream):
            stream.on_chunk(chunk)
    for part in report.parts:
        if stream := streams.get(part.stream):
            stream.on_part(part)
    for name in report.needs:
        if stream := streams.get(name):
            stream.on_need()
    for end in report.ends:
        if stream := streams.get(end.stream):
            stream.on_end(end)
