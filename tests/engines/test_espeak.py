"""The guards around espeak leave ordinary text alone, and let no memory leak."""

import sys
from unittest import mock

import pytest

from mynah_cluster.engines import espeak, espeak_input
from tests.support.magpie_sentences import SENTENCES


@pytest.mark.parametrize("language", SENTENCES)
def test_an_ordinary_sentence_reaches_espeak_unchanged(language):
    for sentence in filter(str.isprintable, SENTENCES[language]):
        assert list(espeak_input.parts(sentence)) == [sentence]


def test_a_long_word_is_broken_up_and_a_long_text_is_cut_at_spaces():
    assert list(espeak_input.parts("un" * 40)) == ["un" * 32 + " " + "un" * 8]
    assert list(espeak_input.parts("a.m. " * 9)) == ["a.m. " * 8, "a.m. "]


def test_reading_a_text_leaves_no_objects_behind():
    def blocks_after(texts):
        espeak.ipa(["One, two, three."] * texts, "en-us")
        return sys.getallocatedblocks()

    before = blocks_after(500)
    assert blocks_after(500) - before < 100


def test_the_voice_is_set_only_when_it_changes():
    espeak.ipa(["a"], "it")
    with mock.patch.object(espeak._GUARDED, "_set_voice", wraps=espeak._GUARDED._set_voice) as spy:
        said = [espeak.ipa(["chat"], voice) for voice in ("fr", "fr", "en-us", "fr")]
    assert spy.call_count == 3
    assert said[0] == said[1] == said[3] != said[2]
