import re
import textwrap

import pytest
from babel.localedata import locale_identifiers

from mynah_cluster.text.languages import cldr
from mynah_cluster.text.languages.european.speller import speller_for
from mynah_cluster.text.languages.european.vocabularies import VOCABULARIES, vocabulary_for
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.reader import Reader
from mynah_cluster.text.spoken import normalize
from tests.support.readings import READINGS


def texts(text, language):
    return [passage.text for passage in normalize(text, language) if passage.text]


@pytest.mark.parametrize(("language", "written", "spoken"), READINGS, ids=range(len(READINGS)))
def test_real_text_is_read_as_a_person_would(language, written, spoken):
    assert texts(written, language) == spoken


@pytest.mark.parametrize(
    ("language", "prose"),
    [
        ("de", "Ich weiß, dass er es mag. Peter auch."),
        ("de", "Sie hat eine nette Art. Das mögen alle."),
        ("es", "Fuimos al mar. Dos días después volvimos."),
        ("fr", "J'ai pris ce vol. Il était plein."),
        ("it", "Abbiamo vinto il set. Poi siamo usciti."),
        ("nl", "Dat zei Max. Hij wachtte op de bus."),
        ("pt", "Falei com meu ex. Ele tem dez."),
    ],
)
def test_a_word_that_looks_like_an_abbreviation_is_unchanged(language, prose):
    assert " ".join(texts(prose, language)) == prose


@pytest.mark.parametrize("language", ["en", *VOCABULARIES])
def test_a_character_at_a_time_gives_the_same_passages(language):
    text = " ".join(written for each, written, _ in READINGS if each == language)
    reader = Reader(language)
    passages = [passage for character in text for passage in reader.push(character)]
    assert passages + reader.close() == normalize(text, language)


@pytest.mark.parametrize("width", range(40, 64))
def test_hyphenated_lines_are_the_same_as_unwrapped(width):
    prose = (
        "The well-known in·spec·tor of the har·bour and his mother-in-law re·mem·bered the "
        "long-term agree·ment, though twenty-one pas·sen·gers had for·got·ten every·thing."
    )
    lines = textwrap.wrap(prose.replace("-", "-\t").replace("·", "·\t"), width, tabsize=1)
    wrapped = re.sub("·$", "-", "\n".join(lines), flags=re.MULTILINE)
    wrapped = wrapped.replace("· ", "").replace("- ", "-")
    assert texts(wrapped, "en") == [prose.replace("·", "")]


def test_a_flush_releases_a_final_hyphen():
    reader = Reader("en")
    assert [each.text for each in reader.push("It is well- ") + reader.flush()] == ["It is well-"]


@pytest.mark.parametrize("language", VOCABULARIES)
def test_every_language_names_every_unit_currency_and_sign(language):
    say = speller_for(Locale(language, ""))
    vocabulary = say.vocabulary
    names = [name for unit in vocabulary.units.values() for name in say.unit(unit)]
    names += [name for pair in vocabulary.currencies.values() for name in pair]
    assert [name for name in names if not re.fullmatch(r"[^\W\d][\w '-]+", name)] == []
    assert vocabulary.currencies.keys().isdisjoint(names)
    assert vocabulary.signs.keys() >= VOCABULARIES["de"].signs.keys()


@pytest.mark.parametrize("region", ["ZZ", "../", "É", ""])
def test_an_unknown_region_shares_the_vocabulary_of_its_language(region):
    assert vocabulary_for(Locale("fr", region)) is VOCABULARIES["fr"]
    assert cldr.decimal_mark(Locale("fr", region)) == ","


def test_every_region_of_the_cldr_has_its_dates_and_money():
    tags = [tag for tag in locale_identifiers() if tag.partition("_")[0] in VOCABULARIES]
    assert len(tags) > 100
    for tag in tags:
        (said,) = texts("21/03/2024, 05/2024, 25/12: 20 $, 3 kg", tag)
        assert not re.search(r"[\d{}$/]", said), tag


@pytest.mark.parametrize("language", ["en", "de", "fr"])
@pytest.mark.parametrize("unit", ["1 €", "AB ", "I-", "a[1]", "$1 ", "\\(", "a-\n", "Mo ", "0 "])
def test_words_survive_on_both_sides_of_a_long_run(language, unit):
    words = re.findall(r"\w+", " ".join(texts(f"apple {unit * 600} river", language)))
    assert (words[0], words[-1]) == ("apple", "river")
