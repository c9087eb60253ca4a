"""No text crashes a phonemiser, misplaces a word or changes how the next text is read."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mynah_cluster.engines import espeak_input
from mynah_cluster.engines.kokoro.phonemes import missing_extras
from mynah_cluster.text.reader import Reader
from tests.support.hostile_texts import HOSTILE_TEXTS
from tests.support.phonemiser_process import PhonemiserProcess
from tests.support.text_strategies import TEXTS

KOKORO = ["en", "en-GB", "es", "fr", "hi", "it", "pt", "ja", "zh"]
PHONEMISERS = [
    *(("piper", voice) for voice in ["en-us", "de", "ru", "hu", "hi", "ka", "ko", "cmn", "vi"]),
    *(("kokoro", language) for language in KOKORO if language not in missing_extras()),
]


@pytest.fixture(scope="module")
def child(tmp_path_factory):
    process = PhonemiserProcess(tmp_path_factory.mktemp("tables"))
    yield process
    process.close()


def check_words(child, phonemiser, text):
    ids, words = child.encode(*phonemiser, text)
    places = [0, *(place for word in words for place in word), len(ids)]
    assert len(words) == len(text.split())
    assert places == sorted(places)
    return words


@given(st.sampled_from(PHONEMISERS), TEXTS, st.booleans())
def test_any_text_gives_ids_with_its_words_in_order(child, phonemiser, text, normalize):
    if normalize:
        reader = Reader(phonemiser[1])
        text = " ".join(passage.text for passage in reader.push(text) + reader.close())
    check_words(child, phonemiser, text[:700])


@pytest.mark.parametrize("name", HOSTILE_TEXTS)
def test_the_words_around_a_hostile_text_keep_their_sounds(child, name):
    text = f"Apple, {HOSTILE_TEXTS[name][:700]} , river"
    for phonemiser in [("piper", "en-us"), ("kokoro", "es")]:
        first, *_, last = check_words(child, phonemiser, text)
        assert first[0] < first[1] <= last[0] < last[1]


@given(st.sampled_from(["en-us", "ru"]), TEXTS)
@example("en-us", "Wait..")
@example("ru", "have")
def test_a_text_is_read_the_same_after_any_other(child, voice, other):
    child.encode("piper", voice, "one more plain word to end on")
    expected = child.encode("piper", voice, "read")
    child.encode("piper", voice, other[-30:])
    assert child.encode("piper", voice, "read") == expected


@given(TEXTS)
def test_the_parts_for_espeak_are_small_and_lose_no_letter(text):
    parts = list(espeak_input.parts(text))
    assert list(filter(str.isalnum, "".join(parts))) == list(filter(str.isalnum, text))
    for part in parts:
        assert len(part.encode()) <= espeak_input.MAX_PART_BYTES
        assert part.count(".") <= espeak_input.MAX_DOTS
