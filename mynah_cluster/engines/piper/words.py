"""Find which of an utterance's phonemes belong to each of its words.

espeak does not say. It joins some words ("of the") and splits others ("iPhone"), so counting its
spaces goes wrong. Each word is phonemised alone instead, and those are aligned with the whole.
"""

from collections.abc import Sequence

from mynah_cluster.audio import timing

_SILENT = frozenset(' .,;:!?¡¿—…"«»“”()')


def phoneme_ranges(alone: Sequence[Sequence[str]], together: Sequence[str]) -> list[range]:
    """Return each word's range in `together`, given its phonemes when it is phonemised `alone`."""
    joined: list[str] = []
    spaces = []
    for word in alone:
        joined += word
        spaces.append(len(joined))
        joined.append(" ")
    spans = timing.aligned(joined, [*together, " "])
    ranges, start = [], 0
    for space in spaces:
        end = min(round(spans[space][0]), len(together))
        sounding = [place for place in range(start, end) if together[place] not in _SILENT]
        ranges.append(range(sounding[0], sounding[-1] + 1) if sounding else range(start, start))
        start = end
    return ranges
