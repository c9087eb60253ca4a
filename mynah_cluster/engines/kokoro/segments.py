"""Cut sentences into Kokoro's segments, short ones first.

Kokoro makes a segment's audio all at once. So first audio waits for the whole first segment, and
each later one must be ready before those ahead of it have played.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mynah_cluster.text.breaks import Strength, breaks
from mynah_cluster.text.clean import paragraphs
from mynah_cluster.text.segments import Segmenter

# All sizes are in ids, of which about 15 make a second of speech.
PREFERRED = (32, 70, 110)  # for a request's first segments; later ones have LIMIT
LIMIT = 200
# A sentence this much over the preferred size is still left whole.
TOLERANCE = 1.1
# A cut later in its sentence than this saves too little time to be worth its pause.
LARGEST_SHARE = 0.8
# The cost of each kind of cut. A piece of twice the target size costs 1.
COST = {
    Strength.SENTENCE: 0.0,
    Strength.CLAUSE: 0.1,
    Strength.COMMA: 0.2,
    Strength.CONJUNCTION: 0.6,
    Strength.PREPOSITION: 0.9,
    Strength.WORD: 2.0,
    Strength.BOUND: 2.0,
}
# The cost of an empty piece. A short piece leaves little time to synthesise the next.
COST_OF_EMPTY = 0.8

# Only this much of a passage is measured for one cut, which keeps the time linear.
_WINDOW = 6 * LIMIT  # characters
_MID_PHRASE = (Strength.WORD, Strength.BOUND)
_NOT_SPACE = re.compile(r"\S")


class _Cut(NamedTuple):
    """A place to end a piece, with the piece's estimated size."""

    end: int
    strength: Strength
    size: float


def split(text: str, measure: Callable[[str], int], language: str, earlier: int) -> Iterator[str]:
    """Yield the segments of a text with one sentence per paragraph. `earlier` came before it."""
    # For a piece with no place to cut, such as one endless word.
    last_resort = Segmenter(measure, LIMIT)
    for passage in paragraphs(text):
        start = 0
        while found := _NOT_SPACE.search(passage, start):
            window = passage[found.start() : found.start() + _WINDOW]
            preferred = PREFERRED[earlier] if earlier < len(PREFERRED) else LIMIT
            is_complete = found.start() + _WINDOW >= len(passage)
            end = _first_piece(window, is_complete, measure, language, preferred)
            start = found.start() + end
            for segment in last_resort.split(window[:end]):
                earlier += 1
                yield segment


def _first_piece(
    text: str, is_complete: bool, measure: Callable[[str], int], language: str, preferred: int
) -> int:
    """Return where the first segment of `text` ends. More text follows, unless `is_complete`."""
    total = measure(text)
    if is_complete and total <= min(preferred * TOLERANCE, LIMIT):
        return len(text)
    # Sizes are estimated from characters, since measuring every prefix would be quadratic.
    cuts = [_Cut(end, kind, total * end / len(text)) for end, kind in breaks(text, language)]
    must_cut = total > LIMIT or not is_complete
    if preferred < LIMIT:
        max_size = total * LARGEST_SHARE
        good = [cut for cut in cuts if cut.strength not in _MID_PHRASE and cut.size <= max_size]
        if end := _cheapest(text, good, preferred, measure):
            return end
    if not must_cut:
        return len(text)
    even = total / max(-(-total // LIMIT), 1)
    return _cheapest(text, cuts, even, measure) or (cuts[0].end if cuts else len(text))


def _cheapest(text: str, cuts: list[_Cut], target: float, measure: Callable[[str], int]) -> int:
    """Return the end of the lowest-cost piece that is within the limit, or 0."""

    def cost(cut: _Cut) -> float:
        excess = cut.size / target - 1
        return COST[cut.strength] + (excess if excess > 0 else COST_OF_EMPTY * excess**2)

    too_long = len(text) + 1
    for cut in sorted((cut for cut in cuts if cut.size <= LIMIT * TOLERANCE), key=cost):
        if cut.end < too_long:
            if measure(text[: cut.end].strip()) <= LIMIT:
                return cut.end
            too_long = cut.end
    return 0
