"""Piper pauses where a reader would, and nowhere else."""

import numpy as np
import pytest
from msgspec.structs import replace

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines.piper.punctuation import with_audible_pauses
from mynah_cluster.synthesis.request import parse
from mynah_cluster.text.spoken import normalize
from mynah_cluster.worker.offline import speak_offline
from tests.support.speech import load


@pytest.fixture(scope="module")
def engine(piper_graph):
    return load(piper_graph)


def heard(engine, text, **fields):
    """The audio and its words, with the model's noise off."""
    wanted = parse({"input": text, "temperature": 0} | fields, stream=True)
    request = replace(wanted.speak(engine.card, 0), timed=True)
    chunks = list(speak_offline(engine, request))
    return from_pcm(b"".join(c.pcm for c in chunks)), [w for c in chunks for w in c.words]


def gaps(audio, rate):
    """The start and length of each stretch of 0.15 s or more that is 35 dB under the peak."""
    size = rate // 100
    levels = audio[: len(audio) // size * size].reshape(-1, size).std(axis=1)
    loud = np.flatnonzero(levels > levels.max() * 10 ** (-35 / 20)) * size / rate
    steps = zip(loud[:-1], np.diff(loud), strict=True)
    return [(start + 0.01, step - 0.01) for start, step in steps if step > 0.155]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        *(
            (f"one{mark}two", "one; two")
            for mark in ("—", " — ", " – ", "– ", " - ", "--", " -- ", "...", "... ", " … ", ": ")
        ),
        ("one (two) three [four] five", "one; two; three; four; five"),
        ("one (two), three (four).", "one; two; three; four."),
        ("pears(and so on, etc.) too", "pears; and so on, etc; too"),
        ('He said—"no!"—and left', "He said; no! and left"),
        ("(Wait...)", "Wait."),
        ("— Really...?", "Really?"),
        ("down (-5) or (.5)", "down; -5; or; .5;"),
    ],
)
def test_a_mark_that_espeak_drops_becomes_one_that_it_keeps(written, said):
    assert with_audible_pauses(written) == said


@pytest.mark.parametrize(
    "text",
    [
        "A well-known, pre- and post-war London–Paris train.",
        "Pages 3-5, 6–7 and 8 - 9, at 10:30 or -2.",
        "The item(s), f(x) and a[0]; then (s)he left.",
        'Dr. Oak\'s "dogs", at http://a.io! Why?',
    ],
)
def test_compounds_ranges_and_optional_letters_get_no_pause(text):
    assert with_audible_pauses(text) == text


def test_the_reader_keeps_an_aside_and_says_a_range_of_days():
    (passage,) = normalize("He [the mate] set a[0], Monday - Friday, May–June.", "en")
    assert passage.text == "He (the mate) set a zero, Monday to Friday, May to June."


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize(
    ("middle", "pauses"),
    [(" ", 0), ("—", 1), (" - ", 1), ("… ", 1), (": ", 1), (" (an old man) ", 2), (" [a man] ", 2)],
)
def test_the_voice_is_quiet_at_each_mark(engine, middle, pauses, normalized):
    audio, _ = heard(engine, f"We saw the mayor{middle}and ran home.", normalize=normalized)
    assert len(gaps(audio, engine.card.sample_rate)) == pauses


def test_sentences_are_a_readers_gap_apart_and_the_word_times_follow(engine):
    rate = engine.card.sample_rate
    audio, words = heard(engine, "We ran home. Nobody saw us! Were you there?")
    found = gaps(audio, rate)
    assert [0.35 <= length <= 0.5 for _, length in found] == [True, True]
    for (start, length), word in zip(found, (words[3], words[6]), strict=True):
        assert word.start == pytest.approx(start + length, abs=0.1)
    first, _ = heard(engine, "We ran home.")
    assert np.array_equal(audio[: len(first)], first), "no silence comes before or after a text"
    assert first[-rate // 100 :].any()
