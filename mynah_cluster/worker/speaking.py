"""One stream on a worker: where it is in its text, its row, and what it may still send."""

from collections.abc import Iterator

from mynah_cluster.audio.pcm import SAMPLE_BYTES, duration, to_pcm
from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.engines.seam import AnyEngine, Clone, Output, Segment
from mynah_cluster.wire.messages import Chunk, Reason, Resume, Speak
from mynah_cluster.worker import script
from mynah_cluster.worker.scheduler import Listener


class Speaking:
    def __init__(self, speak: Speak, engine: AnyEngine, clone: Clone | None, now: float) -> None:
        resume = speak.resume or Resume()
        self._engine, self._rate = engine, engine.card.sample_rate
        self.speak = speak
        self.clone = clone
        self.arriving = bytearray()  # the clone's state so far
        self.listener = Listener.arriving(speak.live, speak.credit, now)
        self.listener.replay(resume.repeated_bytes / SAMPLE_BYTES / self._rate)
        self.row: object = None
        self.is_prefilled = False
        self.is_suspect = resume.alone  # until its segment ends
        self.is_parking = False
        self.chunks: list[Chunk] = []  # for the replica to collect
        self.end: Reason | None = None
        self._script: Iterator[str | float] = script.lines(speak, engine.split)
        self._segment: Segment | None = None
        self._number = resume.segment
        self._to_skip = resume.segment  # segments, and with them their silences
        self._is_skipping = resume.segment > 0
        self._capped = resume.capped
        self._fingerprint: str | None = engine.card.fingerprint  # until the first chunk
        self._bytes_left = None
        if speak.max_steps is not None:
            limit = self._bytes_in(speak.max_steps * FRAME_SECONDS)
            self._bytes_left = max(0, limit - resume.earlier_bytes)

    @property
    def has_voice(self) -> bool:
        return self.speak.clone is None or self.clone is not None

    def prepare(self, now: float) -> None:
        """One bounded slice of what comes before a step: finding the segment, or its prefill."""
        if self._segment is None:
            self._read_line(now)
            return
        if self.row is None:
            self.row = self._engine.open(self._segment)
        self.is_prefilled = self._engine.prefill(self.row)

    def update(self, output: Output, now: float) -> None:
        self._emit(to_pcm(output.audio), now)
        self._capped |= output.capped
        if output.finished:
            self.close_row()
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
        line, speak = next(self._script, None), self.speak
        if line is None:
            self.end = Reason.CAPPED if self._capped else Reason.DONE
        elif not isinstance(line, str):
            if not self._is_skipping:
                self._emit(bytes(self._bytes_in(line)), now)
        elif self._to_skip:
            self._to_skip -= 1
        else:
            self._is_skipping = False
            self._number += self._segment is not None
            self._segment = Segment(
                line,
                speak.voice,
                speak.seed,
                self._number,
                language=speak.language,
                temperature=speak.temperature,
                top_k=speak.top_k,
                clone=self.clone,
            )

    def _emit(self, pcm: bytes, now: float) -> None:
        if self._bytes_left is not None:
            pcm = pcm[: self._bytes_left]
            self._bytes_left -= len(pcm)
        self.listener.served(duration(pcm, self._rate), now)
        if pcm:
            self._send(pcm)

    def _send(self, pcm: bytes) -> None:
        chunk = Chunk(self.speak.stream, self._number, pcm, self._capped, self._fingerprint)
        self.chunks.append(chunk)
        self._fingerprint = None

    def _bytes_in(self, seconds: float) -> int:
        return round(seconds * self._rate) * SAMPLE_BYTES
