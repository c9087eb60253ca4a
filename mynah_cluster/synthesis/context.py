"""Send a text stream's sentences to the router, and its audio to the client."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from mynah_cluster.audio.gain import Gain
from mynah_cluster.errors import RequestError, internal_error
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.dialogue.audio import PreparedVoice
from mynah_cluster.synthesis.encoded_stream import EncodedStream, encoded
from mynah_cluster.synthesis.loudness.calibration import VoiceKey
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.request_log import LogFields, log_line
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS, TextStream
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Cancel, Reason, Speak, Word

_PIECE_BYTES = 24 << 10  # a cancel, or another context's audio, waits for one of these at most
_RESERVATION_SECONDS = 0.25  # long enough for a client that is about to finish its next sentence

log = logging.getLogger(__name__)


class EventSink(Protocol):
    """Where a context's output goes.

    Each call returns when the socket has taken the event, and raises TimeoutError if it never does.
    """

    async def audio(self, data: bytes) -> None: ...

    async def words(self, words: Sequence[Word]) -> None: ...

    async def flushed(self) -> None: ...


class Context:
    """One utterance whose text arrives in pieces.

    Text goes in through the plain methods, while one task awaits `run`. Cancel that task to stop.
    """

    def __init__(
        self,
        service: SpeechService,
        request: SpeechRequest,
        speaker: Speaker,
        sink: EventSink,
        log_fields: LogFields,
        timed: bool = False,
    ) -> None:
        """`log_fields` must have a `request_id`. With `timed`, the sink gets word times too."""
        card = speaker.card
        self._service, self._request, self._speaker, self._sink = service, request, speaker, sink
        self.log_fields: LogFields = log_fields | {"outcome": "abandoned", "model": card.name}
        self.log_fields |= {"voice": speaker.name, "characters": 0}
        self._template = request.template(card, speaker.preset)
        name = log_fields["request_id"]
        self._dialogue = service.dialogue(replace(request, timed=timed), speaker, name)
        self._text = TextStream(self._dialogue.request_for, self._dialogue.reader)
        self._captions = Captions() if timed else None
        self._voices: dict[VoiceKey, PreparedVoice] = {}
        self._encoder = request.encoder(card)  # until `run` finds the gain, which may need a worker
        self._has_sent_header = False
        self._playback = Playback()
        self._text_arrived = asyncio.Event()
        self._flushes: deque[bool] = deque()  # those not yet reached: whether to answer each
        self._flushes_reached = self._resumes = 0
        self._reservation: str | None = None  # the place that the router keeps for the next request
        self._reservation_expiry: asyncio.TimerHandle | None = None
        self._underrun_at = 0.0  # when the client will have played all that it has been sent

    @property
    def is_closed(self) -> bool:
        return self._text.is_closed

    @property
    def playback(self) -> Playback:
        return self._playback

    @property
    def ignored(self) -> list[str]:
        """The names of the markup so far that has had no effect."""
        return self._dialogue.ignored

    def push(self, text: str) -> None:
        self._text.push(text)
        self.log_fields["characters"] += len(text)
        if self._service.policy.log_text and self.log_fields["characters"] <= MAX_CHARACTERS:
            self.log_fields["text"] = self.log_fields.get("text", "") + text
        self._text_arrived.set()

    def flush(self, answer: bool) -> None:
        """Speak all the text so far. With `answer`, the sink is told once it has that audio."""
        self._text.flush()
        self._mark(answer)

    def suggest_end(self, drains: bool = True) -> None:
        """Flush, unless the text ends in what may be an abbreviation, a link or a list number.

        Without `drains` the encoder keeps what it holds back, so the bytes are a whole text's.
        """
        self._text.suggest_end()
        self._text_arrived.set()
        if drains:
            self._mark(answer=False)

    def drop_unspoken(self) -> None:
        """End the speech at the flush that the sink is being told of."""
        self._text.cancel()

    def close(self) -> None:
        """End the text. What has been pushed is still spoken."""
        self._text.close()
        self._text_arrived.set()

    async def run(self) -> Reason:
        """Speak until the last audio has been sent. Raises RequestError on a refusal or failure."""
        start, fields = time.monotonic(), self.log_fields
        try:
            reason = await self._speak_all()
            fields["outcome"] = "complete"
            return reason
        except RequestError as error:
            self.log_error(error)
            raise
        except TimeoutError:
            fields["outcome"] = "unread"
            raise
        except ConnectionError:
            raise
        except Exception:
            log.exception("a context failed", extra={"facts": fields})
            raise self.log_error(internal_error()) from None
        finally:
            self._cancel_reservation()
            self._encoder.close()
            fields.update(ignored=",".join(self.ignored) or None)
            self._service.record(self._template, self._playback, self._resumes, fields)
            we_failed = fields["outcome"] == "aborted"
            if we_failed or not self._service.policy.quiet:
                log_line("context", fields, start, we_failed)

    def log_error(self, error: RequestError) -> RequestError:
        """Add the error that ends this context to its log line, and return the error."""
        # As over HTTP, a 503 before any audio is a refusal and not a failure.
        is_ours = error.status == 500 or (error.status > 500 and self._playback.audio > 0)
        self.log_fields.update(outcome="aborted" if is_ours else "refused", code=error.code)
        self.log_fields.update(error=str(error) if is_ours else None)
        return error

    def _mark(self, answer: bool) -> None:
        self._text.mark()
        self._flushes.append(answer)
        self._text_arrived.set()

    async def _speak_all(self) -> Reason:
        gain, text = (await self._prepared_voice()).gain, self._text
        self._encoder = self._request.encoder(self._speaker.card, gain)
        while text.reason is None:
            while text.read_ahead():
                if self._dialogue.reader.is_waiting:
                    await self._service.look_up_voice(self._dialogue)
                await asyncio.sleep(0)
            if self._flushes_reached < text.marks_passed:
                await self._finish_flush(gain)
                continue
            self._text_arrived.clear()
            if request := text.next_request(held=max(0.0, self._underrun_at - time.monotonic())):
                await self._speak(request)
            elif text.reason is None:
                await self._wait_for_text()
        await self._send(await encoded(self._encoder, b"", last=True))
        return text.reason

    async def _prepared_voice(self) -> PreparedVoice:
        turn = self._dialogue.turn
        if turn.voice_key not in self._voices:
            self._expire_reservation()  # preparing a voice may need that very slot
            self._voices[turn.voice_key] = await self._service.prepare(turn)
        return self._voices[turn.voice_key]

    async def _speak(self, request: Speak) -> None:
        turn, (gain, state) = self._dialogue.turn, await self._prepared_voice()
        turn.set_up(self._encoder, gain)
        if self._reservation_expiry:
            self._reservation_expiry.cancel()
        self._reservation_expiry = None
        if self._captions:
            self._captions.expect(self._text.passages)
        # The playback clock starts here, since a wait for text is not a stall of the server's.
        clock = time.monotonic(), 1.0, self._playback
        words = self._captions, self._dialogue.time_offset
        with self._service.router.open(request, state) as stream:
            audio = EncodedStream(
                stream, self._encoder, turn.sample_rate, turn.stretch, *clock, *words
            )
            try:
                async for data, seconds in audio.chunks():
                    self._underrun_at = max(self._underrun_at, time.monotonic()) + seconds
                    await self._send_words(audio)
                    await self._send(data)
            finally:
                self._resumes += stream.resumes
                progress = stream.end.progress if stream.end else None
                self._reservation = progress.place if progress else None
        assert stream.end is not None
        await self._send_words(audio)
        self._text.ended(stream.end)

    async def _send_words(self, audio: EncodedStream) -> None:
        if words := audio.take_words():
            await self._sink.words(words)

    async def _send(self, data: bytes) -> None:
        if data and not self._has_sent_header:
            self._has_sent_header, data = True, self._encoder.header() + data
        for start in range(0, len(data), _PIECE_BYTES):
            await self._sink.audio(data[start : start + _PIECE_BYTES])

    async def _finish_flush(self, gain: Gain) -> None:
        """Send the tens of milliseconds that the encoder holds back, and start a new encoder.

        Only a flush does this. Doing it at every wait would make the bytes depend on timing.
        A format with a header is one file, which a new encoder could not continue.
        """
        if not self._encoder.header():
            await self._send(await encoded(self._encoder, b"", last=True))
            self._encoder = self._request.encoder(self._speaker.card, gain)
        self._flushes_reached += 1
        if self._flushes.popleft():
            await self._sink.flushed()

    async def _wait_for_text(self) -> None:
        self._expire_reservation()
        timeout = self._service.policy.client_timeout
        try:
            async with asyncio.timeout(timeout):
                await self._text_arrived.wait()
        except TimeoutError:
            message = f"the text was left open, and no more came for {timeout:g} s"
            raise RequestError(message, code="request_timeout", status=408) from None

    def _expire_reservation(self) -> None:
        if self._reservation and self._reservation_expiry is None:
            self._reservation_expiry = asyncio.get_running_loop().call_later(
                _RESERVATION_SECONDS, self._cancel_reservation
            )

    def _cancel_reservation(self) -> None:
        if self._reservation:
            self._service.router.send(Cancel(self._reservation))
        self._reservation = None
