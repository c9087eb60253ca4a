"""Bound how long a context's unfinished sentence may wait for the rest of its text."""

import asyncio
import math
import re
import weakref
from contextlib import suppress

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.context import Context
from mynah_cluster.text.pieces import STOPS, UNSPACED_STOPS

_SENTENCE_END = re.compile(rf"[{STOPS}][^\w\s]{{0,3}}\s|[{UNSPACED_STOPS}]")
_TAIL_CHARACTERS = 4  # a sentence's end may begin in the piece before
_WORD_END = re.compile(r"[\s\u3000-\u9fff\uff00-\uff65]")  # Chinese and Japanese have no spaces


class BufferDelay:
    """Decide when to flush. A word is cut only if its writer stops for the whole delay."""

    def __init__(self) -> None:
        self.seconds = math.inf
        self.due = math.inf  # when to flush, unless more text comes first
        self._since = math.inf  # when the unfinished sentence began, or was last flushed
        self._tail = ""

    def add(self, text: str, now: float) -> int | None:
        """Note more text, and return the offset in it at which a flush is overdue, if one is."""
        if not text:
            return None
        joined, cut = self._tail + text, None
        if any(end.end() > len(self._tail) for end in _SENTENCE_END.finditer(joined)):
            self._since = now
        elif now >= self._since + self.seconds and (word_end := _WORD_END.search(text)):
            cut, self._since = word_end.end(), now
        self._since, self._tail = min(self._since, now), joined[-_TAIL_CHARACTERS:]
        self.due = (self._since if _WORD_END.match(text[-1]) else now) + self.seconds
        return cut

    def flushed(self) -> None:
        self._since = self.due = math.inf


class FlushTimer:
    """Push a context's text, and flush it as a `BufferDelay` decides. It has no delay at first."""

    def __init__(self, context: Context) -> None:
        self.delay = BufferDelay()
        self._context = weakref.ref(context)  # or a timer would keep a cancelled context's text
        self._timer: asyncio.TimerHandle | None = None

    def push(self, text: str) -> None:
        context, loop = self._context(), asyncio.get_running_loop()
        assert context is not None
        if cut := self.delay.add(text, loop.time()):
            context.push(text[:cut])
            context.flush(answer=False)
        context.push(text[cut:])
        self._cancel()
        if self.delay.due < math.inf:
            self._timer = loop.call_at(self.delay.due, self._flush)

    def stop(self) -> None:
        """Forget the text so far, which the caller has flushed or ended."""
        self.delay.flushed()
        self._cancel()

    def _cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _flush(self) -> None:
        self.delay.flushed()
        if context := self._context():
            with suppress(RequestError):  # its key's limit has closed it, and so flushed it
                context.flush(answer=False)
