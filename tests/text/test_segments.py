import random

import pytest

from mynah_cluster.text.segments import Segmenter


def split(text, limit=8, pack=True):
    return list(Segmenter("en", lambda text: len(text.split()), limit, pack).split(text))


def test_the_first_sentence_goes_alone_and_the_rest_are_packed():
    text = "Good day. Dr. Oak paid 3.50 today. He left. Then it rained all night."
    assert split(text) == [
        "Good day.",
        "Dr. Oak paid 3.50 today. He left.",
        "Then it rained all night.",
    ]
    assert len(split(text, pack=False)) == 4


def test_a_fragment_joins_what_follows_it_where_that_fits():
    assert split("No. It is shut. Done. We left. Yes.", pack=False) == [
        "No. It is shut.",
        "Done. We left.",
        "Yes.",
    ]
    assert split("Done. We all left.", limit=3) == ["Done.", "We all left."]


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
    assert split(variant) == ["Café opens.", "Come in.", "Bye."]


@pytest.mark.parametrize("text", [".", "👍", " \n", "... !!!\n\n---"])
def test_nothing_to_say(text):
    assert split(text) == []


def test_no_letter_is_lost_and_no_segment_is_too_long():
    rng = random.Random(0)
    parts = [*"ab é 世界。，.,;!?\"'()\n\r\t—…👍", "Dr. ", "3.5", "\n\n", "word ", "x" * 70]
    for _ in range(400):
        text, limit = "".join(rng.choices(parts, k=rng.randint(0, 80))), rng.randint(1, 40)
        segments = list(Segmenter("en", len, limit, pack=rng.random() < 0.5).split(text))
        assert list(filter(str.isalnum, "".join(segments))) == list(filter(str.isalnum, text))
        assert all(0 < len(segment) <= limit for segment in segments)


@pytest.mark.parametrize("unit", ["a", "a ", "Go on. ", "a, ", "-", "! "])
def test_the_first_segment_does_not_measure_the_whole_text(unit):
    measured = []
    segmenter = Segmenter("en", lambda text: measured.append(len(text)) or len(text), 50, True)
    next(segmenter.split(unit * 50_000 + " end"))
    assert sum(measured) < 2_000
