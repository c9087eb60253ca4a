"""Hypothesis strategies for text. Short units are repeated, since most faults need a long run."""

from hypothesis import strategies as st

_PARTS = [
    *"aAIé19.,;:!? \n\r\0\x01-_'\"()[]<>*`|#$%/\\…。½ж字한कि😀⣿ﷺ",
    *["\u0301", "\u0316", "\uff9e", "\u200d", "\ufffd", "\ud800", "\x1b[1m", "\r\n", "\n\n"],
    *[". ", " .", "..", "[[", "]]", "000", "un", "ness", "read ", "Dr. ", "St. John", "3. Mai"],
    *["<b>", "</b>", "<!--", "-->", "<break time='", "[pause:", "1s]", "](", "&#", "\\frac{"],
    *["⦃", "⦄", "⦃ˈaɪ⦄"],
]
_UNITS = st.lists(st.sampled_from(_PARTS) | st.characters(), min_size=1, max_size=4).map("".join)
_RUNS = st.builds(str.__mul__, _UNITS, st.sampled_from([1, 1, 1, 2, 3, 20, 100]))

TEXTS = st.lists(_RUNS, max_size=6).map("".join)
