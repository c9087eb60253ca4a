"""One stream on a worker: where it is in its text, its row, and what it may still send."""

import sys
from collections.abc import Sequence

import numpy as np

from mynah_cluster.audio import timing
from mynah_cluster.audio.pcm import SAMPLE_BYTES, to_pcm
from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.engines.seam import AnyEngine, Clone, Output, RampedSplitter, Segment, WordTimer
from mynah_cluster.wire.messages import Chunk, Progress, Reason, Resume, Speak, Word
from mynah_cluster.worker import plan
from mynah_cluster.worker.scheduler import Listener


class ActiveRequest:
    def __init__(
        self, speak: Speak, engine: AnyEngine, clone: Clone | None, outbox: list[Chunk], now: float
    ) -> None:
        resume, after = speak.resume or Resume(), speak.after or Progress()
        self._engine, self._rate = engine, engine.card.sample_rate
        self._bytes_a_second = SAMPLE_BYTES * self._rate
        self._is_all_at_once = isinstance(engine, RampedSplitter)
        self.speak, self.name = speak, speak.stream
        self.clone = clone
        self.arriving = bytearray()  # the clone's state so far
        self.listener = (
            Listener.holding(speak.held, speak.live, speak.credit, now)
            if speak.after
            else Listener.arriving(speak.live, speak.credit, now)
        )
        self.listener.replay(resume.repeated_bytes / self._bytes_a_second)
        self.row: object = None
        self.is_prefilled = False
        self.is_suspect = resume.alone  # until its segment ends
        self.is_parking = False
        self._outbox = outbox
        self.end: Reason | None = None
        self.progress: Progress | None = None  # once an open order has said all its text
        self._script = plan.lines(speak, plan.splitter(engine, speak))
        self._segment: Segment | None = None
        self._earlier_segments = after.segments
        self._sentence_pause = after.sentence_pause  # owed, should another segment follow
        self._number = resume.segment  # within this order
        self._to_skip = resume.segment  # segments, and with them their silences
        self._is_skipping = resume.segment > 0
        self._capped = resume.capped or after.capped
        self._fingerprint: str | None = engine.card.fingerprint  # until the first chunk
        self._untimed_from: int | None = None  # the segment's start, while its words lack times
        self._most_bytes = sys.maxsize
        if speak.max_steps is not None:
            self._most_bytes = self._bytes_in(speak.max_steps * FRAME_SECONDS)
        self._bytes_left = max(0, self._most_bytes - after.pcm_bytes - resume.earlier_bytes)

    @property
    def has_voice(self) -> bool:
        return self.speak.clone is None or self.clone is not None

    @property
    def _position(self) -> int:
        """In bytes, from the start of the first order."""
        return self._most_bytes - self._bytes_left

    def prepare(self, now: float) -> None:
        """One bounded slice of what comes before a step: finding the segment, or its prefill."""
        if self._segment is None:
            self._read_line(now)
            return
        if self.row is None:
            self.row = self._engine.open(self._segment)
        self.is_prefilled = self._engine.prefill(self.row)
        self.listener.served(0, now)
        if self.is_prefilled and self.speak.timed:
            self._untimed_from = self._position
            if isinstance(self._engine, WordTimer) and (spans := self._engine.word_times(self.row)):
                self._send_words(spans)

    @staticmethod
    def update_most(
        batch: Sequence["ActiveRequest"], outputs: Sequence[Output], now: float
    ) -> list[tuple["ActiveRequest", Output]]:
        """What `update` comes to in mid-segment, as one loop. Returns the rows that it leaves."""
        others = []
        for stream, output in zip(batch, outputs, strict=True):
            pcm = output.audio
            is_plain = not (output.finished or stream._fingerprint)
            if is_plain and type(pcm) is bytes and 0 < (size := len(pcm)) < stream._bytes_left:
                stream._bytes_left -= size
                stream.listener.served(size / stream._bytes_a_second, now)
                stream._outbox.append(Chunk(stream.name, stream._number, pcm, stream._capped))
            else:
                others.append((stream, output))
        return others

    def update(self, output: Output, now: float) -> None:
        if output.failure:
            raise ArithmeticError(output.failure)
        if isinstance(output.audio, bytes):
            self._emit(output.audio, now)
        elif np.isfinite(output.audio).all():
            self._emit(to_pcm(output.audio), now)
        else:
            raise ArithmeticError("its audio is not finite; a voice or a weight may be damaged")
        self._capped |= output.capped
        if self._is_all_at_once:
            self.listener.has_audio_made = len(output.audio) > 0 and not output.finished
        if output.finished:
            self.close_row()
            if self._untimed_from is not None:
                self._send_words()
            # At once, so that a stream's End travels with its last chunk.
            finished = self._segment
            while self._segment is finished and self.end is None:
                self._read_line(now)
        if self.end is None and self._bytes_left == 0:
            self.end = Reason.CAPPED
        elif self.end is None and output.finished and (self.is_parking or self.is_suspect):
            # So that a resume repeats nothing, and a death from here on is this segment's.
            self._send(b"")
            self.is_suspect, self.end = False, Reason.PARKED if self.is_parking else None

    def close_row(self) -> None:
        if self.row is not None:
            self._engine.close(self.row)
        self.row, self.is_prefilled = None, False

    def _read_line(self, now: float) -> None:
        speak = self.speak
        try:
            line = next(self._script)
        except StopIteration as stop:
            self._finish(owed_pause=stop.value)
            return
        if not isinstance(line, str):
            if not self._is_skipping:
                self._emit(bytes(self._bytes_in(line)), now)
        elif self._to_skip:
            self._to_skip -= 1
        else:
            if self._sentence_pause and not self._is_skipping:
                self._emit(bytes(self._bytes_in(self._sentence_pause)), now)
            self._sentence_pause = self._engine.card.sentence_pause * plan.ends_sentence(line)
            self._is_skipping = False
            self._number += self._segment is not None
            self._segment = Segment(
                line,
                speak.voice,
                speak.seed,
                self._earlier_segments + self._number,
                language=speak.language,
                temperature=speak.temperature,
                top_k=speak.top_k,
                clone=self.clone,
                mix=speak.mix,
                speed=speak.speed,
            )

    def _finish(self, owed_pause: float) -> None:
        self.end = Reason.CAPPED if self._capped else Reason.DONE
        if self.speak.is_open:
            segments = self._earlier_segments + self._number + (self._segment is not None)
            fingerprint = self._engine.card.fingerprint
            self.progress = Progress(
                segments,
                self._position,
                owed_pause,
                self._capped,
                fingerprint,
                self.speak.stream,
                self._sentence_pause,
            )

    def _send_words(self, spans: Sequence[timing.Span] | None = None) -> None:
        """The engine's own times go ahead of the audio. An estimate must wait for its length."""
        if self._segment is None or self._untimed_from is None:
            return
        texts, per_second = self._segment.text.split(), self._bytes_a_second
        offset, limit = self._untimed_from / per_second, self._most_bytes / per_second
        spans = spans or timing.estimated(texts, self._position / per_second - offset)
        words = tuple(
            Word(text, offset + start, min(offset + end, limit))
            for text, (start, end) in zip(texts, spans, strict=True)
            if offset + start < limit
        )
        self._send(b"", words)
        self._untimed_from = None

    def _emit(self, pcm: bytes, now: float) -> None:
        if (size := len(pcm)) > self._bytes_left:
            size, pcm = self._bytes_left, pcm[: self._bytes_left]
        self._bytes_left -= size
        self.listener.served(size / self._bytes_a_second, now)
        if size:
            self._send(pcm)

    def _send(self, pcm: bytes, words: tuple[Word, ...] = ()) -> None:
        chunk = Chunk(self.speak.stream, self._number, pcm, self._capped, self._fingerprint, words)
        self._outbox.append(chunk)
        self._fingerprint = None

    def _bytes_in(self, seconds: float) -> int:
        """Pauses and `max_steps` are given at speed 1, and change with the speech."""
        return round(seconds / self.speak.speed * self._rate) * SAMPLE_BYTES
