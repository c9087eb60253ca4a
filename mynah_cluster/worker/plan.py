"""What an order does, in turn: speak a segment, or keep silent for some seconds."""

import re
from collections.abc import Callable, Generator, Iterator

from mynah_cluster.engines.seam import AnyEngine, RampedSplitter
from mynah_cluster.text.pieces import STOPS, UNSPACED_STOPS
from mynah_cluster.wire.messages import Progress, Speak

Split = Callable[[str, str | None], Iterator[str]]

_NOTHING_TO_SAY_SECONDS = 0.2
_SENTENCE_END = re.compile(rf"[{STOPS}{UNSPACED_STOPS}]\W{{0,8}}$")


def ends_sentence(segment: str) -> bool:
    """False for one that was cut in mid-sentence, to fit the model or by a flush."""
    return bool(_SENTENCE_END.search(segment))


def splitter(engine: AnyEngine, speak: Speak) -> Split:
    """How the engine cuts this order. A resumed order is cut from its start, as it was before."""
    if not isinstance(engine, RampedSplitter):
        return engine.split
    earlier, split_ramped = speak.after.segments if speak.after else 0, engine.split_ramped

    def split(text: str, language: str | None) -> Iterator[str]:
        nonlocal earlier
        for segment in split_ramped(text, language, earlier):
            earlier += 1
            yield segment

    return split


def lines(speak: Speak, split: Split) -> Generator[str | float, None, float]:
    """Returns the silence that is owed should another segment follow."""
    after = speak.after or Progress()
    start, owed, has_sounded = 0, after.owed_pause, after.pcm_bytes > 0
    for end, pause in (*speak.pauses, (len(speak.text), 0.0)):
        for segment in split(speak.text[start:end], speak.language):
            if owed:
                yield owed
            yield segment
            owed, has_sounded = speak.segment_pause, True
        if pause:
            yield pause
            owed, has_sounded = max(0.0, owed - pause), True
        start = end
    if not (has_sounded or speak.is_open):
        yield _NOTHING_TO_SAY_SECONDS
    return owed
