import pytest

from mynah_cluster.errors import ConfigError, RequestError
from mynah_cluster.text.markup.styles import VoiceTraits
from mynah_cluster.text.pronunciations import Pronunciations, read
from mynah_cluster.text.reader import Reader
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


@pytest.mark.parametrize("entry", ["Acme.Cloud", "acme.cloud", "the Acme.Cloud"])
def test_no_missing_space_is_added_within_an_entry(entry):
    own = Pronunciations.of_request({"x": "y"}, Pronunciations({entry: "our host"}))
    text = "We chose the Acme.Cloud today.We like the Acme. Cloud costs are low."
    first, *rest = (passage.text for passage in normalize(text, "en", own))
    assert first.endswith(" our host today.")
    assert rest == ["We like the Acme.", "Cloud costs are low."]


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


def test_ipa_stands_between_slashes_or_has_symbols_that_only_ipa_has():
    entries = {"route": "/ruːt/", "Nguyen": "ŋwɪn", "tomato": "[təˈmɑːtəʊ]", "sip": "/sip/ seep"}
    assert said("Dr. Nguyen's route: tomato, sip.", entries) == (
        "Doctor ⦃ŋwˈɪnz⦄ ⦃ɹˈuːt⦄: ⦃təˈmɑːtəʊ⦄, ⦃sˈip⦄."
    )
    respellings = {"a": "/usr/bin/", "b": "/Engine X/", "c": "Ɔsɛe", "d": "/café/", "e": "/путь/"}
    assert [said(each, respellings) for each in respellings] == [
        said(each, {}) for each in respellings.values()
    ]


def test_a_voice_without_the_phonemes_takes_the_respelling_or_else_is_refused():
    entries = Pronunciations({"route": "/ɹuːt/ root", "loch": "/lɒx/"})

    def by(phonemes, text):
        voice = VoiceTraits("en", phonemes=phonemes, model="m")
        return (
            Reader("en", entries, traits_of=lambda _: voice).push(f"The {text} is long. ")[0].text
        )

    assert by("", "route") == "The root is long."
    with pytest.raises(RequestError, match="'loch' is in IPA, and m takes no phonemes"):
        by("", "loch")
    with pytest.raises(RequestError, match="m lacks the phonemes 'x'"):
        by("lɒ", "loch")


def test_a_file_with_bad_ipa_still_opens_and_its_line_is_named(tmp_path, caplog):
    path = tmp_path / "words.txt"
    path.write_text("a = /ɑ/\nb = /bˈi5/\ncolonel = ˈKER-nel\n", "utf-8")
    assert said("The colonel.", read(path)) == said("The ˈKER-nel.", {})
    assert "line 2: 'bˈi5' is not a transcription: '5' is not an IPA symbol" in caplog.text
    assert "line 3: " in caplog.text


def test_a_requests_entries_come_first_unless_the_operators_match_more():
    theirs = Pronunciations({"york": "a", "new york": "b", "St. Ives": "c"})
    both = Pronunciations.of_request({"york": "d", "new": "e"}, theirs)
    assert normalize("York, New York, new St. Ives", "en", both)[0].text == "d, b, e c"


def test_a_requests_entries_cannot_multiply_its_text():
    entries = Pronunciations.of_request({"a": "long " * 40}, None)
    with pytest.raises(RequestError, match="3 times as long"):
        normalize("a a a a. " * 100, "en", entries)
