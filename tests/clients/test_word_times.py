"""Piper's word times against its audio, and what a context that waits for text holds back."""

import numpy as np
import pytest

from mynah_cluster.audio.pcm import from_pcm
from tests.clients.ears import longest_pause, words
from tests.clients.scene import SENTENCE, directly
from tests.support.dictating import audio_of, websocket, words_of
from tests.support.sounds import RATE


def timed(cluster, text, **fields):
    with websocket(cluster) as ws:
        replies = ws.say([text], add_timestamps=True, **fields)
    assert replies[0]["type"] == "timestamps", "they come ahead of their audio"
    return from_pcm(audio_of(replies)), words_of(replies)


@pytest.mark.parametrize("speed", [1, 1.25])
def test_audio_that_is_cut_at_a_word_has_the_words_on_either_side(piper, ears, speed):
    text = "Thank you for calling. One of the books in the box costs $40 because the cover is gold."
    samples, times = timed(piper, text, speed=speed)
    texts = [word for word, *_ in times]
    assert texts == text.split()
    for word in ("books", "costs", "because"):
        at = texts.index(word)
        cut = round(times[at][1] * RATE)
        assert words(ears.hear(samples[:cut])) == words(" ".join(texts[:at]))
        assert words(ears.hear(samples[cut:])) == words(" ".join(texts[at:]))


@pytest.mark.parametrize("speed", [0.5, 1, 2])
def test_the_words_around_a_pause_end_and_start_where_the_sound_does(piper, speed):
    text = f"{SENTENCE} It leaves at 9.[pause:1s] All aboard now."
    samples, times = timed(piper, text, speed=speed)
    silence = np.array(longest_pause(samples)) / RATE
    assert [times[-4][2], times[-3][1]] == pytest.approx(silence, abs=0.1 / speed)


@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 48_000])
def test_all_that_can_be_heard_of_a_sentence_arrives_while_its_context_waits(piper, rate):
    whole = directly(piper, sample_rate=rate)
    audible = np.flatnonzero(np.abs(whole) > 10 ** (-40 / 20))[-1]
    with websocket(piper) as ws:
        ws.send("c", f"{SENTENCE} And then ", more=True, output_format={"sample_rate": rate})
        heard = b""
        while len(heard) <= 2 * audible:
            heard += audio_of(ws.until("chunk"))
    assert np.array_equal(from_pcm(heard)[:audible], whole[:audible])
