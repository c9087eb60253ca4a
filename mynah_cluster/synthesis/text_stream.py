"""Speak a text while it is being written: pieces of text in, ordinary orders out.

There is no socket and no clock here. Whoever drives a dictation runs each order to its End, one at
a time, and the audio of them all is that of the same text in one order:

    while order := dictation.next_order():
        dictation.ended(run(order))

Between orders a worker keeps nothing, so a text that waits for its writer costs no model row.
"""

from collections import deque
from collections.abc import Sequence
from enum import Enum, auto

from msgspec.structs import replace

from mynah_cluster.errors import RequestError
from mynah_cluster.text.reader import Passage, Reader
from mynah_cluster.wire.messages import End, Progress, Reason, Speak

MAX_CHARACTERS = 100_000  # of one request, and of what a dictation has yet to speak
_SLICE_CHARACTERS = 500  # are read at a time, so that a book in one push stalls nobody
_ORDER_CHARACTERS = 1000  # an order takes no further passage once it has this many
_BETWEEN_PASSAGES = "\n\n"  # which every engine takes for the end of a segment


class _Sign(Enum):
    FLUSH = auto()
    SUGGESTED_END = auto()
    MARK = auto()
    CLOSE = auto()


def with_passages(order: Speak, passages: Sequence[Passage]) -> Speak:
    """The order with a paragraph for each passage, and the places of its pauses."""
    offset, pauses = 0, []
    for passage in passages:
        offset += len(passage.text)
        if passage.pause:
            pauses.append((offset, passage.pause))
        offset += len(_BETWEEN_PASSAGES)
    text = _BETWEEN_PASSAGES.join(passage.text for passage in passages)
    return replace(order, text=text, pauses=tuple(pauses))


class TextStream:
    def __init__(
        self, blank: Speak, reader: Reader, max_characters: int | None = MAX_CHARACTERS
    ) -> None:
        """Every order is `blank` with some text. `max_characters` bounds what is yet unspoken."""
        self.is_closed = False
        self.reason: Reason | None = None  # once it is over, and no order will follow
        self.passages: list[Passage] = []  # of the order that is out
        self.marks_passed = 0
        self._blank = blank
        self._reader = reader
        self._max_characters = max_characters
        self._progress: Progress | None = None
        self._is_order_out = False
        self._is_all_read = False
        # Text moves from the first to the second, and from there into an order.
        self._unread: deque[str | _Sign] = deque()
        self._ready: deque[tuple[Passage, int]] = deque()  # each with its share of `_unspoken`
        # In characters as they were pushed:
        self._unspoken = self._in_reader = self._in_order = 0
        self._signs = 0  # unread, and bounded as the text is

    def push(self, text: str) -> None:
        """Raises RequestError, and takes none of the text, if it is too far ahead of the speech."""
        if not self._accepts(len(text), beyond=self._unspoken):
            return
        self._unspoken += len(text)
        starts = range(0, len(text), _SLICE_CHARACTERS)
        self._unread.extend(text[start : start + _SLICE_CHARACTERS] for start in starts)

    def flush(self) -> None:
        """Speak all that has been pushed, though its last sentence may be unfinished."""
        self._sign(_Sign.FLUSH)

    def suggest_end(self) -> None:
        """A flush that leaves an abbreviation, a link or an item's number to be completed."""
        self._sign(_Sign.SUGGESTED_END)

    def mark(self) -> None:
        """No order spans this place, and `marks_passed` grows when speech has reached it."""
        self._sign(_Sign.MARK)

    def close(self) -> None:
        """There is no more text."""
        if not self.is_closed and self.reason is None:
            self._unread.append(_Sign.CLOSE)
        self.is_closed = True

    def cancel(self) -> None:
        """Drop what is unspoken. The driver stops the order that is out."""
        self._stop(self.reason or Reason.CANCELLED)

    def read_ahead(self) -> bool:
        """Do one bounded slice of the work of `next_request`. False when none is left."""
        if not self._unread or self._ready_characters() >= _ORDER_CHARACTERS:
            return False
        if self._unread[0] is _Sign.MARK and (self._ready or self._is_order_out):
            return False
        match piece := self._unread.popleft():
            case _Sign.MARK:
                self._signs -= 1
                self.marks_passed += 1
            case _Sign.FLUSH:
                self._signs -= 1
                self._release(self._reader.flush())
            case _Sign.SUGGESTED_END:
                self._signs -= 1
                self._release(self._reader.suggest_end())
            case _Sign.CLOSE:
                self._release(self._reader.close())
                self._is_all_read = True
            case _:
                self._in_reader += len(piece)
                if passages := self._reader.push(piece):
                    self._release(passages)
        return True

    def next_request(self, held: float = 0.0) -> Speak | None:
        """None while an order is out, while it waits for text, and once `reason` is set.

        `held` is the audio that the listener has received and not yet heard, in seconds.
        """
        if self._is_order_out or self.reason:
            return None
        while self.read_ahead():
            pass
        progress = self._progress or Progress()
        if not self._ready:
            if not self._is_all_read:
                return None
            if progress.pcm_bytes:  # else an empty order gives the silence of an empty text
                self._stop(Reason.CAPPED if progress.capped else Reason.DONE)
                return None
        self._take_passages()
        self._is_order_out = True
        return replace(
            with_passages(self._blank, self.passages),
            is_open=bool(self._ready) or not self._is_all_read,
            after=self._progress,
            held=held,
            requires=progress.fingerprint or self._blank.requires,
        )

    def ended(self, end: End) -> None:
        """Of the order that is out. After `max_steps` or a failure, further text is dropped."""
        self._is_order_out, self.passages = False, []
        self._unspoken -= self._in_order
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

    def _sign(self, sign: _Sign) -> None:
        if self._accepts(1, beyond=self._signs):
            self._signs += 1
            self._unread.append(sign)

    def _release(self, passages: Sequence[Passage]) -> None:
        """The last of them carries the count of all the text that went into them."""
        if passages:
            self._ready.extend((passage, 0) for passage in passages[:-1])
            self._ready.append((passages[-1], self._in_reader))
        else:
            self._unspoken -= self._in_reader
        self._in_reader = 0

    def _ready_characters(self) -> int:
        return sum(_size(passage) for passage, _ in self._ready)

    def _take_passages(self) -> None:
        self.passages, self._in_order, size = [], 0, 0
        while self._ready and size < _ORDER_CHARACTERS:
            passage, characters = self._ready.popleft()
            self.passages.append(passage)
            self._in_order += characters
            size += _size(passage)

    def _stop(self, reason: Reason) -> None:
        self.reason = reason
        self._unread.clear()
        self._ready.clear()


def _size(passage: Passage) -> int:
    return len(passage.text) + len(_BETWEEN_PASSAGES)
