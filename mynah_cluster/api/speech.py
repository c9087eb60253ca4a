"""A stream of speech: text goes in, in pieces, and audio comes out, in chunks."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple, Self

from mynah_cluster.api.audio import Audio
from mynah_cluster.api.runner import Job, Runner
from mynah_cluster.api.threads import Wakeup
from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.gain import UNITY, Gain
from mynah_cluster.audio.pcm import duration
from mynah_cluster.engines.seam import Clone
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.dialogue.turns import Dialogue, Turn
from mynah_cluster.synthesis.loudness.calibration import VoiceKey
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.text_stream import TextStream
from mynah_cluster.wire.messages import End, Reason, Speak, Word

log = logging.getLogger(__name__)

_Voice = tuple[Gain, Clone | None]


class Idle(Enum):
    """Why a stream has no chunk to give."""

    NEEDS_ENGINE = auto()
    NEEDS_TEXT = auto()
    ENDED = auto()


class Voices(NamedTuple):
    """The dialogue that builds a stream's requests, and how to prepare each of its voices."""

    dialogue: Dialogue
    prepare: Callable[[Turn], _Voice]


class Speech:
    """An iterator of audio chunks, which waits for text until it is closed or cancelled.

    One thread at a time takes chunks. Any thread may push, flush, close and cancel.
    """

    def __init__(
        self,
        request: SpeechRequest,
        text: TextStream,
        encoder: Encoder,
        runner: Runner,
        clone: Clone | None,
        source: Iterator[str] | None,
        wake: Callable[[], None] | None = None,
        gain: Gain = UNITY,
        voices: Voices | None = None,
    ) -> None:
        """With a `source`, a piece is drawn from it whenever all earlier text has been spoken.

        A caller that uses `poll` instead of iterating gives `wake`, which tells it to poll again.
        `gain` is that of `encoder`, for the encoders that follow a flush. It and `clone` are those
        of the request's own voice, and `voices` has any others that the text's tags name.
        """
        self._job: Job | None = None
        self.seed = request.seed
        self.sample_rate = request.sample_rate
        self.is_limited = gain.is_limited
        self._request, self._text, self._encoder = request, text, encoder
        self._runner, self._clone, self._source = runner, clone, source
        self._gain, self._voices = gain, voices
        self._prepared: dict[VoiceKey, _Voice] = {}
        if voices:
            self._prepared[voices.dialogue.turn.voice_key] = gain, clone
        self._text_lock = threading.RLock()  # never held while waiting
        self._wakeup = Wakeup()
        self._wake = wake or self._wakeup.set
        self._flushes_done = 0
        self._captions = Captions() if request.timed else None
        self._words: list[Word] = []
        self._word_clock = request.stretch(runner.card), 0.0  # the present turn's speed and offset
        self._playback_end = 0.0  # when a listener will have heard every chunk taken so far
        self._is_cancelled = self._is_complete = False

    @property
    def is_capped(self) -> bool:
        """Whether it ended, and `max_steps` or the model's length cap cut something short."""
        return self._text.reason is Reason.CAPPED

    @property
    def ignored(self) -> list[str]:
        """The names of the SSML so far that has had no effect, such as "prosody.pitch"."""
        return self._voices.dialogue.ignored if self._voices else []

    def push(self, text: str) -> None:
        """Add text, which may end anywhere. After a cancel, it is dropped."""
        if not isinstance(text, str):
            raise RequestError(f"text must be a string, not {type(text).__name__}", param="text")
        with self._text_lock:
            self._text.push("" if self._is_cancelled else text)  # raises if the text is closed
        self._wake()

    def flush(self) -> None:
        """Give all the audio of the text so far, though its last sentence may be unfinished."""
        with self._text_lock:
            self._text.flush()
            self._text.mark()
        self._wake()

    def close(self) -> None:
        """End the text. What has been pushed is still spoken."""
        with self._text_lock:
            self._text.close()
        self._wake()

    def cancel(self) -> None:
        """End the audio and free the slot. This never waits, so a signal handler may call it."""
        self._is_cancelled = True
        if job := self._job:
            self._runner.cancel(job)
        self._wake()

    def ready(self) -> Iterator[Audio]:
        """Yield the chunks that need no more text."""
        while isinstance(chunk := self._next_ready(), Audio):
            yield chunk

    def take_words(self) -> list[Word]:
        """Return the written words that have got their times since the last call."""
        if self._captions is None:
            raise RequestError("word times need timestamps=True", param="timestamps")
        words, self._words = self._words, []
        return words

    def poll(self) -> Audio | Idle:
        """Return the next chunk, or why there is none yet.

        This waits for the engine only to clone or measure a voice that a tag names.
        """
        try:
            while not (self._is_cancelled or self._is_complete):
                result = self._read_job(self._job) if self._job else self._read_text()
                if self._is_cancelled:
                    self.cancel()  # again, since a job may have started after the first call
                elif isinstance(result, Idle):
                    return result
                elif result:
                    return Audio(result, self.sample_rate, self.is_limited)
        except BaseException:
            self.cancel()
            raise
        return Idle.ENDED

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Audio:
        while not isinstance(chunk := self._next_ready(), Audio):
            if chunk is Idle.ENDED:
                raise StopIteration
            self._wait_for_text()
        return chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        if self._job:
            self._runner.cancel(self._job)

    def _next_ready(self) -> Audio | Idle:
        try:
            while (chunk := self.poll()) is Idle.NEEDS_ENGINE:
                self._wakeup.wait()
        except BaseException:
            self.cancel()
            raise
        return chunk

    def _read_job(self, job: Job) -> bytes | Idle:
        output = self._runner.take(job)
        if output is None:
            return Idle.NEEDS_ENGINE
        if self._captions:
            said = [job.words.popleft() for _ in range(len(job.words))]
            end = output if isinstance(output, End) else None
            self._words += self._captions.heard(said, end, *self._word_clock)
        if isinstance(output, End):
            with self._text_lock:
                self._text.ended(output)
            self._job = None
            return b""
        pcm = self._encoder.encode(output)
        start = max(self._playback_end, time.monotonic())
        self._playback_end = start + duration(pcm, self.sample_rate)
        return pcm

    def _read_text(self) -> bytes | Idle:
        """Start the next job, or return the encoder's tail at a flush or at the end of the text."""
        text, request = self._text, None
        with self._text_lock:
            while text.read_ahead():
                pass
            if self._flushes_done < text.marks_passed:
                self._flushes_done += 1
            else:
                request = text.next_request(held=max(0.0, self._playback_end - time.monotonic()))
                self._is_complete = text.reason is not None
                if not (request or self._is_complete):
                    # The encoder keeps its tail, or the bytes would depend on the writer's pace.
                    return Idle.NEEDS_TEXT
        if request:  # outside the lock, since its voice may take time to prepare
            self._start_job(request)
            return b""
        if self._is_complete and self.ignored:
            log.warning("%s ignores %s", self._runner.card.name, " and ".join(self.ignored))
        tail = self._encoder.flush()
        self._encoder = self._request.encoder(self._runner.card, self._gain)
        return tail

    def _start_job(self, request: Speak) -> None:
        clone = self._clone
        if self._voices:
            turn = self._voices.dialogue.turn
            if turn.voice_key not in self._prepared:
                self._prepared[turn.voice_key] = self._voices.prepare(turn)
            gain, clone = self._prepared[turn.voice_key]
            turn.set_up(self._encoder, gain)
            self._word_clock = turn.stretch, self._voices.dialogue.time_offset
            self.is_limited |= gain.times(turn.volume).is_limited
        if self._captions:
            self._captions.expect(self._text.passages)
        self._job = Job(request, self._wake, clone)
        self._runner.submit(self._job)

    def _wait_for_text(self) -> None:
        if self._source is None:
            self._wakeup.wait()
            return
        try:
            self.push(next(self._source))
        except StopIteration:
            self.close()
        except BaseException:
            self.cancel()
            raise
