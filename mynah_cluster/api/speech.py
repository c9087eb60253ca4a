"""One text on its way into speech. Whoever takes the chunks does the work."""

import threading
from collections.abc import Iterator
from typing import Self

from mynah_cluster.api.audio import Audio
from mynah_cluster.api.turns import Run, Turns
from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.engines.seam import Clone
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.text_stream import TextStream
from mynah_cluster.wire.messages import Reason


class Speech:
    """An iterator of chunks, which waits for text until it is closed or cancelled.

    One thread at a time takes chunks. Any thread may push, flush, close and cancel.
    """

    def __init__(
        self,
        request: SpeechRequest,
        dictation: TextStream,
        encoder: Encoder,
        turns: Turns,
        clone: Clone | None,
        source: Iterator[str] | None,
    ) -> None:
        """With a `source`, text is drawn from that whenever all before it has been spoken."""
        self.seed = request.seed
        self.sample_rate = request.sample_rate
        self._dictation, self._encoder, self._source = dictation, encoder, source
        self._turns, self._clone = turns, clone
        self._changed = threading.Condition()  # guards the dictation and the run
        self._run: Run | None = None
        self._is_over = False

    @property
    def is_capped(self) -> bool:
        """Whether it ended, and `max_steps` or the model's length cap cut something short."""
        return self._dictation.reason is Reason.CAPPED

    def push(self, text: str) -> None:
        """Add text, which may end anywhere. After a cancel, it is dropped."""
        if not isinstance(text, str):
            raise RequestError(f"text must be a string, not {type(text).__name__}", param="text")
        with self._changed:
            self._dictation.push(text)
            self._changed.notify_all()

    def flush(self) -> None:
        """Speak all that has been pushed, though its last sentence may be unfinished."""
        with self._changed:
            self._dictation.flush()
            self._changed.notify_all()

    def close(self) -> None:
        """There is no more text. What has been pushed is still spoken."""
        with self._changed:
            self._dictation.close()
            self._changed.notify_all()

    def cancel(self) -> None:
        """Give no further chunk. The model's row is free when this returns."""
        with self._changed:
            self._is_over = True
            self._dictation.cancel()
            run, self._run = self._run, None
            self._changed.notify_all()
        if run:
            self._turns.stop(run)

    def ready(self) -> Iterator[Audio]:
        """The chunks that need no more text. This never waits for any."""
        while chunk := self._next_ready():
            yield chunk

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Audio:
        while not (chunk := self._next_ready()):
            if self._is_over:
                raise StopIteration
            self._get_text()
        return chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        if self._run:
            self._turns.stop(self._run)

    def _next_ready(self) -> Audio | None:
        try:
            while run := self._current_run():
                if (pcm := self._encoder.encode(self._step(run))) and not self._is_over:
                    return Audio(pcm, self.sample_rate)
        except BaseException:
            self.cancel()
            raise
        if self._is_over or self._dictation.reason is None:
            return None
        self._is_over = True
        return Audio(pcm, self.sample_rate) if (pcm := self._encoder.flush()) else None

    def _current_run(self) -> Run | None:
        with self._changed:
            if self._run is None and (order := self._dictation.next_request()):
                self._run = self._turns.run(order, self._clone)
            return self._run

    def _step(self, run: Run) -> bytes:
        report = self._turns.step(run)
        with self._changed:
            if report is None:
                self._run = None
                return b""
            for end in report.ends:
                self._dictation.ended(end)
        return b"".join(chunk.pcm for chunk in report.chunks)

    def _get_text(self) -> None:
        if self._source is None:
            with self._changed:
                self._changed.wait_for(lambda: self._current_run() or self._dictation.reason)
            return
        try:
            self.push(next(self._source))
        except StopIteration:
            self.close()
        except BaseException:
            self.cancel()
            raise
