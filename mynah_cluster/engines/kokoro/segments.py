"""Cut sentences into Kokoro's segments, short ones first.

Kokoro makes a segment's audio all at once. So first audio waits for the whole first segment, and
each later one must be ready before those ahead of it have played.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mynah_cluster.engines.kokoro.breaks import Strength, breaks
from mynah_cluster.text.clean import paragraphs
from mynah_cluster.text.segments import Segmenter

# All sizes are in ids, of which about 15 make a second of speech.
PREFERRED = (32, 70, 110)  # for a request's first segments; later ones have LIMIT
LIMIT = 200
# A sentence this much over the preferred size is still left whole.
TOLERANCE = 1.1
# A cut later in its sentence than this saves too little time to be worth its pause.
LARGEST_SHARE = 0.8
# What a cut costs, in units of a piece that is twice the size aimed at.
COST = {
    Strength.SENTENCE: 0.0,
    Strength.CLAUSE: 0.1,
    Strength.COMMA: 0.2,
    Strength.CONJUNCTION: 0.6,
    Strength.PREPOSITION: 0.9,
    Strength.WORD: 2.0,
}
# The same for a piece of no length. A short piece gives the next one little time to be made.
COST_OF_EMPTY = 0.8

# Only so much of a passage is measured for one cut, which keeps the whole linear.
_WINDOW = 6 * LIMIT  # characters
_NOT_SPACE = re.compile(r"\S")


class _Cut(NamedTuple):
    """A place to end a piece, with the piece's estimated size."""

    end: int
    strength: Strength
    size: float


def split(text: str, measure: Callable[[str], int], language: str, earlier: int) -> Iterator[str]:
    """The segments of a text whose paragraphs are sentences, after `earlier` segments."""
    # For a piece with no place to cut, such as one endless word.
    last_resort = Segmenter(measure, LIMIT)
    for passage in paragraphs(text):
        start = 0
        while found := _NOT_SPACE.search(passage, start):
            window = passage[found.start() : found.start() + _WINDOW]
            preferred = PREFERRED[earlier] if earlier < len(PREFERRED) else LIMIT
            is_all = found.start() + _WINDOW >= len(passage)
            end = _first_piece(window, is_all, measure, language, preferred)
            start = found.start() + end
            for segment in last_resort.split(window[:end]):
                earlier += 1
                yield segment


def _first_piece(
    text: str, is_all: bool, measure: Callable[[str], int], language: str, preferred: int
) -> int:
    """Where the first segment of `text` ends. More follows the text, unless it `is_all`."""
    total = measure(text)
    if is_all and total <= min(preferred * TOLERANCE, LIMIT):
        return len(text)
    # Sizes are estimated from characters, since measuring every prefix would be quadratic.
    cuts = [_Cut(end, kind, total * end / len(text)) for end, kind in breaks(text, language)]
    must_cut = total > LIMIT or not is_all
    if preferred < LIMIT:
        most = total * LARGEST_SHARE
        good = [cut for cut in cuts if cut.strength != Strength.WORD and cut.size <= most]
        if end := _cheapest(text, good, preferred, measure):
            return end
    if not must_cut:
        return len(text)
    even = total / max(-(-total // LIMIT), 1)
    return _cheapest(text, cuts, even, measure) or (cuts[0].end if cuts else len(text))


def _cheapest(text: str, cuts: list[_Cut], aim: float, measure: Callable[[str], int]) -> int:
    """The end of the best piece that is within the limit, or 0."""

    def cost(cut: _Cut) -> float:
        excess = cut.size / aim - 1
        return COST[cut.strength] + (excess if excess > 0 else COST_OF_EMPTY * excess**2)

    too_long = len(text) + 1
    for cut in sorted((cut for cut in cuts if cut.size <= LIMIT * TOLERANCE), key=cost):
        if cut.end < too_long:
            if measure(text[: cut.end].strip()) <= LIMIT:
                return cut.end
            too_long = cut.end
    return 0
