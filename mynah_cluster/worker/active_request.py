"""The state of one request while it is on a worker."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from mynah_cluster.audio import timing
from mynah_cluster.audio.pcm import SAMPLE_BYTES, to_pcm
from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.engines.seam import (
    AnyEngine,
    Clone,
    Instructable,
    Output,
    Overlapping,
    RampedSplitter,
    Segment,
    WordTimer,
)
from mynah_cluster.wire.messages import Chunk, Progress, Reason, Resume, Speak, Word
from mynah_cluster.worker import plan
from mynah_cluster.worker.scheduler import Listener


class ActiveRequest:
    """A request's position in its text, its engine row, and the audio that it may still send."""

    # Past 30 attributes, CPython gives each instance a dict, which slows the loop over all rows.
    __slots__ = (
        *("speak", "name", "clone", "partial_state", "listener", "row", "end", "progress"),
        *("is_prefilled", "is_isolated", "is_parking", "_is_all_at_once", "_is_skipping"),
        *("_engine", "_rate", "_bytes_per_second", "_outbox", "_max_bytes", "_bytes_left"),
        *("_plan", "_segment", "_prepared", "_number", "_earlier_segments", "_to_skip"),
        *("_unchecked", "_sentence_pause", "_reference", "_announced_reference", "_capped"),
        *("_fingerprint", "_untimed_from"),
    )

    def __init__(
        self, speak: Speak, engine: AnyEngine, clone: Clone | None, outbox: list[Chunk], now: float
    ) -> None:
        resume, after = speak.resume or Resume(), speak.after or Progress()
        self._engine, self._rate = engine, engine.card.sample_rate
        self._bytes_per_second = SAMPLE_BYTES * self._rate
        self._is_all_at_once = isinstance(engine, RampedSplitter)
        self.speak, self.name = speak, speak.stream
        self.clone = clone
        self.partial_state = bytearray()  # the parts of the clone's state received so far
        self.listener = (
            Listener.holding(speak.held, speak.live, speak.credit, now)
            if speak.after
            else Listener.arriving(speak.live, speak.credit, now)
        )
        self.listener.replay(resume.repeated_bytes / self._bytes_per_second)
        self.row: object = None
        self.is_prefilled = False
        self.is_isolated = resume.alone  # it runs alone until its segment ends
        self.is_parking = False  # it gives up its slot when its segment ends
        self._outbox = outbox
        self.end: Reason | None = None
        self.progress: Progress | None = None  # set when an open request has spoken all its text
        self._plan = plan.Lookahead(plan.segments_and_pauses(speak, plan.splitter(engine, speak)))
        self._segment: Segment | None = None
        self._prepared: tuple[Segment, object] | None = None  # by `look_ahead`
        self._unchecked = speak.instructions
        self._earlier_segments = after.segments
        self._sentence_pause = after.sentence_pause  # inserted if another segment follows
        self._number = resume.segment  # of the current segment, within this request
        self._to_skip = resume.segment  # segments, and with them their silences
        self._is_skipping = resume.segment > 0
        self._reference = self._announced_reference = resume.reference or after.reference
        self._capped = resume.capped or after.capped
        self._fingerprint: str | None = engine.card.fingerprint  # until the first chunk
        self._untimed_from: int | None = None  # the segment's start, until word times are sent
        self._max_bytes = sys.maxsize
        if speak.max_steps is not None:
            self._max_bytes = self._bytes_in(speak.max_steps * FRAME_SECONDS)
        self._bytes_left = max(0, self._max_bytes - after.pcm_bytes - resume.earlier_bytes)

    @property
    def has_voice(self) -> bool:
        return self.speak.clone is None or self.clone is not None

    @property
    def _position(self) -> int:
        """The bytes of audio made since the start of the text's first request."""
        return self._max_bytes - self._bytes_left

    def prepare(self, now: float) -> None:
        """Do one bounded slice of the work before a step: find the segment, or prefill it."""
        if self._unchecked and isinstance(self._engine, Instructable):
            self._engine.check_instructions(self._unchecked)
        self._unchecked = ""
        if self._segment is None:
            self._advance_plan(now)
            return
        if self.row is None:
            self.row = self._open(self._segment)
        self.is_prefilled = self._engine.prefill(self.row)
        self.listener.served(0, now)
        if self.is_prefilled and self.speak.timed:
            self._untimed_from = self._position
            if isinstance(self._engine, WordTimer) and (spans := self._engine.word_times(self.row)):
                self._send_words(spans)

    def look_ahead(self, engine: Overlapping) -> None:
        """Cut and prepare the next segment, and no later one. Only the time of the work changes."""
        is_between_rows = self._segment is not None and self.row is None
        if self._to_skip or is_between_rows or (text := self._plan.next_segment()) is None:
            return
        segment = self._segment_of(text, self._number + (self._segment is not None))
        with suppress(Exception):  # `open` raises it again, once the earlier audio has been sent
            self._prepared = segment, engine.prepare(segment)

    @staticmethod
    def update_mid_segment(
        batch: Sequence["ActiveRequest"], outputs: Sequence[Output], now: float
    ) -> list[tuple["ActiveRequest", Output]]:
        """Do `update` for the rows in mid-segment, as one fast loop. Returns the other rows."""
        others = []
        for stream, output in zip(batch, outputs, strict=True):
            pcm = output.audio
            is_plain = not (output.finished or stream._fingerprint)
            if is_plain and type(pcm) is bytes and 0 < (size := len(pcm)) < stream._bytes_left:
                stream._bytes_left -= size
                stream.listener.served(size / stream._bytes_per_second, now)
                stream._outbox.append(Chunk(stream.name, stream._number, pcm, stream._capped))
            else:
                others.append((stream, output))
        return others

    def update(self, output: Output, now: float) -> None:
        """Send a step's audio, and go on to the next segment if this one has finished."""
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
            self._reference = output.reference or self._reference
            if self._untimed_from is not None:
                self._send_words()
            # At once, so that a stream's End travels with its last chunk.
            finished = self._segment
            while self._segment is finished and self.end is None:
                self._advance_plan(now)
        if self.end is None and self._bytes_left == 0:
            self.end = Reason.CAPPED
        elif self.end is None and output.finished and (self.is_parking or self.is_isolated):
            # Announce the next segment, so that a resume repeats nothing, and a later crash is
            # counted against that segment.
            self._send(b"")
            self.is_isolated, self.end = False, Reason.PARKED if self.is_parking else None

    def close_row(self) -> None:
        if self.row is not None:
            self._engine.close(self.row)
        self.row, self.is_prefilled = None, False

    def _open(self, segment: Segment) -> object:
        if self._prepared and self._prepared[0] == segment:  # a new reference would change it
            return cast(Overlapping, self._engine).open_prepared(self._prepared[1])
        return self._engine.open(segment)

    def _advance_plan(self, now: float) -> None:
        """Take the plan's next item: send a pause, or make a segment the current one."""
        try:
            item = next(self._plan)
        except StopIteration as stop:
            self._finish(owed_pause=stop.value)
            return
        if not isinstance(item, str):
            if not self._is_skipping:
                self._emit(bytes(self._bytes_in(item)), now)
        elif self._to_skip:
            self._to_skip -= 1
        else:
            if self._sentence_pause and not self._is_skipping:
                self._emit(bytes(self._bytes_in(self._sentence_pause)), now)
            self._sentence_pause = self._engine.card.sentence_pause * plan.ends_sentence(item)
            self._is_skipping = False
            self._number += self._segment is not None
            self._segment = self._segment_of(item, self._number)
            if self._reference != self._announced_reference:  # a resume from here on needs it
                self._announced_reference = self._reference
                self._send(b"", reference=self._reference)

    def _segment_of(self, text: str, number: int) -> Segment:
        speak = self.speak
        return Segment(
            text,
            speak.voice,
            speak.seed,
            self._earlier_segments + number,
            language=speak.language,
            temperature=speak.temperature,
            top_k=speak.top_k,
            clone=self.clone,
            mix=speak.mix,
            speed=speak.speed,
            top_p=speak.top_p,
            repetition_penalty=speak.repetition_penalty,
            instructions=speak.instructions,
            guidance_scale=speak.guidance_scale,
            reference=self._reference,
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
                self._reference,
            )

    def _send_words(self, spans: Sequence[timing.Span] | None = None) -> None:
        """Send word times: the engine's ahead of the audio, or an estimate after it."""
        if self._segment is None or self._untimed_from is None:
            return
        texts, per_second = self._segment.text.split(), self._bytes_per_second
        offset, limit = self._untimed_from / per_second, self._max_bytes / per_second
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
        self.listener.served(size / self._bytes_per_second, now)
        if size:
            self._send(pcm)

    def _send(self, pcm: bytes, words: tuple[Word, ...] = (), reference: bytes = b"") -> None:
        state = self._capped, self._fingerprint
        self._outbox.append(Chunk(self.speak.stream, self._number, pcm, *state, words, reference))
        self._fingerprint = None

    def _bytes_in(self, seconds: float) -> int:
        """Convert a pause or `max_steps`, given at speed 1, to bytes at the request's speed."""
        return round(seconds / self.speak.speed * self._rate) * SAMPLE_BYTES
