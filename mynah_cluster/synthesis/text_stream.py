"""Turn a text that arrives in pieces into a series of ordinary worker requests.

There is no socket and no clock here. The caller runs each request to its End, one at a time, and
their audio together equals that of the same text in one request:

    while request := text.next_request():
        text.ended(run(request))

A worker keeps nothing between requests, so a stream that waits for text holds no model row.
"""

from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial

from msgspec.structs import replace

from mynah_cluster.errors import RequestError
from mynah_cluster.text.reader import Passage, Reader
from mynah_cluster.wire.messages import End, Progress, Reason, Speak

MAX_CHARACTERS = 100_000  # in one request, or not yet spoken in a text stream
_SLICE_CHARACTERS = 500  # are normalised at a time, so that a long push blocks nobody
_REQUEST_CHARACTERS = 1000  # a request takes no further passage once it has this many
_BETWEEN_PASSAGES = "\n\n"  # every engine ends a segment here

# Builds a request from passages of one style, and the progress of the requests before it.
RequestBuilder = Callable[[Sequence[Passage], Progress | None], Speak]


class _Control(Enum):
    """An instruction that is queued among the pieces of text."""

    FLUSH = auto()
    SUGGESTED_END = auto()
    MARK = auto()
    CLOSE = auto()


def with_passages(request: Speak, passages: Sequence[Passage]) -> Speak:
    """Set a request's text to a paragraph for each passage, and set its pauses."""
    offset, pauses = 0, []
    for passage in passages:
        offset += len(passage.text)
        if passage.pause:
            pauses.append((offset, passage.pause))
        offset += len(_BETWEEN_PASSAGES)
    text = _BETWEEN_PASSAGES.join(passage.text for passage in passages)
    return replace(request, text=text, pauses=tuple(pauses))


class TextStream:
    """A queue of incoming text, from which whole sentences leave as worker requests."""

    def __init__(
        self,
        template: Speak | RequestBuilder,
        reader: Reader,
        max_characters: int | None = MAX_CHARACTERS,
    ) -> None:
        """Each request is `template` with some text, or what `template` builds if it is a function.

        `max_characters` bounds the unspoken text.
        """
        self.is_closed = False
        self.reason: Reason | None = None  # set once no further request will follow
        self.passages: list[Passage] = []  # of the request in flight
        self.marks_passed = 0
        self._build = partial(_continuing, template) if isinstance(template, Speak) else template
        self._reader = reader
        self._max_characters = max_characters
        self._progress: Progress | None = None
        self._is_in_flight = False
        self._is_all_read = False
        # Text moves from `_unread` through the reader to `_ready`, and then into a request.
        self._unread: deque[str | _Control] = deque()
        self._ready: deque[tuple[Passage, int]] = deque()  # each with its share of `_unspoken`
        # In characters as they were pushed:
        self._unspoken = self._in_reader = self._in_request = 0
        self._controls = 0  # in `_unread`; they have the same limit as the text

    def push(self, text: str) -> None:
        """Add text. Raises RequestError, and adds none, if too much would be unspoken."""
        if not self._accepts(len(text), beyond=self._unspoken):
            return
        self._unspoken += len(text)
        starts = range(0, len(text), _SLICE_CHARACTERS)
        self._unread.extend(text[start : start + _SLICE_CHARACTERS] for start in starts)

    def flush(self) -> None:
        """Speak all that has been pushed, though its last sentence may be unfinished."""
        self._enqueue(_Control.FLUSH)

    def suggest_end(self) -> None:
        """Flush, unless the text ends in what may be an abbreviation, a link or a list number."""
        self._enqueue(_Control.SUGGESTED_END)

    def mark(self) -> None:
        """Add a boundary that no request spans. `marks_passed` grows once speech reaches it."""
        self._enqueue(_Control.MARK)

    def close(self) -> None:
        """End the text. What has been pushed is still spoken."""
        if not self.is_closed and self.reason is None:
            self._unread.append(_Control.CLOSE)
        self.is_closed = True

    def cancel(self) -> None:
        """Drop the unspoken text. The caller cancels the request in flight."""
        self._stop(self.reason or Reason.CANCELLED)

    def read_ahead(self) -> bool:
        """Do a bounded part of the work of `next_request`. Returns False if none is left.

        If the reader then `is_waiting`, give it its voice before the next call.
        """
        if self._reader.is_waiting and self.reason is None:
            self._release(self._reader.resume())
            return True
        if not self._unread or self._ready_characters() >= _REQUEST_CHARACTERS:
            return False
        if self._unread[0] is _Control.MARK and (self._ready or self._is_in_flight):
            return False
        match piece := self._unread.popleft():
            case _Control.MARK:
                self._controls -= 1
                self.marks_passed += 1
            case _Control.FLUSH:
                self._controls -= 1
                self._release(self._reader.flush())
            case _Control.SUGGESTED_END:
                self._controls -= 1
                self._release(self._reader.suggest_end())
            case _Control.CLOSE:
                self._release(self._reader.close())
                self._is_all_read = True
            case _:
                self._in_reader += len(piece)
                if (passages := self._reader.push(piece)) or self._reader.is_skipping:
                    self._release(passages)
        return True

    def next_request(self, held: float = 0.0) -> Speak | None:
        """Return the next request, or None while one is in flight, without text, or at the end.

        `held` is the audio that the listener has received and not yet heard, in seconds.
        """
        if self._is_in_flight or self.reason:
            return None
        while self.read_ahead():
            pass
        progress = self._progress or Progress()
        if not self._ready:
            if not self._is_all_read:
                return None
            if progress.pcm_bytes:  # else an empty request gives the silence of an empty text
                self._stop(Reason.CAPPED if progress.capped else Reason.DONE)
                return None
        self._take_passages()
        self._is_in_flight = True
        is_open = bool(self._ready) or not self._is_all_read
        return replace(self._build(self.passages, self._progress), is_open=is_open, held=held)

    def ended(self, end: End) -> None:
        """Take the End of the request in flight. After a cap or a failure, the rest is dropped."""
        self._is_in_flight, self.passages = False, []
        self._unspoken -= self._in_request
        self._progress = end.progress
        if end.progress is None:
            self._stop(self.reason or end.reason)

    def _accepts(self, count: int, beyond: int) -> bool:
        if self.is_closed:
            raise RequestError("the text has been closed, and no more can follow", code="closed")
        if self.reason is None and beyond + count > (self._max_characters or beyond + count):
            raise RequestError(
                f"the text is {beyond + count:,} characters ahead of the speech, "
                f"and the limit is {self._max_characters:,}",
                code="input_too_long",
            )
        return self.reason is None

    def _enqueue(self, control: _Control) -> None:
        if self._accepts(1, beyond=self._controls):
            self._controls += 1
            self._unread.append(control)

    def _release(self, passages: Sequence[Passage]) -> None:
        """Queue finished passages. The last one counts for all the text that they came from."""
        if passages:
            self._ready.extend((passage, 0) for passage in passages[:-1])
            self._ready.append((passages[-1], self._in_reader))
        else:
            self._unspoken -= self._in_reader
        self._in_reader = 0

    def _ready_characters(self) -> int:
        return sum(_size(passage) for passage, _ in self._ready)

    def _take_passages(self) -> None:
        self.passages, self._in_request, size = [], 0, 0
        while self._ready and size < _REQUEST_CHARACTERS:
            if self.passages and self._ready[0][0].style != self.passages[0].style:
                break
            passage, characters = self._ready.popleft()
            self.passages.append(passage)
            self._in_request += characters
            size += _size(passage)

    def _stop(self, reason: Reason) -> None:
        self.reason = reason
        self._unread.clear()
        self._ready.clear()


def _continuing(template: Speak, passages: Sequence[Passage], after: Progress | None) -> Speak:
    requires = (after and after.fingerprint) or template.requires
    return replace(with_passages(template, passages), after=after, requires=requires)


def _size(passage: Passage) -> int:
    return len(passage.text) + len(_BETWEEN_PASSAGES)
