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


@pytest.mark.parametrize(
    ("text", "phonemes"),
    [
        ("Buy a ⦃təˈmɑːtoʊ⦄, or the ⦃ˈæpəl⦄.", "bˈaɪ ɐ təmˈɑːtoʊ, ɔːɹ ðɪʲ ˈæpəl."),
        ('⦃ˈwɝd⦄ ⦃ˈtuː⦄-like "⦃ˈzuː⦄"?', "wˈɜːd tˈuː lˈaɪk zˈuː?"),
    ],
)
def test_a_transcribed_word_keeps_the_marks_and_weak_forms_around_it(text, phonemes):
    voice = Phonemizer(piper_config())
    assert "".join(voice.phonemes(text)) == phonemes
    assert all(voice.word_ids(text))


@pytest.mark.parametrize("language", ["de", "fr", "ru", "ar", "cmn", "ko", "hi"])
def test_nothing_but_the_transcriptions_is_added_in_any_language(language):
    assert "".join(Phonemizer(piper_config(language)).phonemes("⦃ˈa⦄, ⦃ˈbo⦄.")) == "ˈa, bˈo."


def test_a_transcribed_diphthong_is_one_phoneme_for_a_voice_that_merges_it():
    voice = Phonemizer(piper_config(vowel_clusters=[["a", "ɪ"]]))
    assert voice.phonemes("⦃ˈmaɪ⦄") == ["m", "ˈ", "aɪ"]
