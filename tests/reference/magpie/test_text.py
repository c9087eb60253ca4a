"""Token ids against NeMo's tokenizers. To record those that `make test` replays:

python -m tests.reference.magpie.test_text
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

from mynah_cluster.engines.magpie import text
from mynah_cluster.engines.magpie.archive import Archive
from tests.reference.magpie import oracle
from tests.support import magpie_dictionaries, nemo_file
from tests.support.magpie_sentences import RECORDED_IDS, SENTENCES, corpus
from tests.support.magpie_stand_in import GENERATOR

TWO_DICTIONARIES = ["hindi_phoneme_merged_phoneme_dict.dict", "ipa_cmudict-0.7b_nv23.01.txt"]


@pytest.fixture(scope="module")
def nemo(small_folder):
    return oracle.load(small_folder)


@pytest.fixture(scope="module")
def front_end(small_folder):
    return text.FrontEnd(text.prepare(Archive.open(small_folder / GENERATOR)))


def compare(ours, theirs, sentences):
    compared = 0
    for sentence in sentences:
        try:
            expected = theirs(sentence)
        except IndexError:  # NeMo fails on a text of which only spaces are left
            assert len(ours(sentence)) <= 3
        else:
            assert ours(sentence) == expected, sentence
            compared += 1
    return compared


def test_the_stand_in_has_the_sizes_that_it_claims(nemo):
    assert nemo.tokenizer.num_tokens_per_tokenizer == magpie_dictionaries.SIZES
    assert nemo.eos_id == 3358


@pytest.mark.parametrize("language", SENTENCES)
def test_ids_equal_nemos(front_end, nemo, language):
    compared = compare(
        lambda sentence: front_end.tokens(sentence, language),
        lambda sentence: oracle.tokens(nemo, sentence, language),
        corpus(language, 1500),
    )
    assert compared > 1400


@pytest.mark.parametrize(
    ("language", "options", "g2p_options"),
    [
        ("en", {"apostrophe": False, "pad_with_space": True}, {"ignore_ambiguous_words": True}),
        ("en", {}, {"grapheme_case": "mixed", "grapheme_prefix": "#", "use_stresses": False}),
        ("en", {}, {"grapheme_case": "lower"}),
        ("es", {}, {"locale": "en-US", "use_chars": False, "phoneme_probability": None}),
        ("de", {}, {"ignore_ambiguous_words": True}),
        ("pt-BR", {"locale_specific_punct": True}, {}),
        ("hi", {}, {"phoneme_dict": TWO_DICTIONARIES, "_convert_": "all"}),
        ("zh", {"punct": False}, {"phoneme_prefix": "#", "phoneme_case": "upper"}),
        ("zh", {}, {"ascii_letter_case": "mixed", "ascii_letter_prefix": "@", "tone_prefix": None}),
        ("ja", {"apostrophe": True}, {"ascii_letter_case": "upper"}),
        ("ar-SA", {"charset_version": 2, "pad_with_space": False}, None),
    ],
    ids=str,
)
def test_so_do_they_with_other_options(tmp_path, monkeypatch, language, options, g2p_options):
    """No released config was at hand, so it may well differ from the stand-in's."""
    from nemo.collections.tts.data.text_to_speech_dataset_lhotse import setup_tokenizers
    from omegaconf import OmegaConf

    magpie_dictionaries.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    (name,) = magpie_dictionaries.LANGUAGE_TO_TOKENIZER_MAPPING[language]
    section = magpie_dictionaries.text_tokenizers(str)[name] | options
    if g2p_options is not None:
        phonemes = {"phoneme_probability": 1.0} if "phoneme_probability" in section["g2p"] else {}
        section["g2p"] |= phonemes | g2p_options
    theirs = setup_tokenizers(OmegaConf.create({name: section}))

    config = {"text_tokenizers": {name: section}, "language_to_tokenizer_mapping": {"en": name}}
    tensors = {"text_embedding.weight": np.zeros((theirs.vocab_size + 2, 1), np.float32)}
    nemo_file.write(tmp_path / "other.nemo", config, tensors, magpie_dictionaries.FILES)
    ours = text.FrontEnd(text.prepare(Archive.open(tmp_path / "other.nemo")))
    compared = compare(
        ours.tokens,
        lambda sentence: [*theirs.encode(sentence, name), theirs.vocab_size + 1],
        corpus(language, 400),
    )
    assert compared > 350


def test_the_one_difference_is_that_text_cannot_name_byt5s_own_marks(front_end, nemo):
    assert len(oracle.tokens(nemo, "a<pad>", "fr")) == 4
    assert len(front_end.tokens("a<pad>", "fr")) == 8


def to_record(nemo):
    return {
        language: {each: " ".join(map(str, oracle.tokens(nemo, each, language))) for each in own}
        for language, own in SENTENCES.items()
    }


def test_the_recorded_ids_are_nemos(nemo):
    assert json.loads(RECORDED_IDS.read_bytes()) == to_record(nemo)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorded = to_record(oracle.load(oracle.write(Path(scratch))))
    RECORDED_IDS.write_text(json.dumps(recorded, ensure_ascii=False, indent=1) + "\n", "utf-8")
