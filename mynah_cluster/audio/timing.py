"""Estimate word times, and align two sequences so that times can be mapped between them."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

Span = tuple[float, float]

# Durations in units of one letter: a fixed cost per word, and a pause after punctuation.
_WORD_WEIGHT = 1.5
_PAUSE_WEIGHTS = dict.fromkeys(",;:–—，；：、", 3.0) | dict.fromkeys(".!?…。！？", 4.0)
_CLOSERS = "\"'”’)]»"
_MAX_COMPARISONS = 1 << 22


def letters(word: str) -> str:
    """Return a word in lower case, without punctuation."""
    return "".join(filter(str.isalnum, word.lower()))


def estimated(words: Sequence[str], seconds: float) -> list[Span]:
    """Divide a segment's duration among its words, in proportion to their letters."""
    spans, at = [], 0.0
    for word in words:
        end = at + _WORD_WEIGHT + len(letters(word))
        spans.append((at, end))
        at = end + _PAUSE_WEIGHTS.get(word.rstrip(_CLOSERS)[-1:], 0.0)
    return [(start * seconds / at, end * seconds / at) for start, end in spans]


def aligned(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[Span]:
    """Return, for each item of `ours`, the span of positions in `theirs` that matches it.

    Equal items are paired. Unpaired items divide the positions between two pairs evenly.
    """
    pairs = [(-1, -1), *_lcs_pairs(ours, theirs), (len(ours), len(theirs))]
    spans: list[Span] = []
    for (our_last, their_last), (our_next, their_next) in pairwise(pairs):
        if unpaired := our_next - our_last - 1:
            spans += pairwise(np.linspace(their_last + 1, their_next, unpaired + 1).tolist())
        spans.append((their_next, their_next + 1))
    return spans[:-1]


def _lcs_pairs(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return the index pairs of a longest common subsequence.

    difflib's matching is greedy, and can pair the wrong copies of a repeated phrase.
    """
    if ours == theirs:
        return [(index, index) for index in range(len(ours))]
    if len(ours) * len(theirs) > _MAX_COMPARISONS:
        return []
    codes = {item: code for code, item in enumerate(theirs)}
    backwards = np.array([codes[item] for item in reversed(theirs)])
    # longest[i, j] is the length for the last i of ours and the last j of theirs.
    longest = np.zeros((len(ours) + 1, len(theirs) + 1), np.int16)
    for i, item in enumerate(reversed(ours)):
        paired = longest[i, :-1] + (backwards == codes.get(item, -1))
        longest[i + 1, 1:] = np.maximum.accumulate(np.maximum(paired, longest[i, 1:]))
    pairs, i, j = [], len(ours), len(theirs)
    while i and j:
        if ours[-i] == theirs[-j]:
            pairs.append((len(ours) - i, len(theirs) - j))
            i, j = i - 1, j - 1
        elif longest[i - 1, j] >= longest[i, j - 1]:
            i -= 1
        else:
            j -= 1
    return pairs
