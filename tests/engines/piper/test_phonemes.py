"""The kinds of phonemes that a voice's config may name."""

import pytest

from mynah_cluster.engines.piper.phonemes import Phonemizer
from mynah_cluster.errors import ModelError
from tests.support.phonemiser_process import piper_config


@pytest.mark.parametrize("kind", ["espeak", "text"])
def test_the_name_of_pipers_enum_member_means_its_value(kind):
    named = Phonemizer(piper_config(phoneme_type=f"PhonemeType.{kind.upper()}"))
    assert named.ids("hello") == Phonemizer(piper_config(phoneme_type=kind)).ids("hello")


def test_an_unknown_kind_is_refused():
    with pytest.raises(ModelError, match="runes"):
        Phonemizer(piper_config(phoneme_type="PhonemeType.RUNES"))


def test_a_voice_with_no_capitals_says_them_as_small_letters():
    voice = Phonemizer(piper_config(symbols="_^$ киівд\u0308", phoneme_type="text"))
    assert voice.ids("Київ ЇДИ") == voice.ids("київ їди")
    assert [len(word) for word in voice.word_ids("Київ ЇДИ")] == [10, 8]


def test_a_voice_keeps_the_capitals_that_it_has():
    voice = Phonemizer(piper_config(symbols="_^$ Aabß", phoneme_type="text"))
    assert "".join(voice.phonemes("AaBßẞ")) == "Aabßß"
