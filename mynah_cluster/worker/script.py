"""What a stream does, in order: speak a segment, or keep silent for some seconds."""

from collections.abc import Callable, Iterator

from mynah_cluster.wire.messages import Speak

_NOTHING_TO_SAY_SECONDS = 0.2


def lines(speak: Speak, split: Callable[[str, str | None], Iterator[str]]) -> Iterator[str | float]:
    start, owed, has_spoken = 0, 0.0, False
    for end, pause in (*speak.pauses, (len(speak.text), 0.0)):
        for segment in split(speak.text[start:end], speak.language):
            if owed:
                yield owed
            yield segment
            owed, has_spoken = speak.segment_pause, True
        if pause:
            yield pause
            owed = max(0.0, owed - pause)
        start = end
    if not has_spoken and not any(pause for _, pause in speak.pauses):
        yield _NOTHING_TO_SAY_SECONDS
