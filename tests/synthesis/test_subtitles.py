import unicodedata
from itertools import count, islice

import pytest

from mynah_cluster.synthesis.subtitles import WRITERS, Cue, cues
from mynah_cluster.wire.messages import Word
from tests.support.subtitles import parsed


def timed(text, seconds=0.25, start=0):
    words = enumerate(text.split(" "))
    return [Word(word, start + n * seconds, start + (n + 1) * seconds) for n, word in words]


def lines_of(words):
    return [cue.lines for cue in cues(words)]


def written(name, words):
    return "".join(WRITERS[name](words))


def test_the_two_files():
    words = [*timed("Good morning to you."), *timed("R&D is open.", start=3723.0625)]
    assert written("srt", words) == (
        "1\n00:00:00,000 --> 00:00:01,000\nGood morning to you.\n\n"
        "2\n01:02:03,062 --> 01:02:03,812\nR&D is open.\n\n"
    )
    assert written("vtt", words) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\nGood morning to you.\n\n"
        "01:02:03.062 --> 01:02:03.812\nR&amp;D is open.\n\n"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No. It has gone. Was it late?", [("No. It has gone.",), ("Was it late?",)]),
        ("Please go and see Dr. Oak or J. R. Elm.", [("Please go and see Dr. Oak or J. R. Elm.",)]),
        ('"Is it over there?" she asked.', [('"Is it over there?" she asked.',)]),
        ("Il est déjà parti ! « Où donc ? »", [("Il est déjà parti !",), ("« Où donc ? »",)]),
        ("वह घर जा चुका है। हम भी चलें।", [("वह घर जा चुका है।",), ("हम भी चलें।",)]),
        (
            "When the ferry left, the whole town came down to wave.",
            [("When the ferry left,", "the whole town came down to wave.")],
        ),
        (
            "The ferry left the old harbour early on Monday morning, and the whole town came "
            "down to wave.",
            [
                ("The ferry left the old harbour", "early on Monday morning,"),
                ("and the whole town came down to wave.",),
            ],
        ),
        (f"See {'x' * 90} now", [("See",), ("x" * 90,), ("now",)]),
    ],
)
def test_where_cues_and_lines_end(text, expected):
    assert lines_of(timed(text)) == expected


def test_a_silence_and_slow_speech_end_a_cue():
    assert list(cues([Word("One", 0, 1), Word("two", 2, 3)])) == [
        *(Cue(("One",), 0, 1), Cue(("two",), 2, 3))
    ]
    assert lines_of(timed("a b c d e", seconds=2)) == [("a b c",), ("d e",)]


def test_a_chinese_sentence_is_cut_at_its_clauses_and_gains_no_spaces():
    clauses = "今天早上我们一起去了城外的那座小山，", "山上的风景比我们想象的还要美丽得多，"
    last = "大家都说下个月还要带着iPhone再来一次。"
    first, second = cues([Word("好。", 0, 0.5), Word("".join(clauses) + last, 0.5, 9)])
    assert first.lines == ("好。" + clauses[0], clauses[1])
    assert second.lines == (last,)
    assert (first.start, second.end) == (0, pytest.approx(9))
    assert 5.5 < first.end < second.start < 7


def test_no_japanese_line_starts_with_a_closing_mark_or_a_small_kana():
    for shift in range(12):
        text = "あ" * shift + "「ちょっとコーヒー」と言った、" * 8
        lines = [line for each in lines_of([Word(text, 0, 6)]) for line in each]
        assert "".join(lines) == text
        assert all(len(line) <= 21 and line[0] not in "ょっー」、" for line in lines)
        assert not any(line.endswith("「") for line in lines)


def test_korean_keeps_its_spaces_and_counts_double():
    text = "오늘 아침에 우리는 함께 도시 밖에 있는 작은 산에 올라갔습니다"
    (lines,) = lines_of(timed(text))
    assert (len(lines), " ".join(lines)) == (2, text)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "text",
    [
        *("<i>a</i> <font color=red>b", "if a < b and c > d", "&lt; &#65; R&D", "a<br>b"),
        *(r"{\an8}top {y:i}x {note}", r"C:\New\hat", "00:00:05,000 --> 00:00:06,000"),
        *("7", "NOTE this", "WEBVTT", "<00:00:01.000>x"),
    ],
)
def test_markup_in_the_text_reaches_ffmpegs_renderer_as_text(name, text):
    words = [Word(text, 0, 1), Word(text, 2, 3), Word("End\n\nof\rit", 4, 5)]
    found = parsed(written(name, words), name)
    assert [times for _, *times in found] == [[0, 1], [2, 3], [4, 5]]
    assert found[2][0] == "End of it"
    for ass, *_ in found[:2]:
        assert "{" not in ass.replace("\\{{}", "").replace("\\{", ""), "an override, or a comment"
        assert "\\N" not in ass
        shown = ass.replace("\\{{}", "{").replace("\\{", "{").replace("\u2060", "")
        assert unicodedata.normalize("NFKC", shown) == text


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("text", ["word", "🔥", "«", "\u0301", "字"])
def test_an_endless_text_is_written_as_it_comes(name, text):
    """A writer that held a run of these until it ended would never return."""
    parts = list(islice(WRITERS[name](Word(text, 0, 0) for _ in count()), 5))
    assert all(len(part) < 250 for part in parts)
