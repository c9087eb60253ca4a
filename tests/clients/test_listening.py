"""whisper-base listens to Piper, through HTTP, for the faults that speech servers are known for."""

import os
import re

import numpy as np
import pytest

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.audio.pcm import from_pcm
from tests.clients.ears import error_rate, insertions, longest_pause, words
from tests.clients.rates import SHORT_TEXTS, misheard, prose_rates
from tests.clients.scene import REPLY, SEEDS, directly
from tests.support import sounds
from tests.support.sounds import RATE

COLOURS = (
    *("red", "blue", "green", "yellow", "purple", "orange", "black", "white", "brown", "pink"),
    *("silver", "golden", "crimson", "violet", "scarlet", "indigo", "amber", "copper"),
    *("turquoise", "lavender"),
)
MOST_INSERTED, MOST_WRONG = 0.01, 0.05
LONG_SENTENCES = int(os.environ.get("LONG_SENTENCES", 76))  # a multiple of 19
LONE_WORD = pytest.mark.xfail(
    reason="this voice slurs a lone syllable; see docs/clients.md",
    raises=AssertionError,
    strict=True,
)


@pytest.mark.parametrize("text", SHORT_TEXTS)
def test_a_lone_word_is_neither_silent_nor_drawn_out(piper, text):
    for seed in range(50):
        samples = directly(piper, text, seed=seed)
        assert 0.2 * RATE < len(samples) < 1.5 * RATE
        assert sounds.decibels(samples) > -40


@pytest.mark.parametrize(
    "text", [pytest.param("No.", marks=LONE_WORD), pytest.param("Done.", marks=LONE_WORD), "Seven."]
)
def test_a_lone_word_is_heard(piper, ears, text):
    wrong = misheard(piper, ears, text, seeds=10)
    assert len(wrong) <= 1, wrong


def test_a_long_run_with_no_punctuation_has_each_colour_once_and_in_order(piper, ears):
    text = " and ".join(f"we packed the {colour} box" for colour in COLOURS)
    heard = words(ears.hear(directly(piper, text)))
    assert [word for word in heard if word in COLOURS] == list(COLOURS), " ".join(heard)


def test_speech_goes_on_and_stops_after_a_run_of_one_digit(piper, ears):
    """Whisper cannot count fourteen sevens, so the next test checks that no digit is lost."""
    response = piper.post(input="Ticket 77777777777777 is now closed.", response_format="pcm")
    assert response.headers["X-Finish-Reason"] == "done"
    heard = " ".join(words(ears.hear(from_pcm(response.content))))
    assert re.fullmatch(r"ticket [7 ]+ is now closed", heard)


def test_a_long_number_is_read_digit_by_digit(piper, ears):
    heard = ears.hear(directly(piper, "Ticket 73920581647392 is now closed."))
    assert "".join(words(heard)) == "ticket73920581647392isnowclosed"


@pytest.mark.parametrize("seed", [0, 1])
def test_prose_gains_no_words(piper, ears, seed):
    inserted, wrong = prose_rates(piper, ears, seed)
    assert inserted <= MOST_INSERTED
    assert wrong <= MOST_WRONG


def test_the_measures_notice_a_repeat_and_a_gap(piper, ears):
    samples = directly(piper, REPLY)
    twice, half = np.tile(samples, 2), samples[: len(samples) // 2]
    assert insertions(REPLY, ears.hear(twice)) >= len(words(REPLY)) // 2
    assert error_rate(REPLY, ears.hear(half)) > 0.3


def test_a_heading_is_followed_by_a_pause(piper, ears):
    samples = directly(piper, "Part Two\n\nThe ferry was late")
    start, end = longest_pause(samples)
    assert end - start >= 0.5 * RATE
    assert words(ears.hear(samples[:start])) == words("Part Two")
    assert words(ears.hear(samples[end:])) == words("The ferry was late")
    start, end = longest_pause(directly(piper, "Part Two The ferry was late"))
    assert end - start < 0.5 * RATE


def test_each_item_of_a_list_is_followed_by_a_pause(piper):
    samples = directly(piper, "- **Rinse** the [filter](https://example.org/f)\n- Wait 2 * 3 days")
    start, end = longest_pause(samples)
    assert end - start >= 0.3 * RATE
    assert 0.2 < start / len(samples) < 0.5


@pytest.mark.parametrize("text", ["👍", "."])
def test_nothing_to_say_is_a_brief_silence(piper, text):
    samples = directly(piper, text)
    assert 0 < len(samples) <= RATE / 2
    assert np.abs(samples).max() < 0.001


def test_curly_apostrophes_sound_like_straight_ones(piper):
    text = "They’ll add 3/4 cup, won’t they?"
    assert piper.pcm(text) == piper.pcm(text.replace("’", "'"))


@pytest.mark.parametrize("audio_format", CONTENT_TYPES)
def test_the_last_word_leaves_the_encoder(piper, ears, audio_format):
    text = "The final word is marmalade."

    def heard(seed):
        fields = {"response_format": audio_format, "sample_rate": RATE, "seed": seed}
        response = piper.post("/v1/audio/speech", input=text, **fields)
        samples = sounds.decode(response.content, audio_format)
        assert 0 <= len(samples) - len(directly(piper, text, seed=seed)) <= 0.1 * RATE
        return words(ears.hear(samples))

    assert words(text) in map(heard, SEEDS)


@pytest.mark.parametrize("speed", [0.5, 0.75, 1.5, 2])
def test_speech_is_intelligible_at_another_speed(piper, ears, speed):
    samples = directly(piper, REPLY, speed=speed)
    assert len(samples) == pytest.approx(len(directly(piper, REPLY)) / speed, rel=0.03)
    assert error_rate(REPLY, ears.hear(samples)) <= 0.1


def test_the_end_of_a_long_text_is_heard(piper, ears):
    """LONG_SENTENCES=361 makes it 30,000 characters, which take about three minutes."""
    sentences = [
        f"This is sentence number {n}, and the story of the long journey carries on from here."
        for n in range(1, LONG_SENTENCES + 1)
    ]
    samples = directly(piper, " ".join(sentences))
    heard = " ".join(words(ears.hear(samples[-10 * RATE :])))
    assert heard.endswith(" ".join(words(sentences[-1]))), heard
    # Nothing in the middle is missing: the pace of the whole is that of a sample of its sentences.
    sample = directly(piper, " ".join(sentences[9::19]))
    assert len(samples) == pytest.approx(19 * len(sample), rel=0.05)
