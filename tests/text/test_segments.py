import random

import pytest

from mynah_cluster.text.segments import Segmenter


def split(text, limit=8):
    return list(Segmenter(lambda text: len(text.split()), limit).split(text))


def test_a_passage_that_fits_is_one_segment():
    assert split("No. It is shut.") == ["No. It is shut."]


def test_a_passage_is_cut_the_same_wherever_it_stands():
    long = 'She said "Go home. It is late," and then she left us all, with no more ado at all.'
    assert split(long)[0] == 'She said "Go home.'
    assert split(f"Good day.\n\n{long}\n\n{long}") == ["Good day.", *split(long) * 2]


def test_a_paragraph_always_ends_a_segment():
    assert split("Part Two\n\nThe ferry\nwas late.\n \nIt came.") == [
        "Part Two",
        "The ferry was late.",
        "It came.",
    ]


def test_a_long_sentence_is_cut_at_a_clause_before_a_word():
    assert split("one two three, four five six seven eight nine ten eleven twelve") == [
        "one two three,",
        "four five six seven eight nine ten eleven",
        "twelve",
    ]


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeffCafé opens.\r\nCome in.\r\n\r\nBye.\r\n",
        "Cafe\u0301\xa0opens.\rCome\tin.\r\rBye.",
        "\x1b[1;32mCafé\x1b[0m opens. Come in.\n\nBye.",
        "  Ca\xadfé  opens. \u200bCome in.\x00\u2029Bye.\x1a",
    ],
)
def test_text_that_reads_the_same_is_cut_the_same(variant):
    assert split(variant) == ["Café opens. Come in.", "Bye."]


@pytest.mark.parametrize("text", [".", "👍", " \n", "... !!!\n\n---"])
def test_nothing_to_say(text):
    assert split(text) == []


def test_no_letter_is_lost_and_no_segment_is_too_long():
    rng = random.Random(0)
    parts = [*"ab é 世界。，.,;!?\"'()\n\r\t—…👍", "Dr. ", "3.5", "\n\n", "word ", "x" * 70]
    for _ in range(400):
        text, limit = "".join(rng.choices(parts, k=rng.randint(0, 80))), rng.randint(1, 40)
        segments = list(Segmenter(len, limit).split(text))
        assert list(filter(str.isalnum, "".join(segments))) == list(filter(str.isalnum, text))
        assert all(0 < len(segment) <= limit for segment in segments)


@pytest.mark.parametrize("unit", ["a", "a ", "Go on. ", "a, ", "-", "! "])
def test_the_first_segment_does_not_measure_the_whole_text(unit):
    measured = []
    segmenter = Segmenter(lambda text: measured.append(len(text)) or len(text), 50)
    next(segmenter.split(unit * 50_000 + " end"))
    assert sum(measured) < 2_000
