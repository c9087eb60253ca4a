"""Whatever the words, their cues keep all the text, in order, and FFmpeg finds each one."""

from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from mynah_cluster.synthesis.subtitles import WRITERS, cues
from mynah_cluster.wire.messages import Word
from tests.support.subtitles import parsed

_TEXTS = st.text("aB1 .,?«»<>&{\\-\n字あょ。，「🔥\u0301", max_size=18)


@st.composite
def timed_words(draw):
    texts = draw(st.lists(_TEXTS, max_size=30))
    steps = [draw(st.sampled_from([0.01, 0.1, 0.3, 2])) for _ in range(2 * len(texts))]
    times = list(accumulate(steps))
    return [Word(text, times[2 * n], times[2 * n + 1]) for n, text in enumerate(texts)]


@given(timed_words())
def test_cues_keep_the_text_and_never_overlap(words):
    found = list(cues(words))
    lines = [line for cue in found for line in cue.lines]
    assert "".join("".join(lines).split()) == "".join("".join(w.text for w in words).split())
    assert all(line.strip() and "\n" not in line for line in lines)
    assert all(1 <= len(cue.lines) <= 2 and cue.start < cue.end for cue in found)
    assert all(before.end <= after.start + 0.0011 for before, after in pairwise(found))


@given(timed_words(), st.sampled_from(list(WRITERS)))
def test_ffmpeg_finds_every_cue(words, name):
    if starts := [round(cue.start * 1000) / 1000 for cue in cues(words)]:
        assert [start for _, start, _ in parsed("".join(WRITERS[name](words)), name)] == starts
