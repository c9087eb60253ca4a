import pytest

from mynah_cluster.book.document import Block, Chapter, Kind
from mynah_cluster.book.plan import LONGEST_UNIT, Planner
from mynah_cluster.errors import RequestError
from mynah_cluster.qualify import bank
from mynah_cluster.text.pronunciations import Pronunciations


def units(*blocks, language="en"):
    blocks = [Block(each) if isinstance(each, str) else each for each in blocks]
    return Planner(language).units(Chapter(1, "", blocks))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("Put a <div> or <b>bold</b> here.", ["div", "b bold"]),
        ("She typed <script> and left. Then </script> came.", ["and left."]),
        ("He wrote <think> on the wall.", ["think on the wall"]),
        ("<!-- was on the page --> too.", ["was on the page"]),
        ("# 1 was her seat, by the door.", ["her seat"]),
        ("Take [this](that) now.", ["this", "that"]),
        ("[Ann]: #done", ["Ann", "done"]),
        ("Write &lt; for it.", ["lt"]),
        ("``` is a fence, and d***d dear at $6.", ["is a fence", "six dollars"]),
        ("1. The start | the *end*", ["one"]),
    ],
)
def test_a_books_own_signs_are_not_markup(written, said):
    (unit,) = units(written)
    assert " ".join(passage.written for passage in unit.passages) == written
    assert all(part in unit.text for part in said), unit.text


def test_a_sign_between_numbers_is_still_read():
    assert units("So 2 * 3 < 7.")[0].text == "So two times three less than seven."


def test_a_formula_is_not_a_price():
    assert units("So $x^2 = 4$, at $5 or $6.")[0].text == (
        "So x squared equals four, at five dollars or six dollars."
    )


def test_pauses_follow_the_layout():
    heading, line = Block("One\nOut", Kind.HEADING), Block("Rope", Kind.LINE)
    found = units(heading, "We left.", "* * *", "Wait. [pause:3s] Go.", line, line, heading)
    assert [(unit.text, unit.pause) for unit in found[:-1]] == [
        *(("One", 0.5), ("Out", 0.5), ("We left.", 0.9), ("Wait.", 1.8), ("Go.", 3.0)),
        *(("Rope", 0.6), ("Rope", 0.4), ("One", 1.2)),
    ]


def test_verse_is_read_through_its_line_ends_and_an_address_is_not():
    assert len(units("The tide came in\nThe boat went out.")) == 1
    assert len(units("The Old Mill\nDover")) == 2


def test_the_language_decides_the_words():
    assert (
        units("Es sind 21.", language="de")[0].text.replace("\xad", "") == "Es sind einundzwanzig."
    )


def test_an_edit_in_an_endless_paragraph_changes_only_the_units_near_it():
    texts = list(bank.TEXTS[:120])
    before = [unit.text for unit in units(" ".join(texts))]
    assert len(before) > 15
    assert max(map(len, before)) <= LONGEST_UNIT
    for place in (0, 7, 60):
        edited = [*texts[:place], "A wholly new sentence now stands in this place.", *texts[place:]]
        after = [unit.text for unit in units(" ".join(edited))]
        assert 1 <= len(set(after) - set(before)) <= 3


def test_a_pronunciation_in_ipa_needs_a_respelling_only_for_a_model_that_takes_no_phonemes():
    chapter = Chapter(1, "", [Block("Ask Nguyen today.")])
    respelled = Pronunciations({"Nguyen": "/ŋwɪn/ Nwin"})
    assert Planner("en", respelled).units(chapter)[0].text == "Ask ⦃ŋwˈɪn⦄ today."
    assert Planner("en", respelled, phonemes="").units(chapter)[0].text == "Ask Nwin today."
    with pytest.raises(RequestError, match="add a respelling"):
        Planner("en", Pronunciations({"Nguyen": "/ŋwɪn/"}), phonemes="").units(chapter)
