import random

import pytest

from mynah_cluster.text.segments import Segmenter


def split(text, limit=8):
    return list(Segmenter(lambda text: len(text.split()), limit).split(text))


def check(marked, limit, shortest=7):
    """Expect cuts at the bars, with a limit in characters."""
    text = marked.replace("，|", "，").replace("|", " ")
    assert list(Segmenter(len, limit, shortest).split(text)) == marked.split("|")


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
    assert split("one two three four, five six seven eight nine ten eleven") == [
        "one two three four,",
        "five six seven eight nine ten eleven",
    ]


@pytest.mark.parametrize(
    "marked",
    [
        "The old ferry was delayed for almost three hours|because nobody would open the old gates.",
        "We have sent a new letter to the elderly tenant|who lives above the shop on the corner.",
        "The driver left both of the heavy wooden boxes|under the stairs of the wrong old house.",
        "Der alte Zug stand fast drei Stunden vor dem Bahnhof|und wir alle warteten ohne ein Wort.",
        "De oude trein stond bijna drie uur voor het station|omdat er geen stroom op de lijn was.",
        "Le vieux train est resté trois heures devant la gare|mais personne ne nous a dit un mot.",
        "El viejo tren estuvo tres horas fuera de la estación|porque no había luz en la línea.",
        "Il vecchio treno è rimasto tre ore in stazione|perché non c'era luce su tutta la linea.",
        "O velho trem ficou três horas fora da estação|porque não havia luz em toda a linha.",
        "The ferry left the harbour at dawn with forty cars|and sailed north along the rocky coast "
        "all day|until the lights of the town came into view.",
    ],
    ids=range(10),
)
def test_a_sentence_with_no_commas_is_cut_evenly_at_a_good_place(marked):
    check(marked, limit=80 if marked.count("|") == 1 else 60)


def test_with_no_good_place_the_cut_is_even_and_not_after_an_article():
    check("one two one two one two one two|one two one two one two one two", limit=60)
    check("one two one two one two three|the two one two one two one two one", limit=60)


@pytest.mark.parametrize(
    "marked",
    [
        "Well, the board has put off its yearly meeting|until the auditors have read the books.",
        "The board has put off its yearly meeting|until the auditors have read the books, sadly.",
        "Sure thing! The board has put off its meeting|until the auditors have read the books.",
        "Yes, well, the board has put off its meeting,|and the auditors have gone home for now.",
    ],
    ids=range(4),
)
def test_a_mark_near_either_end_leaves_no_stub(marked):
    check(marked, limit=80)


def test_a_model_with_no_shortest_segment_may_be_cut_at_an_early_comma():
    check("As you know,|the board has put off its yearly meeting until the auditors return.", 70, 0)
    check("Well, the board has put off its yearly meeting|until the auditors come home.", 70, 0)


def test_text_with_no_spaces_is_cut_evenly():
    check("我们已经收到您的请求，|会在两个工作日内回复。", limit=20, shortest=0)
    assert list(map(len, Segmenter(len, 50).split("x" * 102))) == [34] * 3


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


@pytest.mark.parametrize("unit", ["a", "a ", "Go on. ", "a, ", "漢", "x" * 49 + " a "])
def test_the_work_is_linear(unit):
    def work(characters):
        measured = []
        segmenter = Segmenter(lambda text: measured.append(len(text)) or len(text), 50, 7)
        list(segmenter.split(unit * (characters // len(unit))))
        return sum(measured)

    assert work(8_000) < 2.2 * work(4_000)
