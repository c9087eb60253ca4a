import pytest

from mynah_cluster.errors import ConfigError
from mynah_cluster.text.pronunciations import Pronunciations, read
from mynah_cluster.text.spoken import normalize


def said(text, entries, language="en"):
    return " ".join(each.text for each in normalize(text, language, Pronunciations(entries)))


def test_entries_match_whole_words_and_the_longest_wins():
    entries = {"york": "yorrick", "new york": "noo yawk", "don": "dawn", "911": "help"}
    assert said("New  York, York's Yorkshire", entries) == "noo yawk, yorrick's Yorkshire"
    assert said("Don, don't 911 0.911", entries) == "dawn, don't help zero point nine one one"


def test_a_capital_makes_an_entry_match_only_as_written():
    entries = {"US": "you ess", "nice": "good", "Nice": "neece"}
    assert said("US us Nice NICE nice", entries) == "you ess us neece good good"


def test_entries_win_over_the_rules_and_are_not_applied_twice():
    entries = {"Dr.": "Drive", "C#": "C hash", "👍": "yes", "a": "b", "b": "c", "W3C": "W 3 C"}
    assert said("**Dr.** Oak C# ok👍 a W3C", entries) == "Drive Oak C hash ok yes b W three C"


def test_entries_match_however_either_side_was_typed():
    assert said("O’Ne\u0301ill", {"o'néill": "oh neel"}) == "oh neel"
    assert said("去重庆了", {"重庆": "崇庆"}, "zh") == "去崇庆了"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_has_comments_and_any_line_ends(tmp_path, encoding):
    path = tmp_path / "words.txt"
    text = "# names\r\n\r\nC# = C sharp  # a language\r\n Zoë=zo ee\rE=mc2 = the formula\n"
    path.write_bytes(text.encode(encoding))
    assert read(path) == {"C#": "C sharp", "Zoë": "zo ee", "E=mc2": "the formula"}


def test_every_bad_line_is_reported_with_its_number(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("a = b\nno sign\n= x\ny =\na = c\na = b\n")
    with pytest.raises(ConfigError) as caught:
        read(path)
    places = [problem.partition(": ")[0] for problem in caught.value.problems]
    assert places == [f"{path}, line {number}" for number in (2, 3, 4, 5)]


def test_an_unreadable_file_is_a_configuration_error(tmp_path):
    path = tmp_path / "words.txt"
    with pytest.raises(ConfigError, match="cannot read"):
        read(path)
    path.write_bytes("café = kaffay".encode("cp1252"))
    with pytest.raises(ConfigError, match="UTF-8"):
        read(path)
