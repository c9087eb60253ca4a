"""Drive one dictation through the cluster, for a WebSocket's context or a Wyoming request."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from mynah_cluster.audio.pcm import duration
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.http import bodies
from mynah_cluster.frontdoor.middleware import tracing
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.service import SpeechService, with_voice
from mynah_cluster.synthesis.stream import StateSource
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS, TextStream
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Cancel, Reason, Speak, Word

_PIECE_BYTES = 24 << 10  # a cancel, or another context's audio, waits for one of these at most
_KEEP_PLACE_SECONDS = 0.25  # for a writer who is about to finish the next sentence

log = logging.getLogger(__name__)


class EventSink(Protocol):
    """Each call returns when the socket has taken it, and raises TimeoutError if it never does."""

    async def audio(self, data: bytes) -> None: ...

    async def words(self, words: Sequence[Word]) -> None: ...

    async def flushed(self) -> None: ...


class Context:
    """Text goes in by the plain methods, while one task awaits `run`. Cancel that task to stop."""

    def __init__(
        self,
        studio: SpeechService,
        wanted: SpeechRequest,
        speaker: Speaker,
        audience: EventSink,
        facts: dict[str, Any],
        timed: bool = False,
    ) -> None:
        """`facts` begin its line in the log, and have a `request_id`."""
        self._studio, self._wanted, self._speaker = studio, wanted, speaker
        self._audience = audience
        self.facts: dict[str, Any] = facts | {"outcome": "abandoned", "model": speaker.card.name}
        self.facts |= {"voice": speaker.name, "characters": 0}
        blank = with_voice(wanted.template(speaker.card, speaker.preset), speaker)
        self._blank = replace(blank, stream=facts["request_id"], timed=timed)
        reader = wanted.reader(speaker.card, studio.pronunciations, speaker.preset)
        self._dictation = TextStream(self._blank, reader)
        self._stretch = wanted.stretch(speaker.card)
        self._captions = Captions() if timed else None
        self._encoder = wanted.encoder(speaker.card)
        self._playback = Playback()
        self._written = asyncio.Event()
        self._flushes: deque[bool] = deque()  # not yet reached: whether each is to be answered
        self._flushes_reached = self._resumes = 0
        self._place: str | None = None  # that the router keeps for our next order
        self._place_expiry: asyncio.TimerHandle | None = None
        self._runs_dry = 0.0  # when the listener will have heard all that we have sent

    @property
    def is_closed(self) -> bool:
        return self._dictation.is_closed

    def push(self, text: str) -> None:
        self._dictation.push(text)
        self.facts["characters"] += len(text)
        if self._studio.policy.log_text and self.facts["characters"] <= MAX_CHARACTERS:
            self.facts["text"] = self.facts.get("text", "") + text
        self._written.set()

    def flush(self, answer: bool) -> None:
        """With `answer`, the audience is told when it has all the audio up to here."""
        self._dictation.flush()
        self._mark(answer)

    def suggest_end(self) -> None:
        self._dictation.suggest_end()
        self._mark(answer=False)

    def close(self) -> None:
        self._dictation.close()
        self._written.set()

    async def run(self) -> Reason:
        """Returns after the last audio. Raises RequestError if it was refused or failed."""
        start = time.monotonic()
        try:
            reason = await self._narrate()
            self.facts["outcome"] = "complete"
            return reason
        except RequestError as error:
            self.blame(error)
            raise
        except TimeoutError:
            self.facts["outcome"] = "unread"
            raise
        except ConnectionError:
            raise
        except Exception:
            log.exception("a context failed", extra={"facts": self.facts})
            raise self.blame(errors.internal()) from None
        finally:
            self._give_up_place()
            self._encoder.close()
            self._studio.account(self._blank, self._playback, self._resumes, self.facts)
            we_failed = self.facts["outcome"] == "aborted"
            if we_failed or not self._studio.policy.quiet:
                tracing.log_line("context", self.facts, start, we_failed)

    def blame(self, error: RequestError) -> RequestError:
        """Note in the log why it ends. As over HTTP, a busy cluster is no failure before audio."""
        is_ours = error.status == 500 or (error.status > 500 and self._playback.audio > 0)
        self.facts.update(outcome="aborted" if is_ours else "refused", code=error.code)
        self.facts.update(error=str(error) if is_ours else None)
        return error

    def _mark(self, answer: bool) -> None:
        self._dictation.mark()
        self._flushes.append(answer)
        self._written.set()

    async def _narrate(self) -> Reason:
        dictation, state = self._dictation, await self._studio.state(self._speaker)
        while dictation.reason is None:
            while dictation.read_ahead():
                await asyncio.sleep(0)
            if self._flushes_reached < dictation.marks_passed:
                await self._pass_flush()
                continue
            self._written.clear()
            if order := dictation.next_request(held=max(0.0, self._runs_dry - time.monotonic())):
                await self._speak(order, state)
            elif dictation.reason is None:
                await self._wait_for_text()
        await self._send(await bodies.encoded(self._encoder, b"", last=True))
        return dictation.reason

    async def _speak(self, order: Speak, state: StateSource | None) -> None:
        if self._place_expiry:
            self._place_expiry.cancel()
        self._place_expiry = None
        if self._captions:
            self._captions.expect(self._dictation.passages)
        # The clock starts here, since a wait for text is no stall of ours.
        waiting_since = time.monotonic()
        with self._studio.router.open(order, state) as stream:
            try:
                while pcm := await stream.read():
                    seconds = duration(pcm, self._speaker.card.sample_rate)
                    data = await bodies.encoded(self._encoder, pcm)
                    self._heard(seconds / self._stretch, waiting_since)
                    await self._caption(stream.take_words())
                    await self._send(data)
                    stream.taken(seconds)
                    waiting_since = time.monotonic()
            finally:
                self._resumes += stream.resumes
                self._place = (
                    stream.end.progress.place if stream.end and stream.end.progress else None
                )
        assert stream.end is not None
        was_cut_short = stream.end.reason is Reason.CAPPED and stream.end.progress is None
        await self._caption(stream.take_words(), with_rest=not was_cut_short)
        self._dictation.ended(stream.end)

    def _heard(self, seconds: float, waiting_since: float) -> None:
        now = time.monotonic()
        self._playback.received(seconds, now - waiting_since)
        self._runs_dry = max(self._runs_dry, now) + seconds

    async def _caption(self, said: Sequence[Word], with_rest: bool = False) -> None:
        if self._captions is None:
            return
        words = self._captions.timed(said) + (self._captions.rest() if with_rest else [])
        if words:
            speed = self._stretch
            await self._audience.words(
                [Word(w.text, w.start / speed, w.end / speed) for w in words]
            )

    async def _send(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            await self._audience.audio(data[start : start + _PIECE_BYTES])

    async def _pass_flush(self) -> None:
        """The encoder holds back tens of milliseconds. Only a flush may end it early.

        Were it ended whenever we wait for text, the bytes would depend on the writer's pace.
        """
        await self._send(await bodies.encoded(self._encoder, b"", last=True))
        self._encoder = self._wanted.encoder(self._speaker.card)
        self._flushes_reached += 1
        if self._flushes.popleft():
            await self._audience.flushed()

    async def _wait_for_text(self) -> None:
        if self._place and self._place_expiry is None:
            loop = asyncio.get_running_loop()
            self._place_expiry = loop.call_later(_KEEP_PLACE_SECONDS, self._give_up_place)
        patience = self._studio.policy.client_timeout
        try:
            async with asyncio.timeout(patience):
                await self._written.wait()
        except TimeoutError:
            message = f"the text was left open, and no more came for {patience:g} s"
            raise RequestError(message, code="request_timeout", status=408) from None

    def _give_up_place(self) -> None:
        if self._place:
            self._studio.router.send(Cancel(self._place))
        self._place = None
