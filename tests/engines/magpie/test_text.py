"""The text front end, without NeMo."""

import copy
import json
import random
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import InferenceSession

from mynah_cluster.catalog import choose
from mynah_cluster.engines.magpie import text
from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.engines.magpie.text import extras, japanese, languages
from mynah_cluster.engines.magpie.text.settings import load_vocabularies
from mynah_cluster.errors import ModelError, RequestError
from mynah_cluster.text.spoken import normalize
from tests.support import magpie_stand_in, nemo_file
from tests.support.fake_engine import card
from tests.support.magpie_dictionaries import SIZES
from tests.support.magpie_sentences import RECORDED_IDS, SENTENCES, corpus

RECORDED = json.loads(RECORDED_IDS.read_bytes())
END = 3358


def prepare(folder, change=lambda config, files: None):
    config, files = copy.deepcopy(magpie_stand_in.generator_config(magpie_stand_in.SMALL))
    change(config, files)
    tensors = {"text_embedding.weight": np.zeros((END + 1, 1), np.float32)}
    nemo_file.write(folder / "text.nemo", config, tensors, files)
    return text.prepare(Archive.open(folder / "text.nemo"))


def without_extras(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(extras.metadata, "version", absent)
    for module in ("jieba", "pypinyin", "pypinyin_dict", "pyopenjtalk"):
        monkeypatch.setitem(sys.modules, module, None)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="module")
def front_end(settings):
    return text.FrontEnd(settings)


@pytest.fixture(autouse=True)
def needs_its_extra(request):
    language = getattr(request.node, "callspec", None) and request.node.callspec.params["language"]
    if language and (base := language[:2].lower()) in extras.missing():
        pytest.skip(f"needs the extra {base}")


def replay(front_end, language):
    for sentence, ids in RECORDED[language].items():
        assert " ".join(map(str, front_end.tokens(sentence, language))) == ids, sentence


@pytest.mark.parametrize("language", SENTENCES)
def test_ids_equal_those_recorded_from_nemo(front_end, language):
    replay(front_end, language)


def test_without_the_extras_the_other_languages_keep_their_ids(settings, tmp_path, monkeypatch):
    had_extras = len(extras.missing()) < 2
    without_extras(monkeypatch)
    bare = prepare(tmp_path)
    assert " ".join(bare.languages) == "en ar ar-AE ar-SA de es fr hi it ko pt-BR vi"
    assert (bare.key != settings.key) == had_extras
    front_end = text.FrontEnd(bare)
    for language in RECORDED.keys() - {"zh", "ja"}:
        replay(front_end, language)

    cards = [card(languages=bare.languages, missing_extras=extras.missing())]
    for language, extra in [("zh-CN", "zh"), ("JA", "ja")]:
        with pytest.raises(RequestError, match=rf"pip install 'mynah-cluster\[{extra}\]'"):
            choose(cards, language=language)
        with pytest.raises(RequestError, match="not served"):
            front_end.tokens("a", language)
    with pytest.raises(RequestError, match=r"'ru' is not served by fake/model; choose") as refusal:
        choose(cards, language="ru")
    assert (refusal.value.status, refusal.value.param) == (400, "language")


@pytest.mark.parametrize(
    ("language", "tokenizer", "two"),
    [
        (None, "english_phoneme", "two"),
        ("EN-gb", "english_phoneme", "two"),
        ("es-MX", "spanish_phoneme", "dos"),
        ("de_AT", "german_phoneme", "zwei"),
        ("zh-CN", "mandarin_phoneme", "二"),
        ("ZH-Hans-cn", "mandarin_phoneme", "二"),
        ("ja-JP", "japanese_phoneme", "二"),
        ("pt", "portuguese_Brazilian_phoneme", "dois"),
        ("PT-br", "portuguese_Brazilian_phoneme", "dois"),
        ("hi", "hindi_phoneme", "दो"),
        ("ar-ae", "arabic_AE_chartokenizer", "إثنان"),
        ("AR_sa", "arabic_SA_chartokenizer", "إثنان"),
        ("ar", "arabic_MSA_chartokenizer", "إثنان"),
        ("ar-MSA", "arabic_MSA_chartokenizer", "إثنان"),
        ("ar-EG", "arabic_MSA_chartokenizer", "إثنان"),
        (" fr ", "french_chartokenizer", "deux"),
        ("it", "italian_chartokenizer", "due"),
        ("vi-VN", "vietnamese_chartokenizer", "hai"),
        ("ko", "korean_chartokenizer", "이"),
    ],
)
def test_a_digit_reaches_the_right_tokenizer_as_a_word(
    settings, front_end, language, tokenizer, two
):
    chosen, _ = choose([card(languages=settings.languages)], language=language)
    (passage,) = normalize("2", chosen.locale(language))
    assert list(front_end.split(passage.text, language)) == [two]
    *ids, end = front_end.tokens(two, language)
    offset = sum(list(SIZES.values())[: list(SIZES).index(tokenizer)])
    assert end == END and len(set(ids)) > 1
    assert offset <= min(ids) <= max(ids) < offset + SIZES[tokenizer]


@pytest.mark.parametrize("language", ["en", "de", "hi", "ar-SA", "ko", "vi", "zh", "ja"])
def test_a_long_sentence_is_cut_to_its_languages_limit_and_loses_nothing(front_end, language):
    words = ["".join(filter(str.isalpha, word)) for word in SENTENCES[language][0].split()]
    gap = "" if language in ("zh", "ja") else " "
    sentence = gap.join(random.Random(0).choices(words, k=20 if gap == "" else 120))
    segments = list(front_end.split(sentence, language))
    sizes = [len(front_end.tokens(segment, language)) for segment in segments]
    limit = languages.token_limit(language)
    assert gap.join(segments) == sentence
    assert 1 < len(sizes) < sum(sizes) / (0.8 * limit) + 1
    assert limit / 3 < min(sizes) <= max(sizes) <= limit <= text.MAX_TOKENS


@pytest.mark.parametrize("language", ["en", "de", "ar-SA", "fr", "zh", "ja"])
def test_any_text_gives_segments_of_valid_ids(front_end, language):
    for sentence in corpus(language, 40):
        for segment in front_end.split(sentence, language):
            if front_end.can_say(segment, language):
                *ids, end = front_end.tokens(segment, language)
                assert end == END and 0 <= min(ids) <= max(ids) < END - 1


@pytest.mark.parametrize("language", ["ja"])
def test_loading_japanese_leaves_no_threads_behind(front_end, language):
    from pyopenjtalk.yomi_model import nani_predict

    held = [each for each in vars(nani_predict).values() if isinstance(each, InferenceSession)]
    assert {each.get_session_options().intra_op_num_threads for each in held} == {1}


def test_a_segment_with_no_sound_in_the_language_is_kept_and_known(front_end):
    segments = list(front_end.split("Привет, мир!\n\nHello, мир!", "en"))
    assert segments == ["Привет, мир!", "Hello, мир!"]
    assert [front_end.can_say(each, "en") for each in segments] == [False, True]


def test_japanese_pitch_follows_the_accent_of_each_phrase():
    def word(pron, accent, chained=0, **more):
        plain = {"string": pron, "pos": "名詞", "pos_group1": "*", "mora_size": len(pron)}
        return plain | {"pron": pron, "acc": accent, "chain_flag": chained} | more

    words = [word("キョー", 1), word("ワ", 0, 1), word("、", 0, pos="記号"), word("ハシ", 0)]
    words += [word("タマ’ゴ", 2), word("エー", 0, string="ａ", pos="フィラー")]
    assert "".join(japanese.symbols(words, "a")) == "1キョ0ー0ワ、0ハ1シ0タ1マ0ゴa"


def test_an_archive_whose_text_does_not_fit_is_refused(tmp_path, monkeypatch):
    without_extras(monkeypatch)  # which only saves time

    def spanish(line):
        def change(config, files):
            files[next(name for name in files if "es_ES" in name)] += line

        return change

    def english(**options):
        return lambda config, files: config["text_tokenizers"]["english_phoneme"].update(options)

    for change, why in [
        (spanish("ж ж\nzeta ж\n"), "make 3358 text tokens.* expect 3357.*spanish_phoneme 104"),
        (spanish("mudo\n"), "spanish_phoneme .* no pronunciation for 'mudo'"),
        (english(fixed_vocab=["a"]), "english_phoneme that we do not serve.*fixed_vocab"),
        (english(_target_="os.system"), "english_phoneme that we do not serve.*os.system"),
        (lambda config, files: files.clear(), "it has no '.*ipa_cmudict"),
        (lambda config, files: config["text_tokenizers"].popitem(), "for its language ko"),
        (lambda config, files: config.pop("language_to_tokenizer_mapping"), "language_to_tok"),
    ]:
        with pytest.raises(ModelError, match=why):
            prepare(tmp_path, change)


def test_a_transcribed_word_has_the_ids_of_its_dictionary_entry(settings, front_end):
    english = load_vocabularies(Path(settings.folder))[settings.tokenizers[0]]
    ids = front_end.tokens("hello")[:-1]
    sounds = "".join(english.symbols[each - english.offset] for each in ids).strip()
    assert "ˈ" in sounds
    assert front_end.tokens(f"Say ⦃{sounds}⦄, now.") == front_end.tokens("Say hello, now.")
    assert {tag[:2] for tag, _ in text.ipa_symbols(settings)} == {"en", "es", "de", "pt", "hi"}
