"""Turn a request's text into a sequence of segments and pauses."""

from collections import deque
from collections.abc import Callable, Generator, Iterator

from mynah_cluster.engines.seam import AnyEngine, RampedSplitter
from mynah_cluster.text.pieces import SENTENCE_END
from mynah_cluster.wire.messages import Progress, Speak

Split = Callable[[str, str | None], Iterator[str]]

_EMPTY_TEXT_SECONDS = 0.2
_PAST_ANY_RAMP = 1000  # segments


def ends_sentence(segment: str) -> bool:
    """Return False for a segment that was cut in mid-sentence, to fit the model or by a flush."""
    return bool(SENTENCE_END.search(segment))


def splitter(engine: AnyEngine, speak: Speak) -> Split:
    """Return the request's text splitter. A resumed request is split again from its start."""
    if not isinstance(engine, RampedSplitter):
        return engine.split
    earlier, split_ramped = speak.after.segments if speak.after else 0, engine.split_ramped
    earlier += 0 if speak.quick_start else _PAST_ANY_RAMP

    def split(text: str, language: str | None) -> Iterator[str]:
        nonlocal earlier
        for segment in split_ramped(text, language, earlier):
            earlier += 1
            yield segment

    return split


def segments_and_pauses(speak: Speak, split: Split) -> Generator[str | float, None, float]:
    """Yield segments, and pauses in seconds. Returns the pause due before any further segment."""
    after = speak.after or Progress()
    start, owed, has_audio = 0, after.owed_pause, after.pcm_bytes > 0
    for end, pause in (*speak.pauses, (len(speak.text), 0.0)):
        for segment in split(speak.text[start:end], speak.language):
            if owed:
                yield owed
            yield segment
            owed, has_audio = speak.segment_pause, True
        if pause:
            yield pause
            owed, has_audio = max(0.0, owed - pause), True
        start = end
    if not (has_audio or speak.is_open):
        yield _EMPTY_TEXT_SECONDS
    return owed


class Lookahead:
    """An iterator over segments and pauses, which can find its next segment ahead of need."""

    def __init__(self, items: Iterator[str | float]) -> None:
        self._items = items
        self._found: deque[str | float] = deque()
        self._ending: list[Exception] = []  # what the iterator raised after those

    def __next__(self) -> str | float:
        if self._found:
            return self._found.popleft()
        if self._ending:
            raise self._ending.pop()
        return next(self._items)

    def next_segment(self) -> str | None:
        """Return the next segment without taking it. The end, or an error, waits for its turn."""
        while not self._ending:
            if self._found and isinstance(last := self._found[-1], str):
                return last
            try:
                self._found.append(next(self._items))
            except StopIteration as stop:  # a new one, as its traceback would make a cycle
                self._ending.append(StopIteration(stop.value))
            except Exception as error:
                self._ending.append(error)
        return None
