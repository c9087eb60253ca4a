"""The guards around espeak leave ordinary text alone, and let no memory leak."""

import sys
from itertools import permutations
from unittest import mock

import psutil
import pytest

from mynah_cluster.engines import espeak, espeak_input
from mynah_cluster.host.memory import release_freed_memory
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


def test_changing_the_language_leaves_no_memory_behind():
    def bytes_after(changes):
        for number in range(changes):
            espeak.ipa(["a"], ("en-us", "de")[number % 2])
        release_freed_memory()
        memory = psutil.Process().memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    before = bytes_after(200)
    assert bytes_after(4000) - before < 1 << 20  # the queued voices alone would take 5 MB


def test_no_language_changes_how_the_next_is_read():
    texts = ["I read 1,234.5 books; Dr. Smith WAS there..", "Le weekend à 21 h. Привет! γειά"]
    voices = ["en-us", "de", "fr", "ru", "cmn", "ar", "pt-br"]
    first = {voice: espeak.ipa(texts, voice) for voice in voices}
    for earlier, voice in permutations(voices, 2):
        espeak.ipa(texts, earlier)
        assert espeak.ipa(texts, voice) == first[voice], (earlier, voice)
