"""Kokoro's phonemes. Expected strings are in `misaki`'s alphabet, and were model-labelled."""

import logging
import random
import threading

import pytest

from mynah_cluster.engines import espeak
from mynah_cluster.engines.kokoro import phonemes
from mynah_cluster.engines.kokoro.phonemes import (
    japanese,
    languages,
    lexicon,
    mandarin,
    phonemizer,
)

SYMBOLS = (
    ';:,.!?—…"()“” \u0303ʣʥʦʨᵝꭧAIOQSTWYᵊabcdefhijklmnopqrstuvwxyz'
    "ɑɐɒæβɔɕçɖðʤəɚɛɜɟɡɥɨɪʝɯɰŋɳɲɴøɸθœɹɾɻʁɽʂʃʈʧʊʋʌɣɤχʎʒʔˈˌːʰʲ↓→↗↘ᵻ"
)
VOCABULARY = {symbol: number for number, symbol in enumerate(SYMBOLS, 1)}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    phonemes.write_tables(folder)
    return phonemes.Phonemizer(VOCABULARY, folder)


def needs_extra(language):
    if language in phonemes.missing_extras():
        pytest.skip(f"needs the extra {language}")


def said(reader, text, language="en"):
    return "".join(SYMBOLS[number - 1] for number in reader.encode(text, language).ids)


def words(reader, text, language="en"):
    whole = said(reader, text, language)
    return [whole[each.start : each.stop] for each in reader.encode(text, language).words]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Your table is ready.", "jˌʊɹ tˈAbᵊl ɪz ɹˈɛdi."),
        ("en", "The water, the ice", "ðə wˈɔTəɹ, ði ˈIs"),
        ("en", "to eat, to go, a plan A", "tʊ ˈit, tə ɡˌO, ɐ plˈæn ˈA"),
        ("en", 'Say "yes" - or (no)!', "sˈA “jˈɛs” — ɔɹ (nˈO)!"),
        ("en", "the dogs' 'food'", "ðə dˈɔɡz “fˈud”"),
        ("en", "Dr. J. Smith of the U.S. team", "dˈɑktəɹ ʤˈA smˈɪθ ʌv ðə jˌuˈɛs tˈim"),
        ("en-GB", "Go home, father.", "ɡˌQ hˈQm, fˈɑːðə."),
        ("es", "¿Hay mucho aire?", "ˈI mˈuʧo ˈIɾe?"),
        ("fr-FR", "Les enfants", "lez ɑ̃fˈɑ̃"),
        ("hi", "चाय।", "cˈaːj."),
        ("it", "Grazie, il prossimo treno", "ɡrˈaʦje, il prˈɔSimo trˈɛno"),
        ("pt-BR", "Bom dia, a segunda noite", "bˈoŋ ʤˈiæ, a sˌeɡˈu\u0303ŋdæ nˈoɪʧy"),
        ("ja", "新聞を読んだ。「ちょっと」", "ɕimbɯɴ o jonda. “ʨoʔto”"),
        ("zh", "你好，中国。", "ni↓xau↓, ꭧʊ→ŋkwo↗."),
    ],
)
def test_each_language_is_in_the_models_alphabet(reader, language, text, expected):
    needs_extra(language)
    assert said(reader, text, language) == expected


@pytest.mark.parametrize(
    ("text", "place", "expected"),
    [
        ("I will read it", 2, "ɹˈid"),
        ("I have already read it", 3, "ɹˈɛd"),
        ("I read it yesterday", 1, "ɹˈɛd"),
        ("Did she read it", 2, "ɹˈid"),
        ("They live here", 1, "lˈɪv"),
        ("a live show", 1, "lˈIv"),
        ("watch it live", 2, "lˈIv"),
        ("Record the call", 0, "ɹəkˈɔɹd"),
        ("a new record", 2, "ɹˈɛkəɹd"),
        ("Please close it", 1, "klˈOz"),
        ("We are close", 2, "klˈOs"),
        ("We use it", 1, "jˈuz"),
        ("the use of it", 1, "jˈus"),
        ("I used to go", 1, "jˈust"),
        ("It is used to cut", 2, "jˈuzd"),
        ("a minute later", 1, "mˈɪnət"),
        ("a closer look", 1, "klˈOsəɹ"),
        ("just DO it", 1, "dˈu"),
        ("just DON'T", 1, "dˈOnt"),
        ("the US team", 1, "jˌuˈɛs"),
        ("TELL US NOW", 1, "ˌʌs"),
        ("two XQZs", 1, "ˌɛkskjˌuzˈiz"),
    ],
)
def test_context_chooses_the_reading(reader, text, place, expected):
    assert words(reader, text)[place] == expected


def test_endings_follow_the_sound_before_them(tmp_path):
    entries = {"zat": "zˈæt", "zash": "zˈæʃ", "zobe": "zˈOb", "zuppy": "zˈʌpi"}
    lexicon.tables.write(tmp_path / "lexicon-us.sqlite", entries)
    found = map(
        lexicon.Lexicon(tmp_path, is_british=False).find,
        ["zats", "zashes", "Zobes", "zuppies", "zatted", "zashed", "zobed", "zobing", "zats's"],
    )
    expected = ["zˈæts", "zˈæʃᵻz", "zˈObz", "zˈʌpiz", "zˈæɾᵻd", "zˈæʃt", "zˈObd", "zˈObɪŋ", None]
    assert list(found) == expected


def test_an_unlisted_word_is_rewritten_from_espeak(reader):
    assert said(reader, "choiblate") == "ʧˈYblAt"
    assert said(reader, "zoke", "en-GB") == "zˈQk"


def test_a_region_chooses_the_nearest_accent(reader):
    assert said(reader, "go", "en-AU") == said(reader, "go", "en_gb") != said(reader, "go", "en-CA")
    assert said(reader, "dia", "pt-PT") == said(reader, "dia", "pt-BR")
    with pytest.raises(ValueError, match="does not speak 'de'"):
        reader.encode("Hallo", "de")


def test_words_have_their_sounding_phonemes_only(reader):
    assert words(reader, '"Yes," — 😀 twenty-one!') == ["jˈɛs", "", "", "twˌɛntiwˈʌn"]


def test_words_keep_their_places_where_espeak_splits_one(reader):
    first, number, last = words(reader, "Tengo 135 gatos", "es")
    assert (first, last) == ("tˈɛŋɡo", "ɣˈatos")
    assert " " in number


def test_digits_and_symbols_are_read(reader):
    assert said(reader, "5% & ٣") == said(reader, "five percent and three")


def test_phoneme_markup_is_text(reader):
    for language in ("en", "es"):
        assert words(reader, "[[h@loU]]", language) == words(reader, "(h@loU)", language)
    assert said(reader, "[cat](/dɔɡ/)").startswith("(kˈæt)")


@pytest.mark.parametrize("language", phonemes.LANGUAGES.values())
def test_any_text_is_encoded(reader, language):
    needs_extra(language)
    bits = ["A.", "a.", "[[", "'", '"', "-", ".", "9", ",", "$", " ", " ", "\n", "s", "I", "é"]
    bits += ["\0", "\ud800", "😀", "の", "ー", "ャ", "漢", "क", "्", "\u0301", "я", "ﷺ", "½", "_"]
    generator = random.Random(language)
    texts = ["", *(bit * 100 for bit in bits)]
    texts += ["".join(generator.choices(bits, k=20)) for _ in range(60)]
    for text in texts:
        encoded = reader.encode(text, language)
        assert len(encoded.words) == len(text.split())
        edges = [edge for each in encoded.words for edge in (each.start, each.stop)]
        assert [*edges, len(encoded.ids)] == sorted([*edges, len(encoded.ids)])


def test_threads_do_not_change_each_others_espeak_voice():
    texts = ["casa grande"] * 50
    expected = {voice: espeak.ipa(texts, voice) for voice in ("es", "fr")}
    found = {voice: [] for voice in expected}

    def slowly():
        for text in texts:
            threading.Event().wait(0.0001)  # lets the other thread run
            yield text

    def read(voice):
        found[voice] = espeak.ipa(slowly(), voice)

    threads = [threading.Thread(target=read, args=[voice]) for voice in expected]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == expected


def test_without_the_lexicon_espeak_reads_and_the_log_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(languages, "find_spec", lambda name: None)
    monkeypatch.setattr(phonemizer, "missing_extras", lambda: ("ja", "zh"))
    phonemes.write_tables(tmp_path)
    with caplog.at_level(logging.WARNING):
        reader = phonemes.Phonemizer(VOCABULARY, tmp_path)
    assert "lexicon is absent" in caplog.text
    assert said(reader, "the BBC table") == "ðə bˌibˌisˈi tˈAbᵊl"
    with pytest.raises(ValueError, match=r"mynah-cluster\[ja\]"):
        reader.encode("あ", "ja")


def test_identity_follows_the_packages(monkeypatch):
    before = phonemes.identity()
    assert phonemes.identity() == before
    monkeypatch.setattr(
        phonemizer, "version", lambda name: "0" if name == "misaki" else languages.version(name)
    )
    assert phonemes.identity() != before


@pytest.mark.parametrize(
    ("syllable", "expected"),
    [
        ("shi4", "ʂɨ↘"),
        ("yuan2", "ɥɛ↗n"),
        ("qu4", "ʨʰy↘"),
        ("liu2", "ljou↗"),
        ("wen4", "wə↘n"),
        ("ying1", "i→ŋ"),
        ("nv3", "ny↓"),
        ("de5", "tɤ"),
        ("ng4", "ŋ↘"),
        ("㐂", ""),
    ],
)
def test_pinyin(syllable, expected):
    assert mandarin.from_pinyin(syllable) == expected


@pytest.mark.parametrize(
    ("kana", "expected"),
    [
        ("トーキョー", "toːkʲoː"),
        ("ギンコー", "ɡʲiŋkoː"),
        ("ファン", "ɸaɴ"),
        ("シュッパツ", "ɕɨʔpaʦɨ"),
    ],
)
def test_kana(kana, expected):
    assert japanese.from_kana(kana) == expected


def test_mandarin_reads_digits_and_english(reader):
    needs_extra("zh")
    assert said(reader, "25个", "zh") == said(reader, "二十五个", "zh")
    assert said(reader, "2024年", "zh") == said(reader, "二零二四年", "zh")
    assert said(reader, "用table", "zh") == "jʊ↘ŋ tˈAbᵊl"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "The ⦃ˈaɪvi⦄, a ⦃təˈmeɪtəʊ⦄ ⦃ˈtʃɝtʃ⦄.", ["ði", "ˈIvi", "ɐ", "təmˈAtO", "ʧˈɜɹʧ"]),
        ("en-GB", "(⦃təˈmɑːtoʊ⦄)", ["təmˈɑːtQ"]),
        ("fr", "Un ⦃ˈbɔ\u0303⦄ ⦃ˈça⦄", ["œ\u0303", "bˈɔ\u0303", "çˈa"]),
    ],
)
def test_a_transcribed_word_is_rewritten_in_the_models_alphabet(reader, language, text, expected):
    assert words(reader, text, language) == expected
